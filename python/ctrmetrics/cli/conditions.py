"""The conditions of ``--require``: their grammar, and whether a report meets them."""

from __future__ import annotations

import math
import operator
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import ctrmetrics

if TYPE_CHECKING:
    from ctrmetrics.report import Report

METRICS = (
    *("auc", "gauc", "average_precision", "log_loss", "normalized_entropy", "brier_score"),
    *("calibration_ratio", "calibration_error", "rows", "positives", "ctr", "gauc_coverage"),
)
# These and the verdicts are measured against the baseline.
RELATIVE_METRICS = ("rela_impr", "gauc_rela_impr")
METRICS_WITH_VERDICT = ("auc", "gauc", "log_loss")

OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
VERDICTS = {"better": ("better",), "not-worse": ("better", "inconclusive")}

_CONDITION = re.compile(
    r"(?:(?P<model>.+)\.)?(?P<metric>\w+)\s*"
    r"(?:(?P<operator>[<>]=?)(?P<limit>[^<>:]+)|:\s*(?P<verdict>[\w-]+))",
    re.DOTALL,
)


@dataclass(frozen=True)
class Condition:
    """A test of one metric. ``test`` is an operator, to go with ``limit``, or a verdict."""

    text: str
    model: str | None
    metric: str
    test: str
    limit: float = math.nan

    @property
    def needs_verdict(self) -> bool:
        return self.test in VERDICTS

    @property
    def needs_baseline(self) -> bool:
        return self.needs_verdict or self.metric in RELATIVE_METRICS

    def failure(self, report: Report, model: str) -> str | None:
        """Why the model does not meet this condition, or ``None`` if it does."""
        source = report.comparisons[model] if self.needs_baseline else report[model]
        found = getattr(source, self.metric)
        if found is None or (self.needs_verdict and found.verdict is None):
            subject = "the verdict" if found else self.metric
            reasons = "; ".join((*source.notes, *report.notes))
            return f"{subject} is undefined" + (f" ({reasons})" if reasons else "")
        if self.needs_verdict:
            if found.verdict in VERDICTS[self.test]:
                return None
            return f"it is {found.verdict}: {found.model:.6g} against {found.base:.6g}"

        value = found.value if self.needs_baseline else found
        low, high = self._bounds(report, model) or (value, value)
        holds = [OPERATORS[self.test](end, self.limit) for end in (low, high)]
        if all(holds):
            return None
        if any(holds):
            return f"streaming knows only that {self.metric} lies from {low!r} to {high!r}"
        return f"{self.metric} is {value!r}"

    def _bounds(self, report: Report, model: str) -> tuple[float, float] | None:
        """Where a streamed value certainly lies. A gate does not pass on an approximation."""
        bounds = report[model].auc_bounds
        if self.metric == "auc":
            return bounds
        base = report[report.baseline].auc_bounds if report.baseline else None
        if self.metric != "rela_impr" or not bounds or not base:
            return None
        if base[0] <= 0.5:
            return -math.inf, math.inf
        corners = [ctrmetrics.rela_impr(ours, theirs) for ours in bounds for theirs in base]
        return min(corners), max(corners)


def parse_condition(text: str) -> Condition:
    """Read ``[NAME.]METRIC>=NUMBER`` or ``[NAME.]METRIC:VERDICT``."""
    found = _CONDITION.fullmatch(text.strip())
    if not found:
        raise ValueError(
            f"{text!r} is not a condition like 'auc>=0.75' or auc:better; "
            "in a shell, > and < need quotes"
        )
    model, metric = found["model"], found["metric"].lower()
    if found["verdict"]:
        verdict = found["verdict"].lower().replace("_", "-")
        _check_choice(metric, METRICS_WITH_VERDICT, "a metric with a verdict")
        _check_choice(verdict, tuple(VERDICTS), "a verdict to require")
        return Condition(text, model, metric, verdict)
    _check_choice(metric, METRICS + RELATIVE_METRICS, "a metric")
    try:
        limit = float(found["limit"])
    except ValueError:
        limit = math.nan
    if not math.isfinite(limit):
        raise ValueError(f"{found['limit'].strip()!r} in {text!r} is not a number")
    return Condition(text, model, metric, found["operator"], limit)


def _check_choice(word: str, choices: tuple[str, ...], what: str) -> None:
    if word not in choices:
        raise ValueError(f"{word!r} is not {what}; choose from {', '.join(choices)}")
