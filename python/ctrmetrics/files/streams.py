"""The bytes of one file or pipe: decompressed, and cut into blocks of whole lines."""

import mmap
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from ctrmetrics.files.discovery import STANDARD_INPUT
from ctrmetrics.files.locations import FileError, Place

# A line of predictions is tens of bytes, and one with embeddings tens of thousands.
MAX_LINE_BYTES = 1 << 20

# A block fits a core's cache while it is parsed, and no line inside one can pass the limit.
BLOCK_BYTES = MAX_LINE_BYTES

CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}


class LongLine(Exception):
    """The line after the last block passes `MAX_LINE_BYTES`."""


class Stream:
    """A file that can be read many times, or a pipe that can be read once.

    Attributes
    ----------
    start : bytes
        The first `BLOCK_BYTES`, from which the format and the layout are told.
    position : int
        How many bytes of the file, as it is stored, the current reading has passed.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = display_name(path)
        self.position = 0
        self._codec = CODECS.get(Path(path).suffix.lower())
        self._is_file = is_file(path)
        chunks = self._read()
        with reading(self.name):
            self.start = next(chunks, b"")
        if self._codec and self._is_file and not os.path.getsize(path):
            raise FileError(Place(self.name), "is cut short: even no rows compress to some bytes")
        self._rest_of_pipe = None if self._is_file else chunks

    def chunks(self) -> Iterator[bytes]:
        """Every byte, from the first."""
        if self._is_file:
            yield from self._read()
            return
        rest, self._rest_of_pipe = self._rest_of_pipe, None
        if rest is None:
            raise FileError(Place(self.name), "is a pipe, and cannot be read twice")
        yield self.start
        yield from rest

    def seekable(self) -> str | pa.Buffer:
        """What a reader that jumps about can open: the path, or a mapped temporary copy."""
        if self._is_file and not self._codec:
            return self.path
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self.chunks())
            copy.flush()
            return pa.py_buffer(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))

    def _read(self) -> Iterator[bytes]:
        with ExitStack() as stack:
            stored: IO[bytes] = sys.stdin.buffer
            if self.path != STANDARD_INPUT:
                stored = stack.enter_context(open(self.path, "rb"))
            plain = pa.CompressedInputStream(stored, self._codec) if self._codec else stored
            while chunk := plain.read(BLOCK_BYTES):
                self.position = stored.tell() if self._is_file else 0
                yield chunk


def is_file(path: str) -> bool:
    """Whether this is a file on disk, as opposed to a pipe."""
    return path != STANDARD_INPUT and os.path.isfile(path)


def display_name(path: str) -> str:
    """What messages call this path."""
    return "standard input" if path == STANDARD_INPUT else path


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Word the failures of the operating system and of Arrow's decoders as a `FileError`."""
    try:
        yield
    except MemoryError:
        raise
    except (OSError, UnicodeError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:
            raise FileError(Place(name), f"cannot be read: {os.strerror(error.errno)}") from None
        cause = str(error).strip().partition("\n")[0]
        raise FileError(Place(name), f"is damaged or cut short ({cause})") from None


def blocks_of_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Cut the chunks again so that each but the last ends where a line does."""
    unfinished = b""
    for chunk in chunks:
        end = end_of_last_line(chunk)
        room = MAX_LINE_BYTES - len(unfinished)
        if room < len(chunk) and not (_ends_within(chunk, room + 1) or unfinished[-1:] == b"\r"):
            raise LongLine
        if end or unfinished[-1:] == b"\r":
            yield b"".join((unfinished, memoryview(chunk)[:end]))
            unfinished = b""
        unfinished += chunk[end:]
    if unfinished:
        yield unfinished


def end_of_last_line(text: bytes) -> int:
    """Where the last whole line ends. A final CR may yet be half of a CRLF."""
    end = text.rfind(b"\n") + 1
    return max(end, text.rfind(b"\r", end, -1) + 1)


def _ends_within(text: bytes, length: int) -> bool:
    return text.find(b"\n", 0, length) >= 0 or text.find(b"\r", 0, length) >= 0
