"""Which metrics a report has, and what their verdicts come to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ctrmetrics._metrics.metric import Metric
from ctrmetrics._metrics.table import all_metrics, find_metric
from ctrmetrics.results import Comparison, Difference, Verdict

if TYPE_CHECKING:
    from ctrmetrics.report import Report


def metrics_of(report: Report) -> list[Metric]:
    return list(map(find_metric, report.metrics) if report.metrics else all_metrics().values())


def differences(report: Report, pair: Comparison) -> dict[Metric, Difference]:
    return {metric: found for metric in metrics_of(report) if (found := pair.get(metric.name))}


def titles_with(found: dict[Metric, Difference], verdict: Verdict) -> list[str]:
    return [metric.title for metric, each in found.items() if each.verdict == verdict]


def overall_verdict(found: dict[Metric, Difference]) -> Verdict | None:
    """The verdict that sets the colour. One worse metric outweighs the better ones."""
    order: tuple[Verdict, ...] = ("worse", "better", "inconclusive")
    return next((verdict for verdict in order if titles_with(found, verdict)), None)
