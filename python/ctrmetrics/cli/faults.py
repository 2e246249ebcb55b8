"""Traces a value that a metric cannot take back to its cell in a file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ctrmetrics.errors import InputError
from ctrmetrics.files import FileError, Rows
from ctrmetrics.files.arrays import first_true, from_bytes

# How R, Hive, databases, Python and Excel write a missing value in text.
_NULL_WORDS = (b"NA", b"\\N", b"NULL", b"null", b"NaN", b"nan", b"None", b"#N/A")


def refuse_missing_ids(rows: Rows, key: str) -> None:
    """Text has no nulls, so all the rows without a user would pass for one large user."""
    if rows.place(key, 0).line is None:
        return
    import pyarrow.compute as pc

    ids = rows.table[key]
    missing = pc.is_in(ids, value_set=from_bytes(_NULL_WORDS).cast(ids.type))
    if pc.any(missing).as_py():
        row = first_true(missing)
        raise FileError(rows.place(key, row), f"is missing ({ids[row].as_py()})")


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
