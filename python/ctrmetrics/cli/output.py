"""Prints a report, and writes files so that a failure never leaves half a file."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ctrmetrics._uris import URI

if TYPE_CHECKING:
    from ctrmetrics.report import Report, TaskReports

FORMATS = ("table", "json", "markdown")

# The width for a file or a log. It is enough for every column of most reports.
WIDTH_OFF_TERMINAL = 120
# Nobody reads longer JSON by eye. Indenting it takes several times as long, and doubles its size.
_MOST_INDENTED_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class OutputOptions:
    """How ``ctrmetrics eval`` writes its report."""

    format: str = FORMATS[0]
    details: bool = False
    html: str | None = None
    title: str | None = None


def print_report(report: "Report | TaskReports", format: str, details: bool = False) -> None:
    """Print the report in one of `FORMATS`. A closed pipe, as with ``| head``, is no error."""
    if format == "json":
        data = report.to_dict()
        text = json.dumps(data, separators=(",", ":"), allow_nan=False, check_circular=False)
        if len(text) <= _MOST_INDENTED_CHARACTERS:
            text = json.dumps(data, indent=2)
    elif format == "markdown":
        text = report.to_markdown(details=details)
    else:
        from ctrmetrics.report.render.terminal import NARROWEST

        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDTH_OFF_TERMINAL
        text = report.to_text(width=max(width, NARROWEST), details=details)
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.rstrip("\n").encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        # Python flushes again as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def check_destination(path: str, inputs: Iterable[str]) -> None:
    """Before any long work, check that the path can be written and is not an input."""
    if URI.match(path):
        raise ValueError(f"cannot write {path}: give a path on this machine, not a URI")
    if os.path.isdir(path or "."):
        raise ValueError(f"cannot write {path}: it is a folder")
    if not Path(path).resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: its folder does not exist")
    if os.path.isfile(path):
        # An input in an object store is no file of this machine.
        for part in (name for name in inputs if name == "-" or os.path.exists(name)):
            if os.path.samestat(os.stat(path), os.fstat(0) if part == "-" else os.stat(part)):
                raise ValueError(f"cannot write {path}: it is also an input")


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` only once the block has succeeded."""
    target = Path(path).resolve()
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device has no contents to protect, and must not be replaced.
            with open(path, "wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            yield file
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
