"""The sums behind every standard error: the cluster jackknife, and the variance lower bound.

A cluster is a run of one group's rows within a slice or, without groups, one impression. ``totals``
holds each slice's weight of non-clicks and of clicks, of which these rows may be a part.
"""

import math
from collections.abc import Sequence

import numpy as np

from ctrmetrics._kernels.interface import (
    Array,
    Clustered,
    Models,
    Predictions,
    Product,
    RunChances,
    Side,
    Term,
    Values,
)
from ctrmetrics._kernels.placements import pack_placements, unpack_placements
from ctrmetrics._kernels.reference.checks import segment_codes, slice_sums, slices_of
from ctrmetrics._kernels.reference.grouping import code_runs
from ctrmetrics._kernels.reference.probability import probabilities, row_losses

# Each step leaves about a fifth of the gap between a query's expected and observed clicks.
_SHIFT_STEPS = 4
# Probabilities stay this far from 0 and 1, so that their odds are finite.
_LEAST_CHANCE = 1e-9


class _Clusters:
    def __init__(self, rows: Clustered, totals: Array) -> None:
        size = len(rows.clicks)
        self.clicks = rows.clicks.view(np.uint8) != 0
        self.slices = len(totals)
        self.slice_of_row = segment_codes(rows.offsets, size)
        self.weights = np.ones(size) if rows.weights is None else rows.weights.astype(np.float64)
        self.counts = np.ones(size) if rows.counts is None else rows.counts.astype(np.float64)
        self.starts = _cluster_starts(rows)
        self.slice_of_cluster = self.slice_of_row[self.starts]
        #: How many like clusters each one stands for.
        self.repeats = self.counts if rows.groups is None else np.ones(len(self.starts))
        weights = self.weights / self.counts if rows.groups is None else self.weights
        class_totals = totals[self.slice_of_row, self.clicks.astype(int)]
        self.class_shares = np.where(weights > 0, weights / class_totals, 0)
        row_shares = self.weights / class_totals
        self.squared_impression_shares = row_shares**2 / self.counts
        self.rates = (totals.T / totals.sum(axis=1))[:, self.slice_of_cluster]

    def class_sums(self, values: Array | float) -> Array:
        """Each cluster's part in the mean of ``values`` over the non-clicks and the clicks."""
        parts = self.class_shares * values
        by_class = [np.where(self.clicks == label, parts, 0) for label in (False, True)]
        return np.add.reduceat(by_class, self.starts, axis=1)

    def over_impressions(self, values: Array) -> list[Array]:
        """By class and slice: the sum of the values times each impression's squared share."""
        parts = self.squared_impression_shares * values
        return [
            np.bincount(self.slice_of_row, np.where(self.clicks == label, parts, 0), self.slices)
            for label in (False, True)
        ]

    def total(self, by_cluster: Array) -> Array:
        return np.bincount(self.slice_of_cluster, self.repeats * by_cluster, self.slices)


def _cluster_starts(rows: Clustered) -> Array:
    """The first row of each cluster."""
    if rows.groups is None:
        return np.arange(len(rows.clicks))
    return code_runs(rows.groups, rows.offsets)[:-1]


@np.errstate(all="ignore")
def cluster_sizes(rows: Clustered, totals: Array) -> Array:
    """For each slice, six sums over its clusters' shares of the non-clicks, clicks and rows.

    The first three count the clusters that have any, and the others add up the squared shares.
    """
    clusters = _Clusters(rows, totals)
    negatives, clicks = clusters.class_sums(1.0)
    shares = negatives, clicks, negatives * clusters.rates[0] + clicks * clusters.rates[1]
    sums = [*(share > 0 for share in shares), *(share**2 for share in shares)]
    return np.column_stack([clusters.total(by_cluster) for by_cluster in sums]).astype(np.float64)


@np.errstate(all="ignore")
def jackknife(
    rows: Clustered,
    totals: Array,
    clusters: Array,
    models: Models,
    terms: Sequence[Term],
) -> list[Array]:
    """For each term, the columns of `JackknifeSums`, with a row for each slice.

    ``clusters`` is the counts of `cluster_sizes`. One model's own term by class has no variance
    lower bound, so its sums under the null hypothesis are 0.
    """
    units = _Clusters(rows, totals)
    shares = units.class_sums(1.0)
    corrections = np.sqrt(1 - 1 / clusters)[units.slice_of_cluster].T
    row_totals = totals.sum(axis=1)[units.slice_of_row]
    by_term = []
    for term in terms:
        model, other = models[term.plus.model], models[(term.minus or term.plus).model]
        values, effects = mean_outcomes(term.plus, units.clicks, model)
        if term.minus is not None:
            base_values, base_effects = mean_outcomes(term.minus, units.clicks, other)
            values, effects = values - base_values, effects - base_effects
        deviations = values - term.centres[units.slice_of_row, units.clicks.astype(int)]
        parts = units.class_sums(deviations)
        if term.divisor == "class":
            change = (corrections[:2] * parts / (1 - shares)).sum(axis=0)
        elif term.divisor == "rows":
            left = 1 - (units.rates * shares).sum(axis=0)
            change = corrections[2] * (units.rates * parts).sum(axis=0) / left
        else:
            pooled = (units.rates * parts).sum(axis=0) / units.rates[1]
            change = corrections[2] * pooled / (1 - shares[1])
        columns = list(map(units.total, (*parts, change**2)))
        columns += [*units.over_impressions(deviations**2), *units.over_impressions(deviations)]

        p = totals[units.slice_of_row, 1] / row_totals
        if model and other:
            p = _null_chances(term, model, other, values - units.clicks * effects, effects)
        has_lower_bound = term.minus is not None or term.divisor != "class"
        share = has_lower_bound * units.weights / row_totals
        q, spread = share * p, share * p * (1 - p)
        sums = (
            q,
            q * effects,
            spread,
            spread * effects,
            spread * effects**2,
            spread * share / units.counts,
        )
        columns += (np.bincount(units.slice_of_row, by_row, units.slices) for by_row in sums)
        by_term.append(np.column_stack(columns).astype(np.float64))
    return by_term


def _null_chances(
    term: Term,
    model: Sequence[Predictions],
    other: Sequence[Predictions],
    if_no_click: Array,
    effects: Array,
) -> Array:
    """Each row's chance of a click under the null hypothesis: the mean of both sides' chances.

    Two log losses take the chance at which they break even, which is their null hypothesis. The
    mean would let a model that predicts far too many clicks inflate its own variance.
    """
    if term.minus is None:
        return _chances(model)
    first, second = (_chances([run.expected() for run in runs]) for runs in (model, other))
    has_given_chances = any(runs[0].chances is not None for runs in (model, other))
    if term.plus.runs[0].kind != "log_loss" or has_given_chances:
        return np.asarray((first + second) / 2)
    # Equal predictions give NaN, and near ones give rounding noise.
    low, high = np.minimum(first, second), np.maximum(first, second)
    return np.asarray(np.fmin(np.fmax(-if_no_click / effects, low), high))


def _chances(models: Sequence[Predictions]) -> Array:
    """The mean of the models' probabilities of a click."""
    return np.asarray(np.mean([probabilities(m.scores, m.logits, None) for m in models], 0))


def click_chances(runs: Sequence[RunChances]) -> Array:
    """Each row's mean chance of a click over the runs, in float32."""

    def of_run(run: RunChances) -> Array:
        if run.click_rates is None:
            return probabilities(run.scores, run.logits, None)
        edges, rates = run.click_rates
        return np.asarray(rates[np.searchsorted(edges, run.scores.astype(np.float64), "right")])

    means = sum(map(of_run, runs)) / len(runs)
    return np.asarray(means, np.float32)


def update_means(means: Array, values: Array, runs: int) -> None:
    """Take one more training run into the ``means``, which are then over so many ``runs``.

    Both arrays hold float32 numbers, or else packed placements.
    """
    if means.dtype == np.float32:
        means += (values - means) * np.float32(1 / runs)
    else:
        ours, theirs = np.array(unpack_placements(means)), np.array(unpack_placements(values))
        means[:] = pack_placements(*ours + (theirs - ours) * (1 / runs))


def mean_outcomes(side: Side, clicks: Array, model: Sequence[Predictions]) -> Array:
    """The mean of `outcomes` over the side's training runs."""
    sums = np.zeros((2, len(clicks)))
    for number, values in enumerate(side.runs):
        sums += outcomes(values, clicks, model[number] if model else None)
    return sums / len(side.runs)


def outcomes(values: Values, clicks: Array, model: Predictions | None) -> tuple[Array, Array]:
    """Each row's value and its effect."""
    if values.values is not None:
        if values.kind == "placements":
            return unpack_placements(values.values)
        return values.values, np.zeros(len(clicks)) if values.effects is None else values.effects
    assert model is not None
    p = _chances([model])
    if values.kind == "probability":
        return p, np.zeros(len(p))
    if values.kind == "squared_error":
        return (p - clicks) ** 2, 1 - 2 * p
    if model.logits:
        logits = model.scores.astype(np.float64).clip(np.log(model.eps), -np.log(model.eps))
    else:
        logits = np.log(p.clip(model.eps) / (1 - p).clip(model.eps))
    return row_losses(clicks, model.scores, model.logits, model.eps), -logits


def mixed_groups(rows: Clustered) -> tuple[Array, Array, Array]:
    """The first row and the end of each cluster with both classes, and its sampling factor.

    That is the variance of its AUC over that of one click's midrank, if its c clicks were drawn
    without replacement from its m impressions: (m - c) / (m - 1) / c, over the square of the
    non-clicks' share of its weight.
    """
    starts = _cluster_starts(rows).astype(np.int64)
    counts = np.ones(len(rows.clicks)) if rows.counts is None else rows.counts.astype(np.float64)
    clicks, sizes = np.add.reduceat([counts * (rows.clicks != 0), counts], starts, axis=1)
    mixed = (clicks > 0) & (clicks < sizes)
    ends = np.append(starts, len(counts))[1:]
    clicks, sizes = clicks[mixed], sizes[mixed]
    weights = np.ones(len(counts)) if rows.weights is None else rows.weights.astype(np.float64)
    by_class = [weights * (rows.clicks != 0), weights * (rows.clicks == 0)]
    odds = np.divide(*np.add.reduceat(by_class, starts, axis=1)[:, mixed])
    return starts[mixed], ends[mixed], (sizes - clicks) / ((sizes - 1) * clicks) * (1 + odds) ** 2


def variance_of_means(
    terms: Sequence[Product], weights: Array, offsets: Array, totals: Array
) -> Array:
    """For each slice and term, the variance of a weighted mean of independent values.

    A term gives each value's variance. The ``weights`` are a part of their slice's ``totals``.
    """
    squared_shares = (weights / totals.repeat(np.diff(offsets))) ** 2
    columns = ([np.minimum(values * scale, cap) for values, scale, cap in term] for term in terms)
    return slice_sums([math.prod(factors, start=squared_shares) for factors in columns], offsets)


def group_means(values: Array, weights: Array | None, offsets: Array) -> Array:
    """For each slice: the weighted mean of values in [0, 1], the weight, and its squared shares.

    All are 0 without weight, and a NaN is left out. The mean is taken so closely that the order of
    the groups does not show.
    """
    means = np.zeros((len(offsets) - 1, 3))
    weights = np.where(np.isnan(values), 0, 1.0 if weights is None else weights)
    values = np.nan_to_num(values)
    for row, groups in zip(means, slices_of(offsets), strict=True):
        largest = weights[groups].max(initial=0)
        if largest:
            scaled = weights[groups] / largest  # the product with a tiny weight would lose digits
            total = math.fsum(scaled)
            row[:] = (
                math.fsum(values[groups] * scaled) / total,
                total * largest,
                scaled @ scaled / total**2,
            )
    return means


def effect_variances(
    starts: Array,
    ends: Array,
    clicks: Array,
    weights: Array | None,
    predictions: Sequence[Predictions],
    model: Array,
    base: Array,
) -> tuple[Array, Array]:
    """For each group, the columns of `EffectVariances` for the float32 ``model - base``.

    A click is expected by a row's weight, times the mean of the ``predictions``, if there are any.
    """
    row_weights = np.ones(len(model)) if weights is None else weights.astype(np.float64)
    chances = row_weights * _chances(predictions) if predictions else row_weights
    click_weights = row_weights * (clicks != 0)
    effects = (model - base).astype(np.float64)
    expected, observed = np.zeros((2, len(starts)))
    for group, rows in enumerate(map(slice, starts, ends)):
        if chances[rows].any():
            mean = np.average(effects[rows], weights=chances[rows])
            expected[group] = np.average((effects[rows] - mean) ** 2, weights=chances[rows])
        if click_weights[rows].any():
            observed[group] = np.average(effects[rows] ** 2, weights=click_weights[rows])
    return expected, observed


def query_variances(
    starts: Array,
    ends: Array,
    clicks: Array,
    predictions: Sequence[Predictions],
    model: Array,
    base: Array,
) -> Array:
    """For each query, the variance of the sum of the float32 ``model - base`` over its clicks.

    The float64 number of ``clicks`` is fixed, and they fall as the mean of the ``predictions``
    expects. This is Hájek's approximation, after a shift of the query's log odds that makes its
    probabilities add up to its clicks.
    """
    chances = _chances(predictions).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    effects, variances = (model - base).astype(np.float64), np.zeros(len(starts))
    for query in np.flatnonzero((clicks > 0) & (clicks < ends - starts)):
        rows = slice(starts[query], ends[query])
        p, size, observed = chances[rows], ends[query] - starts[query], clicks[query]
        for _ in range(_SHIFT_STEPS):
            factor = observed * (size - p.sum()) / ((size - observed) * p.sum())
            p = factor * p / (factor * p + (1 - p))
        spreads = p * (1 - p)
        deviations = effects[rows] - np.average(effects[rows], weights=spreads)
        variances[query] = size / (size - 1) * spreads @ deviations**2
    return variances
