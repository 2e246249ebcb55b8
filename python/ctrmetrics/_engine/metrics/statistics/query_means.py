"""Top-k metrics: a mean over queries, clustered by group."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import ContrastRows, mean_of_runs
from ctrmetrics._engine.metrics.statistics.group_means import (
    GroupMean,
    GroupSums,
    GroupValues,
    WithinGroups,
    sum_runs,
)
from ctrmetrics._engine.metrics.statistics.row_parts import RankedLists
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._engine.rows.roles import QUERIES
from ctrmetrics._kernels.interface import Array, Measure, gains_of
from ctrmetrics._kernels.sums import EffectVariances, WeightedMeans
from ctrmetrics._metrics.queries import ONE_WEIGHT, uneven_weights
from ctrmetrics._metrics.top_k import NDCG_KINDS
from ctrmetrics.results import Floats


class _Queries(NamedTuple):
    """Where the queries of a batch lie."""

    #: The first row of each query, and then the end of the last.
    offsets: Array
    #: The same for the groups, if a group may have several queries.
    group_offsets: Array | None
    #: The rows whose weight differs from their query's.
    uneven_rows: Array


def _find_queries(batch: Batch) -> _Queries:
    """Without a column of queries each group is one query, and without groups each slice is."""
    code_runs, queries = _kernels.active().code_runs, batch.columns.get(QUERIES)
    group_offsets = None if batch.groups is None else code_runs(batch.groups, batch.offsets)
    outer = batch.offsets if group_offsets is None else group_offsets
    offsets = outer if queries is None else code_runs(queries, outer)
    uneven = offsets[:0] if batch.weights is None else uneven_weights(batch.weights, offsets)
    return _Queries(offsets, None if queries is None else group_offsets, uneven)


class _RankedQueries(NamedTuple):
    """One entry for each query that has a positive or, with ``if_no_click``, for every query."""

    starts: Array
    ends: Array
    clicks: Floats
    weights: Floats
    values: dict[Measure, Floats]
    #: For each row of the batch, what a click there would add to its query's value. It is the
    #: mean over the model's runs.
    effects: dict[Measure, Array]
    #: Where each group's entries start, if a group may have several queries.
    group_offsets: Array | None


def _rank_queries(rows: ModelRows) -> _RankedQueries:
    """Compute all the top-k metrics of the request in one pass."""
    batch, options, measures = rows.batch, rows.options, rows.options.top_k
    queries = batch.once(_find_queries)
    kinds = {"ndcg": NDCG_KINDS[options.gain]}
    clicks, values, effects = _kernels.active().top_k(
        *(batch.labels, rows.scores, queries.offsets),
        [Measure(kinds.get(kind, kind), cutoff) for kind, cutoff in measures],
        effects=options.with_effects,
        no_click=options.if_no_click or 0.0,
    )
    entering = np.flatnonzero(clicks if options.if_no_click is None else np.diff(queries.offsets))
    starts, group_offsets = queries.offsets[entering], None
    if queries.group_offsets is not None:
        group_offsets = np.searchsorted(starts, queries.group_offsets)
        group_offsets = group_offsets[np.diff(group_offsets, prepend=-1) > 0]
    return _RankedQueries(
        starts,
        queries.offsets[entering + 1],
        clicks[entering],
        np.ones(len(starts)) if batch.weights is None else batch.weights[starts].astype(np.float64),
        {measure: column[entering] for measure, column in zip(measures, values, strict=True)},
        {
            key: rows.run_means.add(key, column)
            for key, column in zip(measures, effects, strict=False)
        },
        group_offsets,
    )


def _gains(rows: ModelRows) -> Floats:
    """What each row's label is worth."""
    return gains_of(rows.batch.labels, NDCG_KINDS[rows.options.gain])


@dataclass(frozen=True)
class QueryMean(GroupMean):
    """A group's value is the mean of its queries' values, and its weight is their total weight."""

    measure: Measure

    member, requirement = "query", "a positive"
    details = ("queries", "queries_without_click")

    @property
    def top_k(self) -> Measure:
        return self.measure

    def groups(self, rows: ModelRows) -> GroupValues:
        ranked, queries = rows.once(_rank_queries), rows.batch.once(_find_queries)
        starts, values, weights = ranked.starts, ranked.values[self.measure], ranked.weights
        clicked, total, uneven = (
            np.diff(np.searchsorted(positions, rows.batch.offsets))
            for positions in (starts[ranked.clicks > 0], queries.offsets, queries.uneven_rows)
        )
        if ranked.group_offsets is not None:
            kernel = _kernels.active().group_means
            means = WeightedMeans(*kernel(values, weights, ranked.group_offsets).T.copy())
            starts, values, weights = starts[ranked.group_offsets[:-1]], means.mean, means.weight
        offsets = np.searchsorted(starts, rows.batch.offsets)
        return GroupValues(
            values, weights, offsets, np.column_stack([clicked, total - clicked, uneven])
        )

    def ranked_lists(self, rows: ModelRows) -> RankedLists:
        ranked = rows.once(_rank_queries)
        return RankedLists(
            *(ranked.starts, ranked.ends, ranked.values[self.measure], ranked.weights),
            *(_gains(rows), ranked.effects[self.measure], (ranked.ends - ranked.starts) * 1.0),
        )

    def within_groups(self, rows: ContrastRows[GroupSums], values: Floats) -> WithinGroups:
        ranked = rows.model[0].once(_rank_queries)
        by_query = mean_of_runs(
            [run.once(_rank_queries).values[self.measure] for run in rows.model]
        )
        lower_bounds = np.zeros(len(by_query))
        if rows.base:
            base = [run.once(_rank_queries).values[self.measure] for run in rows.base]
            by_query, lower_bounds = by_query - mean_of_runs(base), self._lower_bounds(rows)
        within = WithinGroups.of([lower_bounds], [by_query, by_query], [])
        if ranked.group_offsets is None:
            return within
        kernel, offsets = _kernels.active().variance_of_means, ranked.group_offsets
        totals = sum_runs(ranked.weights, offsets)
        by_group = kernel(within, ranked.weights, offsets, totals).T.copy()
        return WithinGroups.of(*([column] for column in by_group))

    def _lower_bounds(self, rows: ContrastRows[GroupSums]) -> Floats:
        """A query's value is nearly a sum over its gains, which are dealt out to its rows."""
        first = rows.model[0]
        ranked, labels = first.once(_rank_queries), first.batch.clicks
        effects = [
            mean_of_runs([run.once(_rank_queries).effects[self.measure] for run in runs])
            for runs in (rows.model, rows.base)
        ]
        kernel, lengths = _kernels.active().effect_variances, ranked.ends - ranked.starts
        variances = kernel(ranked.starts, ranked.ends, labels, None, rows.predictions, *effects)
        gains, squared_gains = ranked.clicks, ranked.clicks
        if first.batch.has_numeric_labels:
            # The rows between the queries that enter have no gain.
            by_row = _gains(first)
            offsets = np.append(ranked.starts, len(by_row))
            gains, squared_gains = sum_runs(by_row, offsets), sum_runs(by_row**2, offsets)
        draws = (lengths * squared_gains - gains**2) / np.maximum(lengths - 1, 1)
        bounds = np.asarray(EffectVariances(*variances).expected * draws)
        if rows.predictions:
            # A likely row takes only one of several clicks, so those are not independent draws.
            several = np.flatnonzero(ranked.clicks > 1)
            queries = ranked.starts[several], ranked.ends[several], ranked.clicks[several]
            bounds[several] = _kernels.active().query_variances(
                *queries, rows.predictions, *effects
            )
        return bounds

    def weigh_slices(
        self, sizes: SliceSizes, sums: GroupSums | None, weighting: str
    ) -> tuple[Floats, Floats]:
        assert sums
        return sums.weight, sums.detail_sums

    def describe(self, detail_sums: Floats, sizes: SliceSizes) -> tuple[Array, ...]:
        clicked, unclicked, uneven = detail_sums.astype(np.int64).T
        if uneven.any():
            raise ValueError(f"the weights vary within a query, but for top-k metrics {ONE_WEIGHT}")
        return clicked, unclicked
