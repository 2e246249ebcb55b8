"""Users' names and values, made fit to show."""

import datetime
import unicodedata

# Controls, invisible formatting (which includes the bidirectional overrides), lone surrogates,
# unassigned code points and line breaks.
_UNPRINTABLE = frozenset({"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"})
# The two joiners are spelling in Persian, in the Indic scripts and in emoji.
_JOINERS = "\u200c\u200d"
_ELLIPSIS = "..."


def printable(text: str) -> str:
    r"""Escape every character that would steer a terminal or hide from the reader.

    Examples
    --------
    >>> print(printable("\x1b[31mrød\n"))
    \x1b[31mrød\n
    """
    if text.isprintable():
        return text
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in _UNPRINTABLE and char not in _JOINERS
        else char
        for char in text
    )


def as_text(value: object) -> str:
    """A slice's value as a string: bytes are read as UTF-8, and dates are ISO 8601."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value)


def label(value: object) -> str:
    """A name or slice value for a table or a plot, in quotes if its ends would not show."""
    text = printable(as_text(value))
    return text if text and text == text.strip() else f'"{text}"'


def columns(text: str) -> int:
    """How many columns of a terminal the printable ``text`` takes."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )


def shorten(text: str, width: int) -> str:
    """Cut the middle out of ``text`` until it fits: long names tend to differ at their ends."""
    if columns(text) <= width:
        return text
    for keep in range((width - len(_ELLIPSIS)) // 2, 0, -1):
        short = text[:keep] + _ELLIPSIS + text[-keep:]
        if columns(short) <= width:
            return short
    return _ELLIPSIS
