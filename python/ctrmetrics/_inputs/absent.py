"""A row of weight 0 is absent, so whatever else it holds is no error."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ctrmetrics._inputs.containers import among_rows, select_rows
from ctrmetrics._inputs.numbers import as_numbers
from ctrmetrics._inputs.pairing import check_pairing
from ctrmetrics.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_BY_ROW = ("y_true", "y_score", "y_prob", "field", "groups", "X", "y", "sample_weight")


def skips_absent_rows(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """After a bad value, call again without the rows of weight 0. Good input pays nothing."""

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **options)
        except InputError as error:
            from inspect import signature

            given = signature(function).bind(*arguments, **options).arguments
            if error.argument == "sample_weight" or given.get("sample_weight") is None:
                raise
            present = as_numbers(given["sample_weight"], "sample_weight") != 0
            if present.all():
                raise
        columns = {name: given[name] for name in _BY_ROW if given.get(name) is not None}
        check_pairing({name: each for name, each in columns.items() if not isinstance(each, dict)})
        kept: Any = given | {name: select_rows(each, present) for name, each in columns.items()}
        with among_rows(present):
            return function(**kept)  # type: ignore[call-arg]

    return call
