"""`Batch`, the one container of validated rows."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.rows.roles import COUNTS, GROUPS, LABELS, QUERIES, WEIGHTS
from ctrmetrics._inputs import group_rows
from ctrmetrics._kernels.interface import Array, Clustered

Result = TypeVar("Result")


@dataclass(frozen=True)
class ScoreKey:
    """The column of one training run's scores."""

    run: str


@dataclass(frozen=True)
class SliceKey:
    """The column that holds the code of each row's slice, in the slicing of this name."""

    by: str | None


@dataclass(frozen=True)
class SearchKey:
    """The column that holds each row's code in one dimension of a search."""

    dimension: int


@dataclass(frozen=True)
class HighBitsKey:
    """In packed rows, the high half of the fingerprints of a role's ids."""

    role: str


#: A plain string is the key of a role. The users' names are wrapped, so no name can collide.
ColumnKey = str | ScoreKey | SliceKey | SearchKey | HighBitsKey
#: The slicing with one slice, which needs no column.
ALL_ROWS = SliceKey(None)
#: The column of float64 labels, which is present only if the labels are not binary.
NUMERIC_LABELS = "numeric labels"


@dataclass(frozen=True, eq=False)
class Memoized:
    """An immutable object that keeps what was computed from it, for the next metric or pass."""

    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def once(self, compute: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return ``compute(self, *arguments)``, which is computed only the first time."""
        key = compute, *arguments
        if key not in self._results:
            self._results[key] = compute(self, *arguments)
        result: Result = self._results[key]
        return result


@dataclass(frozen=True, eq=False)
class Batch(Memoized):
    """Columns of one length. Every method moves all of them, so no other file has to list them.

    Every row has weight. The column of weights is the sample weight times the count, and is present
    only if there are sample weights.
    """

    columns: Mapping[ColumnKey, Array]
    #: For each column of codes, how many codes there are.
    code_counts: Mapping[ColumnKey, int] = field(default_factory=dict)
    #: The runs whose scores are not probabilities, by these rows or by any that were read before.
    non_probability_runs: frozenset[str] = frozenset()
    #: Whether other batches hold more rows of the same groups.
    has_split_groups: bool = False
    #: Whether every pass gets this same object, and so finds what earlier passes computed.
    is_kept: bool = False
    #: If the rows are sorted by slice: each slice's first row, and then the end of the last.
    slice_offsets: Array | None = None
    _latest: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.clicks)

    @property
    def clicks(self) -> Array:
        """Whether each row is a positive. A numeric label is a positive unless it is 0."""
        return self.columns[LABELS]

    @property
    def labels(self) -> Array:
        """Each row's label: a boolean, or a float if the labels are numeric."""
        return self.columns.get(NUMERIC_LABELS, self.clicks)

    @property
    def has_numeric_labels(self) -> bool:
        """Whether the labels of all batches together are not binary."""
        return NUMERIC_LABELS in self.columns

    @property
    def counts(self) -> Array | None:
        """The number of impressions that each row stands for."""
        return self.columns.get(COUNTS)

    @property
    def weights(self) -> Array | None:
        """The total weight of each row's impressions."""
        return self.columns.get(WEIGHTS, self.counts)

    @property
    def groups(self) -> Array | None:
        """Once the batch is `grouped`: each row's uint32 group, which rises within a slice."""
        return self.columns.get(GROUPS)

    @property
    def offsets(self) -> Array:
        """Where the slices lie. Rows that are not sorted by slice are one slice."""
        return np.array([0, len(self)]) if self.slice_offsets is None else self.slice_offsets

    @property
    def clustered(self) -> Clustered:
        """The view that the kernels of variances take."""
        return Clustered(self.clicks, self.weights, self.counts, self.groups, self.offsets)

    def scores(self, run: str) -> Array:
        """The scores of one training run."""
        return self.columns[ScoreKey(run)]

    def latest(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Like `once` for a large result, of which only the one for the latest key is kept."""
        if key not in self._latest:
            self._latest.clear()
            self._latest[key] = compute()
        result: Result = self._latest[key]
        return result

    def with_columns(self, columns: Mapping[Any, Array]) -> "Batch":
        """Add or replace some columns."""
        return replace(self, columns={**self.columns, **columns})

    def without(self, keys: Iterable[ColumnKey]) -> "Batch":
        """Leave out some columns."""
        dropped = set(keys)
        kept = {key: column for key, column in self.columns.items() if key not in dropped}
        return replace(self, columns=kept)

    def without_scores(self) -> "Batch":
        """Leave out the scores of all runs."""
        return self.without(key for key in self.columns if isinstance(key, ScoreKey))

    def only(self, keys: Iterable[ColumnKey]) -> "Batch":
        """Keep those of some columns that the batch has."""
        return self.without(self.columns.keys() - keys)

    def map_columns(self, function: Callable[[Array], Array]) -> "Batch":
        """Apply one function, which selects or reorders rows, to every column."""
        return self._with_arrays(map(function, self.columns.values()))

    def rows(self, start: int, stop: int | None = None) -> "Batch":
        """A run of rows, without a copy."""
        return self.map_columns(lambda column: column[start:stop])

    def sorted_by(self, codes: Array, count: int) -> tuple[Array, "Batch"]:
        """Sort the rows stably by codes below ``count``. Also return where each code starts."""
        offsets, arrays = _kernels.active().sort_by_code(codes, count, list(self.columns.values()))
        return offsets, self._with_arrays(arrays)

    def by_slices(self, slicing: SliceKey) -> "Batch":
        """Sort the rows by slice. The codes of slices and searches are left behind."""
        rows = self.without(key for key in self.columns if isinstance(key, SliceKey | SearchKey))
        if slicing not in self.columns:
            return rows
        offsets, rows = rows.sorted_by(self.columns[slicing], self.code_counts[slicing])
        return replace(rows, slice_offsets=offsets)

    def grouped(self, ids: Sequence[Any]) -> "Batch":
        """Bring each group's rows together and, within a group, each query's.

        ``ids`` are the keys of the groups' ids and perhaps of the queries', one for each row.
        """
        if len(ids) < 2:
            return self.in_runs(GROUPS, ids[0]) if ids else self
        group_ids, query_ids = ids
        group_codes = group_rows(group_ids).codes()
        by_query = self.with_columns({GROUPS: group_codes}).in_runs(QUERIES, query_ids)
        return by_query.without([GROUPS]).in_runs(GROUPS, by_query.groups)

    def in_runs(self, role: str, ids: Any) -> "Batch":
        """Bring the rows with equal ids together, and number those runs in the role's column."""
        grouping = group_rows(ids, list(self.columns.values()), with_order=False)
        return self._with_arrays(grouping.columns).with_columns({role: grouping.grouped_codes()})

    def _with_arrays(self, arrays: Iterable[Array]) -> "Batch":
        return replace(self, columns=dict(zip(self.columns, arrays, strict=True)))


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Join batches end to end. A column that only some batches have is 0 in the others."""
    if len(batches) == 1:
        return batches[0]
    dtypes: dict[ColumnKey, np.dtype[Any]] = {}
    for batch in batches:
        for key, column in batch.columns.items():
            dtypes[key] = np.promote_types(dtypes.get(key, column.dtype), column.dtype)

    def bytes_of(batch: Batch, key: ColumnKey) -> Array:
        column = batch.columns[key] if key in batch.columns else np.zeros(len(batch), dtypes[key])
        return np.ascontiguousarray(column, dtypes[key]).view(np.uint8)

    kernel = _kernels.active().concatenate
    columns = {key: kernel([bytes_of(b, key) for b in batches]).view(dtypes[key]) for key in dtypes}
    return replace(batches[-1], columns=columns)
