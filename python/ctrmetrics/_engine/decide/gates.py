"""Evaluates the conditions, on all rows together and on slices alike.

Every condition compares a quantity with a threshold. The quantity is uncertain, so the comparison
uses a bound on it. All rows together must prove that the condition holds, and take the least
favourable bound. A slice fails only on evidence, and takes the most favourable bound.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctrmetrics._engine.decide.flags import severity_unit
from ctrmetrics._engine.decide.results import (
    DifferenceColumns,
    Evidence,
    Flag,
    GateResult,
    MetricColumns,
    Results,
    SliceCaveats,
    VerdictCode,
)
from ctrmetrics._engine.estimate.estimates import Estimates
from ctrmetrics._engine.estimate.slice_index import OVERALL, SLICES
from ctrmetrics._engine.estimate.uncertainty import Uncertainty, click_weights
from ctrmetrics._engine.request import Gate
from ctrmetrics._engine.request.conditions import BETTER, NOT_WORSE, OPERATORS, Condition
from ctrmetrics._kernels import Array
from ctrmetrics._kernels.sums import BOTH, POSITIVES
from ctrmetrics._stats.intervals import Bounds
from ctrmetrics._stats.score_test import SliceTest
from ctrmetrics.results import Floats, Note

# A slice that does not fail counts as untested if one class has fewer effective rows than this, and
# each of them weighs as much as so many average rows.
_FEW_ROWS, _HEAVY_WEIGHT = 10, 10


class SearchedSlices(NamedTuple):
    """The slices of the searched columns, which gates test as they test those of ``by``."""

    estimates: Estimates
    #: The columns that cross two searched columns. Together they count as one column.
    pairs: Sequence[str]
    #: The number of slices in all possible pairs, of which these were picked.
    pair_slices: int
    #: The entries that pool a column's smallest slices, with the number of slices in each.
    pools: Mapping[int, int]


def evaluate_gate(
    gate: Gate, results: Results, estimates: Estimates, searched: SearchedSlices | None
) -> GateResult:
    """Decide one gate. A gate fails if its subject is undefined, or if it could test no slice."""
    condition, model = gate
    if condition.on_reference:
        return _reference_gate(gate, results, estimates)
    values = _quantity(condition, results, model)
    if values is None or np.isnan(values[OVERALL]):
        return GateResult(condition, model, False, ())
    if not condition.on_slices:
        evidence = _overall_evidence(gate, values, results, estimates)
        passed = evidence.is_tested[OVERALL] and not evidence.fails[OVERALL]
        return GateResult(condition, model, bool(passed), (evidence,))
    if condition.needs_intervals:
        tables = _slice_evidence(gate, estimates, searched)
    else:
        tables = [_compare(gate, estimates, values, _threshold(condition, len(values)), values)]
    tables = [_without_overall(table) for table in tables]
    is_tested = any(table.is_tested.any() for table in tables)
    passed = is_tested and not any(table.fails.any() for table in tables)
    return GateResult(condition, model, passed, tuple(tables))


def _reference_gate(gate: Gate, results: Results, estimates: Estimates) -> GateResult:
    """Every compared slice must prove the verdict against its reference, as all rows would."""
    (condition, model), references = gate, results.references
    columns = results.models[model].metrics.get(condition.subject.key)
    if references is None or columns is None or columns.against_reference is None:
        return GateResult(condition, model, False, ())
    click_rates = results.sizes.ctr[references.entries]
    evidence = _verdict_evidence(gate, columns.against_reference, click_rates, estimates)
    fails = references.is_compared & (evidence.fails | ~evidence.is_tested)
    passed = bool(references.is_compared.any() and not fails.any())
    return GateResult(condition, model, passed, (replace(evidence, fails=fails),))


def gate_flags(gates: Sequence[GateResult], model: str) -> tuple[Flag, ...]:
    """A flag for the slices of ``by`` that fail each of one model's conditions."""
    return tuple(
        Flag(
            Note("fails_condition", f"fails {gate.condition.text}"),
            gate.condition.subject.metric,
            gate.evidence[0].fails,
            gate.evidence[0].severity,
        )
        for gate in gates
        if gate.model == model and gate.evidence
        if gate.condition.on_slices or gate.condition.on_reference
    )


def _compare(
    gate: Gate, estimates: Estimates, values: Floats, threshold: Floats, bound: Floats
) -> Evidence:
    """The one comparison behind every gate."""
    condition, model = gate
    fails = ~np.isnan(bound) & ~OPERATORS[condition.operator](bound, threshold)
    unit = severity_unit(estimates, model, condition.subject.metric)
    severity = np.nan_to_num(np.abs(values - threshold) / unit, nan=np.inf)
    nowhere = np.zeros(len(values), bool)
    caveats = SliceCaveats(nowhere, estimates.effective.groups, nowhere)
    return Evidence(estimates.slices, values, threshold, bound, fails, severity, caveats)


def _quantity(condition: Condition, results: Results, model: str) -> Floats | None:
    """What the condition compares with its threshold, if the model has it at all."""
    key, metric = condition.subject
    if metric is None:
        sizes: Floats = getattr(results.sizes, key)
        return sizes
    columns = results.models[model].metrics.get(metric.name)
    if columns is None:
        return None
    if condition.needs_verdict:
        return None if columns.difference is None else metric.sign * columns.difference.delta
    if condition.subject.is_rela_impr:
        return None if columns.rela_impr is None else columns.rela_impr.value
    details = {metric.key(suffix): values for suffix, values in columns.details.items()}
    return details.get(key, columns.value)


def _threshold(condition: Condition, entries: int) -> Floats:
    """The number in the condition, as a limit on its quantity. A margin is a negative gain."""
    number = condition.number or 0.0
    return np.full(entries, -number if condition.test == NOT_WORSE else number)


def _overall_evidence(
    gate: Gate, values: Floats, results: Results, estimates: Estimates
) -> Evidence:
    """Compare the least favourable plausible value with the threshold."""
    condition, model = gate
    metric, threshold = condition.subject.metric, _threshold(condition, len(values))
    if metric is None or not condition.needs_verdict:
        low, high = _range_of_subject(condition, results, model) or (values, values)
        return _compare(gate, estimates, values, threshold, low if condition.sign > 0 else high)

    difference = results.models[model].differences[metric.name]
    return _verdict_evidence(gate, difference, results.sizes.ctr, estimates)


def _verdict_evidence(
    gate: Gate, difference: DifferenceColumns, click_rates: Floats, estimates: Estimates
) -> Evidence:
    """Compare the least gain in the confidence interval with the threshold."""
    condition, metric = gate.condition, gate.condition.subject.metric
    assert metric
    values, threshold = metric.sign * difference.delta, _threshold(condition, len(click_rates))
    least_gain = np.minimum(metric.sign * difference.low, metric.sign * difference.high)
    uses_default_margin = condition.test == NOT_WORSE and condition.number is None
    if uses_default_margin:
        assert metric.margin
        threshold = -metric.margin(difference.base, click_rates)
    evidence = _compare(gate, estimates, values, threshold, least_gain)
    # The verdict and the interval agree, apart from rounding. Only a stated margin can excuse a
    # significant loss.
    if condition.test == BETTER:
        return replace(evidence, fails=evidence.fails | (difference.verdict != VerdictCode.BETTER))
    is_worse = uses_default_margin & (difference.verdict == VerdictCode.WORSE)
    return replace(evidence, fails=evidence.fails | is_worse)


def _range_of_value(columns: MetricColumns) -> Bounds | None:
    """Where the exact value of any one training run may lie, unless it is simply the value."""
    if columns.bounds is None or columns.run_range is None:
        return columns.bounds or columns.run_range
    (low, high), (lowest_run, highest_run) = columns.bounds, columns.run_range
    return lowest_run - (columns.value - low), highest_run + (high - columns.value)


def _range_of_subject(condition: Condition, results: Results, model: str) -> Bounds | None:
    """A limit must hold for every training run, as only one ships, and never by approximation."""
    metric = condition.subject.metric
    if metric is None or not (condition.subject.is_value or condition.subject.is_rela_impr):
        return None
    of_model = _range_of_value(results.models[model].metrics[metric.name])
    if of_model is None or condition.subject.is_value:
        return of_model
    assert metric.chance is not None
    base = results.models[str(results.baseline)].metrics[metric.name]
    leads = [end - metric.chance for end in base.bounds or (base.value,)]
    corners = [100 * ((end - metric.chance) / lead - 1) for end in of_model for lead in leads]
    has_lead = leads[0] > 0
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    return np.where(has_lead, low, -np.inf), np.where(has_lead, high, np.inf)


def _without_overall(evidence: Evidence) -> Evidence:
    """A condition on slices says nothing about all rows together."""
    is_slice = np.arange(len(evidence.bound)) != OVERALL
    bound = np.where(is_slice, evidence.bound, np.nan)
    by_cap, groups, is_heavy = evidence.caveats
    caveats = SliceCaveats(by_cap & is_slice, groups, is_heavy & is_slice)
    return replace(evidence, bound=bound, fails=evidence.fails & is_slice, caveats=caveats)


class _SliceScores(NamedTuple):
    """The test of a gate's quantity in one table, before its level is known."""

    estimates: Estimates
    values: Floats
    #: Its ``excess`` is that of the quantity over the threshold.
    test: SliceTest
    #: The number of training runs that each slice tests.
    runs: int


def _slice_evidence(
    gate: Gate, estimates: Estimates, searched: SearchedSlices | None
) -> list[Evidence]:
    """Test every slice, one-sided.

    The gate's error rate is split evenly among the columns, and within a column among its slices.
    So a column with very many values does not weaken the tests of the other columns.
    """
    level = estimates.request.level
    tables = [estimates] if searched is None else [estimates, searched.estimates]
    scores = [_slice_scores(gate, table) for table in tables]
    slice_counts = [_slices_by_column(score, level) for score in scores]
    columns = sum(np.count_nonzero(counts) for counts in slice_counts)
    if searched is not None and searched.pair_slices:
        is_pair = np.array(
            [False, *(by in searched.pairs for by in searched.estimates.slices.columns)]
        )
        columns += 1 - np.count_nonzero(slice_counts[-1][is_pair])
        slice_counts[-1][is_pair] = searched.pair_slices
    evidence = [
        _bound_slices(gate, score, columns * score.runs * counts)
        for score, counts in zip(scores, slice_counts, strict=True)
    ]
    if searched is not None:
        evidence[-1] = _with_pools(evidence[-1], searched.pools)
    return evidence


def _with_pools(evidence: Evidence, pools: Mapping[int, int]) -> Evidence:
    """A pool of small slices can fail. If it does not, its slices count as untested."""
    bound, slice_counts = evidence.bound.copy(), np.ones(len(evidence.bound), int)
    for entry, slices in pools.items():
        if not evidence.fails[entry]:
            bound[entry], slice_counts[entry] = np.nan, slices
    return replace(evidence, bound=bound, slice_counts=slice_counts)


def _slice_scores(gate: Gate, estimates: Estimates) -> _SliceScores:
    """The score test of a difference against its margin, or of a value against its limit."""
    condition, model = gate
    metric, threshold = condition.subject.metric, _threshold(condition, len(estimates.slices))
    assert metric
    if condition.needs_verdict:
        uncertainty = Uncertainty.of_difference(estimates, model, metric)
        assert uncertainty
        test = uncertainty.slice_test(metric.sign * threshold)
        gains = metric.sign * uncertainty.contrast.values
        return _SliceScores(estimates, gains, test._replace(excess=metric.sign * test.excess), 1)
    uncertainty = Uncertainty.of_value(estimates, model, metric)
    assert uncertainty
    by_run = uncertainty.model.run_values
    worst_run = by_run.min(axis=1) if condition.sign > 0 else by_run.max(axis=1)
    test = uncertainty.slice_test(threshold, worst_run)
    return _SliceScores(estimates, worst_run, test, by_run.shape[1])


def _one_sided(level: float, tests: int) -> float:
    """The two-sided level that has the quantile of one among so many one-sided tests."""
    return 1 - min(2 * (1 - level) / max(tests, 1), 1)


def _slices_by_column(scores: _SliceScores, level: float) -> Array:
    """How many slices each column can test. The first count is for all rows, and is 0."""
    columns = scores.estimates.slices.column_numbers
    is_testable = scores.test.is_testable(_one_sided(level, 1))
    return np.bincount(
        columns[SLICES][is_testable[SLICES]], minlength=len(scores.estimates.slices.columns) + 1
    )


def _bound_slices(gate: Gate, scores: _SliceScores, tests_by_column: Array) -> Evidence:
    """The most favourable plausible value in each slice, given the size of its column's family."""
    condition, (estimates, values, test, _) = gate.condition, scores
    allowed = np.full(len(values), np.nan)
    is_capped = np.zeros(len(values), bool)
    for column, tests in zip(
        estimates.slices.columns.values(), tests_by_column[SLICES], strict=True
    ):
        level = _one_sided(estimates.request.level, tests)
        part = test.select(column.entries)
        uncapped, capped = part.critical_excess(level), part.capped_excess(level)
        allowed[column.entries] = np.where(
            part.is_testable(level), np.fmin(uncapped, capped), np.nan
        )
        is_capped[column.entries] = -condition.sign * part.excess <= uncapped
    threshold = _threshold(condition, len(values))
    room = test.excess + condition.sign * allowed
    # The scale is 0 in a slice that lacks a class. Only the sign of the room counts there.
    bound = threshold + np.where(room == 0, 0, room / test.scale)
    # An infinite loss has no variance, and needs none.
    bound = np.where(np.isinf(values), values, bound)
    evidence = _compare(gate, estimates, values, threshold, bound)
    is_untested = _has_heavy_rows(estimates) & ~evidence.fails
    caveats = SliceCaveats(is_capped & evidence.fails, estimates.effective.groups, is_untested)
    return replace(evidence, bound=np.where(is_untested, np.nan, bound), caveats=caveats)


def _has_heavy_rows(estimates: Estimates) -> Array:
    """Where a few rows of either class weigh so much that their variance could hide any harm."""
    sizes, effective_rows = estimates.sizes, estimates.effective.impressions[:, :BOTH]
    mean_weights = sizes.total_weight / sizes.impressions.sum(axis=1)
    row_weights = sizes.weights / effective_rows
    row_weights[:, POSITIVES] = click_weights(sizes, estimates.effective)
    is_heavy = row_weights > _HEAVY_WEIGHT * mean_weights[:, None]
    return np.asarray((is_heavy & ~(effective_rows >= _FEW_ROWS)).any(axis=1))
