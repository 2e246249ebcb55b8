"""The answer in words: which model is better, by how much, and whether that is more than noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ctrmetrics._text import label
from ctrmetrics.report import digits
from ctrmetrics.results import Comparison, Difference, Metrics, Verdict

if TYPE_CHECKING:
    from ctrmetrics.report import Report

# A sentence names this many slices, and counts the rest.
_NAMED_SLICES = 3


@dataclass(frozen=True)
class Finding:
    headline: str
    details: list[str]
    verdict: Verdict | None = None


def findings(report: Report) -> list[Finding]:
    if report.comparisons:
        return [_compared(report, name) for name in report.comparisons]
    return [_uncompared(report)]


def differences(pair: Comparison) -> dict[str, Difference]:
    """The differences that ``pair`` has, by the names that readers know."""
    named = {"AUC": pair.auc, "GAUC": pair.gauc, "log loss": pair.log_loss}
    return {metric: difference for metric, difference in named.items() if difference}


def metrics_with(pair: Comparison, verdict: Verdict) -> list[str]:
    return [metric for metric, found in differences(pair).items() if found.verdict == verdict]


def overall_verdict(pair: Comparison) -> Verdict | None:
    """The verdict that sets the colour. One worse metric outweighs the better ones."""
    order: tuple[Verdict, ...] = ("worse", "better", "inconclusive")
    return next((verdict for verdict in order if metrics_with(pair, verdict)), None)


def listed(words: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _compared(report: Report, name: str) -> Finding:
    pair = report.comparisons[name]
    details = [_size(pair, report.level), _certain_change(report, name), _in_slices(report, name)]
    headline = _headline(pair, label(name), label(report.baseline))
    return Finding(headline, list(filter(None, details)), overall_verdict(pair))


def _headline(pair: Comparison, model: str, base: str) -> str:
    better, worse = metrics_with(pair, "better"), metrics_with(pair, "worse")
    if better:
        but = f", but worse on {listed(worse)}" if worse else ""
        return f"{model} is better than {base} on {listed(better)}{but}."
    if worse:
        return f"{model} is worse than {base} on {listed(worse)}."
    if unclear := metrics_with(pair, "inconclusive"):
        return f"{model} cannot be told from {base} on {listed(unclear, 'or')}."
    return f"There is no verdict on {model} against {base}."


def _size(pair: Comparison, level: float) -> str:
    """The first metric's difference, and then the first that has a verdict if that one has none."""
    found = differences(pair)
    decided = [metric for metric, each in found.items() if each.verdict in ("better", "worse")]
    told = dict.fromkeys([*list(found)[:1], *decided[:1], *metrics_with(pair, "worse")[:1]])
    return " ".join(_change(metric, found[metric], level) for metric in told)


def _change(metric: str, difference: Difference, level: float) -> str:
    if not difference.delta:
        return f"Its {metric} is the same."
    size = digits.estimate(abs(difference.delta), difference)
    direction = "higher" if difference.delta > 0 else "lower"
    change = f"Its {metric} is {size} {direction}"
    if difference.verdict is None:
        return f"{change}, but the noise is not known."
    noise = "within the noise" if difference.verdict == "inconclusive" else "more than noise"
    spread = f"{digits.confidence(level)} {digits.interval(difference, signed=True)}"
    return f"{change}, which is {noise} ({spread})."


def _certain_change(report: Report, name: str) -> str:
    ours = report[name].auc_bounds
    theirs = report[report.baseline].auc_bounds if report.baseline else None
    if not ours or not theirs:
        return ""
    low, high = digits.bounds((ours[0] - theirs[1], ours[1] - theirs[0]))
    return f"The exact difference on these rows is certainly at least {low} and at most {high}."


def _in_slices(report: Report, name: str) -> str:
    judged = [
        (part.models[name].rows, by, value, verdict)
        for by, parts in report.slices.items()
        for value, part in parts.items()
        if (verdict := overall_verdict(part.comparisons.get(name, Comparison())))
    ]
    if not judged:
        return ""
    judged.sort(key=lambda entry: -entry[0])
    worse = [(by, value) for _, by, value, verdict in judged if verdict == "worse"]
    better = sum(verdict == "better" for *_, verdict in judged)
    total = sum(map(len, report.slices.values()))
    untested = f" ({total - len(judged):,} could not be tested)" if len(judged) < total else ""
    opening = f"Of {digits.counted(total, 'slice')}{untested}"
    if not better and not worse:
        return f"{opening}, none shows a clear difference."
    tally = f"{opening}, it is better in {digits.count(better) if better else 'none'}"
    if not worse:
        return f"{tally} and worse in none."
    named = [f"{label(by)} = {label(value)}" for by, value in worse[:_NAMED_SLICES]]
    if len(worse) > _NAMED_SLICES:
        named.append(f"{len(worse) - _NAMED_SLICES:,} more")
    return f"{tally} and worse on some metric in {len(worse):,}: {listed(named)}."


def _uncompared(report: Report) -> Finding:
    aucs = {name: each.auc for name, each in report.models.items() if each.auc is not None}
    if not aucs:
        return Finding("The AUC is undefined on these rows.", [])
    best = max(aucs, key=aucs.__getitem__)
    metrics = report.models[best]
    auc = digits.estimate(metrics.auc, metrics.auc_interval)
    details = [_certainty(metrics, report.level), _calibration(metrics)]
    if len(aucs) == 1:
        return Finding(f"{label(best)} has an AUC of {auc}.", list(filter(None, details)))
    leaders = [label(name) for name, value in aucs.items() if value == aucs[best]]
    if len(leaders) > 1:
        return Finding(f"{listed(leaders)} share the highest AUC, {auc}.", [])
    details = [details[0], "Whether its lead is more than noise was not tested."]
    return Finding(f"{label(best)} has the highest AUC, {auc}.", list(filter(None, details)))


def _certainty(metrics: Metrics, level: float) -> str:
    if metrics.auc_bounds:
        low, high = digits.bounds(metrics.auc_bounds)
        return f"The exact AUC of these rows is certainly at least {low} and at most {high}."
    spread = digits.interval(metrics.auc_interval)
    return "" if spread == digits.EMPTY else f"The {digits.confidence(level)} is {spread}."


def _calibration(metrics: Metrics) -> str:
    if metrics.calibration_ratio is None:
        return ""
    ratio = digits.estimate(metrics.calibration_ratio, metrics.calibration_ratio_interval)
    return f"It predicts {ratio} times the clicks that were observed."
