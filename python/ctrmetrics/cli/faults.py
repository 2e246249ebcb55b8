"""Traces a bad value that a metric finds back to its cell in a file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ctrmetrics.errors import InputError
from ctrmetrics.files import FileError, Rows


@contextmanager
def in_files(rows: Rows, keys: Mapping[str, str] | None = None) -> Iterator[None]:
    """Turn an `InputError` into a `FileError`.

    The error's argument is a key of ``rows``, or ``keys`` leads from it to one.
    """
    try:
        yield
    except InputError as error:
        key = (keys or {}).get(error.argument, error.argument)
        if key not in rows.table.column_names:
            raise
        problem = error.problem.replace("say logits=True", "say so with --logits")
        raise FileError(rows.place(key, error.row), problem) from None
