"""The ids that a user gives for validation sets. A set is known only by its number of rows."""

from typing import Any

import numpy as np

from ctrmetrics._inputs import as_ids_or_missing
from ctrmetrics._kernels import Array


def codes_by_rows(given: Any, argument: str) -> dict[int, Array]:
    """From one column of ids, or from a list with a column for each set."""
    columns = [_codes(each, argument) for each in (given if _are_columns(given) else [given])]
    if len(by_rows := {len(codes): codes for codes in columns}) < len(columns):
        raise cannot_tell_apart(argument)
    return by_rows


def cannot_tell_apart(argument: str) -> ValueError:
    return ValueError(
        f"two validation sets have the same number of rows, so it cannot be told which {argument} "
        "belong to which; make a metric for one of them, or drop a row from the other"
    )


def _are_columns(given: Any) -> bool:
    if not isinstance(given, list | tuple) or not given:
        return False
    is_id = isinstance(given[0], str | bytes | tuple) or getattr(given[0], "ndim", 1) == 0
    return not is_id and hasattr(given[0], "__len__")


def _codes(column: Any, argument: str) -> Array:
    """A missing id stays missing, which is no error in a row of weight 0."""
    ids, present = as_ids_or_missing(column, argument)
    codes = ids.number()[0]
    if present is None:
        return codes
    spread = np.zeros(len(present), codes.dtype)
    spread[present] = codes
    return np.ma.MaskedArray(spread, ~present)
