"""The one door for input: anything array-like goes in, and arrays for the kernels come out."""

from ctrmetrics._inputs.containers import table_columns
from ctrmetrics._inputs.ids import Grouping, Ids, as_ids, ascending
from ctrmetrics._inputs.numbers import as_numbers
from ctrmetrics._inputs.pairing import check_pairing
from ctrmetrics._inputs.plain import plain_values
from ctrmetrics._inputs.rows import Rows, bad_value, read_rows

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
