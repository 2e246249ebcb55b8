"""The one door for input: anything array-like goes in, and arrays for the kernels come out."""

from .containers import table_columns
from .ids import Grouping, Ids, as_ids, ascending
from .numbers import as_numbers
from .pairing import check_pairing
from .plain import plain_values
from .rows import Rows, bad_value, read_rows

__all__ = [
    "Grouping",
    "Ids",
    "Rows",
    "as_ids",
    "as_numbers",
    "ascending",
    "bad_value",
    "check_pairing",
    "plain_values",
    "read_rows",
    "table_columns",
]
