"""Picks the pairs of columns that a gate should test.

An exact test of one pair costs as much as a column of ``by``. So a quick approximation of the
gate's test runs on all pairs, and only the worst pairs get the exact test. The gate corrects for
all pairs, so the choice cannot raise its error rate.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.decide.search.crossings import Crossing, crossed_sums
from ctrmetrics._engine.decide.search.harms import Harms
from ctrmetrics._engine.decide.search.outcomes import as_given
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import mean_of_runs
from ctrmetrics._engine.metrics.statistics.ranks import UNIFORM_VARIANCE
from ctrmetrics._engine.metrics.statistics.rows import RowStatistic
from ctrmetrics._engine.request import Gate, Request
from ctrmetrics._engine.request.conditions import NOT_WORSE
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._engine.rows.roles import LABELS
from ctrmetrics._kernels.interface import Array
from ctrmetrics._kernels.placements import unpack_placements
from ctrmetrics._kernels.sums import CrossedSums, RankSummaries
from ctrmetrics.results import Floats

_PAIRS_PER_GATE = 3
#: A slice with fewer impressions cannot fail a gate, because z is at most their square root.
LEAST_IMPRESSIONS = 10
# The fewest effective rows of each class from which an AUC is approximated.
_LEAST_PER_CLASS = 3
# Ranks stay this far from 0 and 1, so that their logits are finite.
_LEAST_RANK = 1e-4


def nominate_pairs(
    batch: Batch, request: Request, gate: Gate, pairs: Sequence[Crossing]
) -> list[Crossing]:
    """The pairs of columns that hold the slices most likely to fail a gate."""
    condition, model = gate
    metric = condition.subject.metric
    assert metric
    models = [model, str(request.baseline)] if condition.needs_verdict else [model]
    has_predictions = batch.has_numeric_labels or all(
        request.has_probabilities(model, batch.non_probability_runs) for model in models
    )
    if metric.needs == "probabilities" and not has_predictions:
        return []
    if len(pairs) <= _PAIRS_PER_GATE:
        return list(pairs)
    statistic = metric.statistic
    if isinstance(statistic, RowStatistic) and not statistic.ranks:
        z_scores = _z_of_sums(batch, request, gate, statistic, models, pairs)
    else:
        z_scores = _z_of_ranks(batch, request, gate, models, pairs)
    worst = np.array([np.fmax.reduce(by_slice, initial=0) for by_slice in z_scores])
    chosen = np.argsort(-worst, kind="stable")[:_PAIRS_PER_GATE]
    return [pairs[number] for number in chosen if worst[number] > 0]


def _z_of_sums(
    batch: Batch,
    request: Request,
    gate: Gate,
    statistic: RowStatistic[Any],
    models: Sequence[str],
    pairs: Sequence[Crossing],
) -> Iterator[Floats]:
    """For a statistic that adds up over rows: each slice's harm over its least standard error."""
    condition, metric = gate.condition, gate.condition.subject.metric
    assert metric
    direction = metric.sign if condition.needs_verdict else condition.sign
    null = condition.number or 0.0
    if condition.needs_verdict:
        null *= -direction if condition.test == NOT_WORSE else direction
    sizes = batch.once(SliceSizes.of)
    centres = statistic.centres(np.array([null]), sizes, is_difference=condition.needs_verdict)
    model_runs, base_runs = (
        [as_given(batch, request, run, statistic) for run in request.runs_of(side)]
        for side in (models[:1], models[1:])
    )
    harms = Harms(batch, model_runs, base_runs, centres=tuple(centres[0].tolist()))
    for pair, matrix in zip(pairs, crossed_sums(harms.terms, pairs), strict=True):
        cells = pair.slices_among(CrossedSums(*matrix.T).impressions >= LEAST_IMPRESSIONS)
        sums = CrossedSums(*matrix[cells].T)
        # Where the models expect no click, a single click must not look like overwhelming evidence.
        variance = sums.null_variance + sums.harm**2 / sums.expected_clicks
        yield -direction * sums.harm / np.sqrt(variance)


class _RankSums(NamedTuple):
    """Weighted sums over the rows of each slice, for one model's ranks among all rows."""

    #: Of the negatives for the first model, and of the positives for the second.
    class_weight: Floats
    ranks: Floats
    squared_ranks: Floats
    ranks_of_positives: Floats

    def auc(self, negatives: Floats, positives: Floats) -> Floats:
        """The AUC inside each slice, approximated from the correlation of ranks and clicks."""
        weight = negatives + positives
        mean_square = self.squared_ranks / weight
        variance = mean_square - (self.ranks / weight) ** 2
        of_negatives = (self.ranks - self.ranks_of_positives) / negatives
        gap = self.ranks_of_positives / positives - of_negatives
        # Rounding in float32 leaves a small variance even if all the scores of a slice are equal.
        variance = np.maximum(variance, np.finfo(np.float32).eps * (1 + mean_square))
        return np.asarray(0.5 + gap * np.sqrt(UNIFORM_VARIANCE / variance))


def _z_of_ranks(
    batch: Batch, request: Request, gate: Gate, models: Sequence[str], pairs: Sequence[Crossing]
) -> Iterator[Floats]:
    """For a metric of the order: each slice's loss of AUC, over that AUC's standard error.

    The loss is against the baseline's AUC in the slice or, for a limit, against the overall AUC.
    No miscalibration of either model, overall or in the slice, can hide such a loss. Numeric
    labels count as positives above their median.
    """
    if batch.has_numeric_labels:
        batch = batch.with_columns({LABELS: batch.labels > np.median(batch.labels)})
    sizes = batch.once(SliceSizes.of)
    overall, ranks = _ranks(batch, request, models[0])
    base_ranks = _ranks(batch, request, models[1])[1] if models[1:] else ranks
    sides = (
        crossed_sums(_rank_terms(batch, side_ranks, is_in_class), pairs)
        for side_ranks, is_in_class in ((ranks, ~batch.clicks), (base_ranks, batch.clicks))
    )
    # The mean weight of each class's impressions, in the unit of the terms.
    impression_weights = (sizes.class_shares / sizes.impressions)[0] * len(batch)
    for pair, *matrices in zip(pairs, *sides, strict=True):
        negatives, positives = (
            _RankSums(*matrix.T).class_weight >= _LEAST_PER_CLASS * weight
            for matrix, weight in zip(matrices, impression_weights, strict=True)
        )
        cells = pair.slices_among(negatives & positives)
        model, base = (_RankSums(*matrix[cells].T) for matrix in matrices)
        class_weights = model.class_weight, base.class_weight
        reference = base.auc(*class_weights) if gate.condition.needs_verdict else overall
        variance = UNIFORM_VARIANCE * (impression_weights @ (1 / np.array(class_weights)))
        yield gate.condition.sign * (reference - model.auc(*class_weights)) / np.sqrt(variance)


def _ranks(batch: Batch, request: Request, model: str) -> tuple[float, Array]:
    """A model's AUC, and the logit of each row's rank, both as the mean of its runs.

    The logit spreads out the ranks of a slice whose scores are all high, or all low.
    """
    kernel, aucs, ranks = _kernels.active().rank_slices, [], []
    for run in request.runs[model]:
        columns = batch.clicks, batch.scores(run), batch.weights, batch.offsets
        summaries, placements, _ = kernel(*columns, placements=True)
        aucs.append(RankSummaries.of(summaries).auc)
        shares = (
            unpack_placements(placements)[1].astype(np.float32).clip(_LEAST_RANK, 1 - _LEAST_RANK)
        )
        ranks.append(np.log(shares / (1 - shares)))
    return float(np.mean(aucs)), mean_of_runs(ranks)


def _rank_terms(batch: Batch, ranks: Array, is_in_class: Array) -> Array:
    """For each row, the fields of `_RankSums` in float32. A row's mean weight is 1."""
    terms = np.stack([is_in_class, ranks, ranks**2, ranks * batch.clicks], axis=1, dtype=np.float32)
    if batch.weights is not None:
        terms *= (batch.weights / batch.weights.mean(dtype=np.float64))[:, None]
    return terms
