"""Users' names and values, made fit to show."""

import datetime
import unicodedata

# Controls, invisible formatting (which includes the bidirectional overrides), lone surrogates,
# unassigned code points and line breaks.
_UNPRINTABLE = frozenset({"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"})
# The two joiners are spelling in Persian, in the Indic scripts and in emoji.
_JOINERS = "\u200c\u200d"
_ELLIPSIS = "..."
MISSING = "(missing)"
# Room for any name that a person would choose, and a bound on the size of a report.
LONGEST_LABEL = 80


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
    if value is None:
        return MISSING
    if isinstance(value, tuple):
        return ", ".join(map(as_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value)


def label(value: object, longest: int = LONGEST_LABEL) -> str:
    """A name or slice value for a table or a plot, in quotes if its ends would not show.

    One that is too long loses its middle, since long names tend to differ at their ends.
    """
    text = printable(as_text(value))
    if len(text) > longest:
        keep = (longest - len(_ELLIPSIS)) // 2
        text = text[:keep] + _ELLIPSIS + text[-keep:]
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


def wrap(text: str, width: int) -> list[str]:
    """Break ``text`` into lines. Unlike `textwrap`, this counts a wide character as two."""
    lines = [""]
    for index, word in enumerate(text.split(" ")):
        if index and columns(f"{lines[-1]} {word}") <= width:
            lines[-1] += " "
        elif index:
            lines.append("")
        for char in word:
            if columns(lines[-1] + char) > width:
                lines.append("")
            lines[-1] += char
    return lines
