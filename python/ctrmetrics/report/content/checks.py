"""Says in words why a gate passed or failed."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from ctrmetrics._engine.decide.results import Evidence, GateResult, Results, VerdictCode
from ctrmetrics._engine.estimate.slice_index import OVERALL
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.request.conditions import BETTER, OPERATORS, Condition
from ctrmetrics._kernels import Array
from ctrmetrics.report.content import digits
from ctrmetrics.report.content.names import NAMED_SLICES, slice_name, where_name
from ctrmetrics.report.views import Views
from ctrmetrics.results import Check, Difference

#: One slice, as its table and its entry in that table.
_Slice = tuple[Evidence, int]


def check_of(gate: GateResult, results: Results, views: Views) -> Check:
    """The outcome of one gate, with its reason."""
    return Check(gate.condition.text, gate.model, gate.passed, _reason(gate, results, views))


def _reason(gate: GateResult, results: Results, views: Views) -> str:
    """The evidence for one gate, in words."""
    condition, model = gate.condition, gate.model
    source = (views.comparisons if condition.needs_baseline else views.metrics)[model].at(OVERALL)
    causes = f" ({'; '.join(source.notes)})" if source.notes else ""
    if not gate.evidence:
        return f"{condition.subject.key} is undefined{causes}"
    if condition.on_slices:
        return _about_slices(gate, results)
    (evidence,) = gate.evidence
    if condition.on_reference:
        return _about_reference(gate, evidence, results, views)
    if not condition.needs_verdict:
        return _about_limit(gate, evidence, results)
    if not evidence.is_tested[OVERALL]:
        return f"the verdict is undefined{causes}"

    metric = condition.subject.metric
    assert metric
    has_runs = bool({model, results.baseline} & {*results.runs})
    units = digits.listed([*results.independent, *(["runs"] if has_runs else [])])
    threshold = evidence.threshold.item(OVERALL)
    if condition.test == BETTER:
        return _about_better(gate, source[metric.name], metric, threshold, units)
    return _about_not_worse(gate, source[metric.name], metric, -threshold, units)


def _about_limit(gate: GateResult, evidence: Evidence, results: Results) -> str:
    """The value that was compared with the limit."""
    condition, key = gate.condition, gate.condition.subject.key
    value, bound = evidence.value.item(OVERALL), evidence.bound.item(OVERALL)
    has_runs = gate.model in results.runs and bound != value
    if has_runs:
        return f"{key} is {_exact_enough(bound, condition)} in its least favourable training run"
    if not gate.passed and OPERATORS[condition.operator](value, condition.number):
        return f"streaming gives {key} as about {value:.6g}, but the exact value may be {bound!r}"
    return f"{key} is {_exact_enough(value, condition)}"


def _exact_enough(value: float, condition: Condition) -> str:
    """The value, with enough digits to show on which side of the limit it lies."""
    if isinstance(value, int):
        return f"{value:,}"
    holds, rounded = OPERATORS[condition.operator], f"{value:.6g}"
    is_faithful = holds(float(rounded), condition.number) == holds(value, condition.number)
    return rounded if is_faithful else repr(value)


def _change(difference: Difference, metric: Metric) -> str:
    """The difference with its confidence interval."""
    assert difference.level
    delta = digits.estimate(difference.delta, difference, signed=True)
    interval = digits.interval(difference, signed=True)
    return (
        f"its {metric.title} differs by {delta} ({digits.confidence(difference.level)} {interval})"
    )


def _more_data(difference: Difference, gain: float, units: str) -> str:
    """How much data it takes to find this gain."""
    times = difference.data_needed(gain)
    assert times is not None
    # With very few clusters, an interval is wider than the standard error lets one plan for.
    return f"about {digits.multiple(times)} times as many {units}" if times > 1 else f"more {units}"


def _about_better(
    gate: GateResult, difference: Difference, metric: Metric, least_gain: float, units: str
) -> str:
    """Why the model is, or is not, shown to be better by at least ``least_gain``."""
    change, gain = _change(difference, metric), metric.sign * difference.delta
    if gate.passed or difference.verdict == "worse":
        return f"it is {difference.verdict}: {change}"
    if gain > least_gain:
        needed = _more_data(difference, gain - least_gain, units)
        return f"it is inconclusive, with too little data: {change}; that needs {needed}"
    if least_gain:
        required = digits.number(least_gain, significant=2)
        return f"its estimated gain is less than {required}: {change}"
    reason = f"it is inconclusive, and the estimate is not a gain: {change}"
    if not difference.detectable:
        return reason
    detectable = digits.number(difference.detectable, significant=2)
    return f"{reason}; this data would find a gain of {detectable}, but not a smaller one"


def _about_not_worse(
    gate: GateResult, difference: Difference, metric: Metric, margin: float, units: str
) -> str:
    """Why a loss as large as the margin is, or is not, ruled out."""
    change, loss = (
        _change(difference, metric),
        f"a worsening of {digits.number(margin, significant=2)}",
    )
    if gate.passed:
        return f"{change}, which rules out {loss}"
    if difference.verdict == "worse":
        return f"it is worse: {change}"
    if not margin:
        return f"it is not shown to be as good, and the margin is 0: {change}"
    room = margin + metric.sign * difference.delta
    if room <= 0:
        limit = digits.number(margin, significant=2)
        excess = f"its estimated worsening exceeds the margin of {limit}"
        return f"{excess}, though not significantly: {change}"
    # If the data would have done for an equal model, the observed loss is what takes more data.
    needed = _more_data(
        difference, room if (difference.detectable or 0) <= margin else margin, units
    )
    return f"there is too little data to rule out {loss}: {change}; that needs {needed}"


def _about_reference(gate: GateResult, evidence: Evidence, results: Results, views: Views) -> str:
    """The slice that comes closest to failing against its reference, or that fails worst."""
    references, metric = results.references, gate.condition.subject.metric
    assert references is not None
    assert metric
    compared = np.flatnonzero(references.is_compared)
    if not len(compared):
        return "the reference is the only slice of its column"
    candidates = compared if gate.passed else np.flatnonzero(evidence.fails)
    room = np.nan_to_num(evidence.bound - evidence.threshold, nan=np.inf)
    entry = int(candidates[room[candidates].argmin()])
    name, reference = (
        slice_name(*results.slices.locate(e)) for e in (entry, references.entries[entry])
    )
    difference = views.against_reference[gate.model].at(entry).get(metric.name)
    if difference is None or difference.verdict is None:
        detail = f"its {metric.title} could not be tested"
    else:
        explain = _about_better if gate.condition.test == BETTER else _about_not_worse
        units = digits.listed(list(results.independent))
        detail = explain(gate, difference, metric, abs(evidence.threshold.item(entry)), units)
    slices = digits.counted(len(compared), "slice")
    outcome = f"holds in {slices}" if gate.passed else f"fails in {len(candidates):,} of {slices}"
    return f"it {outcome}; for {name} against {reference}, {detail}"


def _about_slices(gate: GateResult, results: Results) -> str:
    """How many slices were tested, which of them fail, and what limits the test."""
    tested = sum(int(table.is_tested.sum()) for table in gate.evidence)
    untested = sum(table.untested_slices for table in gate.evidence)
    failing = _worst_first(gate, lambda table: table.fails)
    slices = digits.counted(tested, "tested slice")
    if not tested:
        clauses = [f"none of its {digits.counted(untested, 'slice')} could be tested"]
    elif not failing:
        clauses = [f"it fails in none of {slices}"]
    else:
        names = _named(failing, lambda *at: f"{_name(*at)} ({_bound(gate, results, *at)})")
        clauses = [f"it fails in {len(failing):,} of {slices}: {names}"]
    if tested and untested:
        clauses.append(f"this check could not test {untested:,} more")
    return "; ".join([*clauses, *_about_caveats(gate), *_about_table(gate, results)])


def _worst_first(gate: GateResult, where: Callable[[Evidence], Array]) -> list[_Slice]:
    """Some of the gate's slices, from all its tables."""
    slices = [(table, int(at)) for table in gate.evidence for at in np.flatnonzero(where(table))]
    return sorted(slices, key=lambda at: -at[0].severity[at[1]])


def _name(table: Evidence, entry: int) -> str:
    """The name of a slice, which a search may have picked."""
    by, value = table.slices.locate(entry)
    return where_name(value) if isinstance(value, Mapping) else slice_name(by, value)


def _named(slices: Sequence[_Slice], describe: Callable[[Evidence, int], str] = _name) -> str:
    """The first few slices by name, and a count of the rest."""
    names = [describe(*at) for at in slices[:NAMED_SLICES]]
    rest = [f"{len(slices) - len(names):,} more"] if len(slices) > len(names) else []
    return digits.listed([*names, *rest])


def _bound(gate: GateResult, results: Results, table: Evidence, entry: int) -> str:
    """What the gate's own test shows about one failing slice."""
    condition, metric = gate.condition, gate.condition.subject.metric
    bound = table.bound.item(entry)
    if metric is None or not condition.needs_intervals:
        return f"{condition.subject.key} = {_exact_enough(bound, condition)}"
    if np.isnan(table.value[entry]) and condition.needs_verdict:
        text = "its labels are all the same, and its log loss is worse"
    elif np.isnan(table.value[entry]):
        text = "it has no positives, although many were predicted"
    elif condition.needs_verdict:
        text = f"{metric.title} is worse by at least {digits.number(-bound, significant=2)}"
    else:
        side = "at most" if condition.sign > 0 else "at least"
        text = f"{metric.title} is {side} {digits.number(bound, significant=3)}"
        if gate.model in results.runs:
            text += " in the least favourable training run"
    groups = table.caveats.effective_groups[entry]
    if table.caveats.fails_by_cap[entry] and not np.isnan(groups):
        text += f", and the effective number of groups is {digits.number(groups, significant=2)}"
    return text


def _about_caveats(gate: GateResult) -> Iterator[str]:
    """The known limits of the slice test that apply to some slice."""
    capped = _worst_first(gate, lambda table: table.caveats.fails_by_cap)
    if capped:
        yield (
            f"in {_named(capped)}, the harm is not significant given the variance between "
            "groups, clusters or runs, but it exceeds the cap on what that variance may excuse"
        )
    heavy = _worst_first(gate, lambda table: table.caveats.has_heavy_rows)
    if heavy:
        yield (
            f"a few rows have so much weight that {_named(heavy)} could not be tested, "
            "so run this gate without the weights too"
        )


def _about_table(gate: GateResult, results: Results) -> Iterator[str]:
    """The gate's own bound on the worst slice that passes although its verdict is "worse"."""
    metric, table = gate.condition.subject.metric, gate.evidence[0]
    if metric is None or not gate.condition.needs_verdict:
        return
    is_worse = results.models[gate.model].differences[metric.name].verdict == VerdictCode.WORSE
    entries = np.flatnonzero(is_worse & table.is_tested & ~table.fails)
    if len(entries):
        entry = int(entries[table.bound[entries].argmin()])
        least_loss = -table.bound.item(entry)
        shown = (
            f"shows only a worsening of at least {digits.number(least_loss, significant=2)}"
            if least_loss > 0
            else f"does not rule out a gain of {digits.number(-least_loss, significant=2)}"
        )
        yield f'{_name(table, entry)} is "worse" in the table, but the test of this gate {shown}'
