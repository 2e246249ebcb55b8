"""The table of metrics: the ``METRICS`` of every module in this package."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from ctrmetrics._metrics.metric import Metric


@cache
def all_metrics() -> dict[str, Metric]:
    """By name, in the order of a report."""
    modules = (import_module(f"{__name__}.{each.name}") for each in iter_modules(__path__))
    metrics: list[Metric] = [metric for module in modules for metric in module.METRICS]
    return {
        each.name: each for each in sorted(metrics, key=lambda each: (each.position, each.name))
    }


def find_metric(name: str) -> Metric:
    if not isinstance(name, str):
        raise TypeError(f"a metric is given by its name, such as 'auc', not {name!r:.60}")
    if (metric := all_metrics().get(name.strip().lower())) is None:
        raise ValueError(f"{name!r} is not a metric; choose from {', '.join(all_metrics())}")
    return metric
