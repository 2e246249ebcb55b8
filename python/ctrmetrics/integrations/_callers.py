"""Finds what a boosting library knows but does not hand to a metric, such as its objective."""

import inspect
from collections.abc import Iterator
from typing import Any

# Enough frames for the library's own wrappers, and for a few of the user's.
_MAX_DEPTH = 12


def arguments_of_callers(package: str) -> Iterator[dict[str, Any]]:
    """The arguments of each function of ``package`` that led to this call, the nearest first."""
    frame = inspect.currentframe()
    for _ in range(_MAX_DEPTH):
        if (frame := frame and frame.f_back) is None:
            return
        if frame.f_globals.get("__name__", "").partition(".")[0] == package:
            names, _, _, values = inspect.getargvalues(frame)
            yield {name: values.get(name) for name in names}


def nearest(callers: list[dict[str, Any]], kind: type) -> Any:
    """The nearest argument of this type, or ``None``."""
    found = (value for arguments in callers for value in arguments.values())
    return next((value for value in found if isinstance(value, kind)), None)
