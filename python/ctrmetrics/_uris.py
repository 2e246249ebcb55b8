"""The parts of a URI, two of which may hold credentials and must never be shown."""

import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+"
# A secret key may hold a slash, so a password runs from the colon to the next @. In HDFS that colon
# starts a port, and the @ is a folder's.
_USER = r"(?:(?<!hdfs://)[^\s/:@?]*(?::[^\s@]*)?|[^\s/@?]*)(?:@[^\s/@?]*)*"

# pathlib leaves one of a URI's two slashes. One letter before them is a drive.
_START = r"(?<=[A-Za-z0-9]{2})://?(?!/)"

URI = re.compile(
    rf"(?P<scheme>{_SCHEME})://(?:(?P<user>{_USER})@)?"
    r"(?P<host>[^/?]*)(?P<path>[^?]*)(?P<query>\?.*)?",
    re.DOTALL,
)


def without_credentials(text: str) -> str:
    """The text with each URI's user, password and query left out.

    Examples
    --------
    >>> without_credentials("cannot read 's3://key:se/cret@bucket/day 1.csv?token=t' today")
    "cannot read 's3://bucket/day 1.csv' today"
    """
    text = re.sub(rf"({_START}){_USER}@", r"\1", text)
    return re.sub(rf"({_START}[^?\n]*)\?[^\s']+", r"\1", text)
