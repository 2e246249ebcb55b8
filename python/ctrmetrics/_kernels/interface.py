"""The kernels that both backends provide, and their types. The numpy reference documents each one.

Arrays are one-dimensional, contiguous, aligned, native-endian and of one length, unless a kernel
says otherwise. ``offsets`` are int64, and cut the rows into slices. A bad value raises a `Fault`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Steps = tuple[Array, Array, Array]
Design = tuple[Sequence[Array], Array, Array, Array]
#: Any finite number; a grade of 0 or more; or a grade from 0 to 100, for exponential gain.
NumericLabelKind = Literal["real", "grade", "exponent"]
LabelKind = Literal["binary"] | NumericLabelKind

#: A field's value counts as one cluster if pairs of different clusters make up less than this share
#: of its squared predicted clicks.
LEAST_PAIRS = 1e-9
#: Rounding in float32 can put a probability just outside [0, 1]. Up to this distance, the
#: probability counts as 0 or 1.
PROBABILITY_TOLERANCE = 1e-6


def is_probability(scores: Array) -> Array:
    """Mark the scores that the kernels accept as probabilities."""
    scores = scores.astype(float, copy=False)
    return (scores >= -PROBABILITY_TOLERANCE) & (scores <= 1 + PROBABILITY_TOLERANCE)


class Histogram(NamedTuple):
    """The complete state of a `Sketch`."""

    #: The bins in rising order: float64 scores if ``shift`` is ``None``, and otherwise int64
    #: buckets. No bin is empty.
    bin_keys: Array
    #: For each bin: int64 counts, or float64 weights if any batch had weights.
    clicks: Array
    negatives: Array
    shift: int | None
    #: The most bits of a float64's fraction that any score needs: at most 23 for float32 values.
    precision: int
    #: The number of rows that were added, without those of weight 0.
    size: int
    #: The label of a non-click, 0 or -1. It is ``None`` until the first non-click.
    non_click: int | None


class Clustered(NamedTuple):
    """Validated rows, all with weight, in the order of their slices and then of their groups."""

    clicks: Array
    weights: Array | None
    #: The impressions that a row stands for, which share its weight.
    counts: Array | None
    #: uint32, and rising within a slice. Without them, each impression is a cluster.
    groups: Array | None
    offsets: Array


class Predictions(NamedTuple):
    """One model's probabilities or their log odds, and the clip of its log loss."""

    scores: Array
    logits: bool
    eps: float
    #: The chances of a click for the variance lower bound, if not those probabilities. All the runs
    #: of a model have the same ones.
    chances: Array | None = None

    def expected(self) -> "Predictions":
        return self if self.chances is None else Predictions(self.chances, False, self.eps)


#: The two models of a jackknife, each with its training runs. Scores that only rank have none.
Models = tuple[Sequence[Predictions], Sequence[Predictions]]


class RunChances(NamedTuple):
    """One training run's checked scores, and how they give each row's chance of a click."""

    scores: Array
    #: Without ``click_rates``: whether the scores are logits, and not probabilities.
    logits: bool
    #: In float64: the lowest score of each bin but the first, and the click rate of each bin.
    click_rates: tuple[Array, Array] | None


class Values(NamedTuple):
    """One model's value for each row, and its effect: how much more the value is for a click."""

    #: The first two come as arrays, and the others follow from the model's `Predictions`.
    kind: Literal["given", "placements", "log_loss", "squared_error", "probability"]
    values: Array | None = None
    effects: Array | None = None


class Side(NamedTuple):
    """The mean values of one model's training runs."""

    #: Which of the two models of a call the values are of.
    model: int
    #: They are all of one kind.
    runs: Sequence[Values]


class Term(NamedTuple):
    """A metric of one model, or its difference from another's, as a weighted sum over rows."""

    plus: Side
    minus: Side | None
    #: For each slice, what a non-click's value and a click's are measured from.
    centres: Array
    #: The weight that divides the sum: that of the row's own class, of all rows, or of the clicks.
    divisor: Literal["class", "rows", "clicks"]


class Factor(NamedTuple):
    """A float64 column, which is multiplied by a ``scale`` and then limited to a ``cap``."""

    values: Array
    scale: float = 1.0
    cap: float = np.inf


#: Columns whose product is meant. Without any, it is 1.
Product = Sequence[Factor]


class ListRows(NamedTuple):
    """The rows of ranked lists, for one model or for its difference from the baseline."""

    #: What each row's label is worth and, in float32, what its position is worth.
    gains: Array
    positions: Array
    base_positions: Array | None
    weights: Array | None
    counts: Array | None
    #: The code of each row's cluster.
    clusters: Array


class FieldRows(NamedTuple):
    """One model's independent rows, each with the unsigned code of its value of a field."""

    labels: Array
    scores: Array
    weights: Array | None
    logits: bool
    counts: Array | None
    codes: Array
    values: int
    #: Multiplies each weight, so that no square overflows.
    scale: float


class GroupedField(NamedTuple):
    """One model's checked rows with their groups. Each value of a field is one slice."""

    rows: Clustered
    scores: Array
    logits: bool
    scale: float


Field = FieldRows | GroupedField


class Crossing(NamedTuple):
    """Two columns of uint16 codes, which make up to 65,536 slices in ``rows`` and ``columns``.

    A higher code falls into the last row or column.
    """

    first: Array
    rows: int
    second: Array
    columns: int


class HarmScales(NamedTuple):
    """What a row's harm needs to know of all the rows."""

    #: The positives' share of the weight, and of the impressions.
    click_rate: float
    click_share: float
    #: The weight of an average impression.
    mean_weight: float
    #: The share of its weight that a negative would have as a click.
    negative_factor: float
    has_numeric_labels: bool


class Measure(NamedTuple):
    """A top-k metric."""

    #: ``ndcg``, ``ndcg_exponential``, ``mrr``, ``mrr_all_clicks``, ``precision``, ``recall``,
    #: ``hit_rate``, ``map`` or ``map_over_clicks``.
    kind: str
    cutoff: int | None


def label_kind_for(measures: Sequence[Measure]) -> LabelKind:
    """Return the kind of label that all the measures accept. Only NDCG accepts grades."""
    kinds = {measure.kind for measure in measures}
    if not kinds <= {"ndcg", "ndcg_exponential"}:
        return "binary"
    return "exponent" if "ndcg_exponential" in kinds else "grade"


def gains_of(labels: Array, measure_kind: str) -> Array:
    """Return the float64 gain of each valid label. A click has the gain 1, and a non-click 0."""
    grades = labels.astype(np.float64).clip(min=0)
    if measure_kind != "ndcg_exponential":
        return np.asarray(grades)
    # The first form keeps the digits of a tiny gain, and the second is exact for whole grades.
    return np.asarray(np.where(grades < 1, np.expm1(grades * np.log(2)), np.exp2(grades) - 1))


class TopK(NamedTuple):
    """The result of the ``top_k`` kernel."""

    #: For each query, the number of rows with a positive label.
    clicks: Array
    #: For each measure, the value of each query.
    values: list[Array]
    #: For each measure, the float32 effect of each row: what a click there would add to the value,
    #: with the query's other clicks placed at random. For NDCG, the effect is the row's discount
    #: over the ideal DCG, so a query's value is the sum of its rows' gains times their effects.
    effects: list[Array]


class Concordance(NamedTuple):
    """The result of the ``concordance`` kernel. Two rows are comparable if their labels differ."""

    #: The XAUC of each slice. It is NaN if no two rows are comparable.
    xauc: Array
    #: The total weight of each slice.
    sizes: Array
    #: For each row, the weight of the comparable rows that the scores order correctly with it.
    #: A tie on score counts half.
    concordant: Array
    #: For each row, the weight of the rows in its slice that are comparable with it.
    comparable: Array


class Sketch(Protocol):
    """The clicks and non-clicks by score, in fixed memory."""

    @property
    def size(self) -> int: ...
    @property
    def is_weighted(self) -> bool: ...
    @property
    def non_click(self) -> int | None: ...
    def add(self, labels: Array, scores: Array, weights: Array | None) -> None: ...
    def absorb(self, histogram: Histogram) -> None: ...
    def histogram(self) -> tuple[Array, Array, Array, int | None, int, int, int | None]: ...
    def pairs(self) -> tuple[float, float, float, float, float]: ...


class PivotIndex(Protocol):
    """Each slice's pivots, ready for many batches of rows."""

    def find_cells(self, labels: Array, scores: Array, offsets: Array) -> Array: ...


class Kernels(Protocol):
    """The functions of a backend."""

    @property
    def Sketch(self) -> Callable[[], Sketch]: ...
    @property
    def PivotIndex(self) -> Callable[[Array, Array], PivotIndex]: ...

    def survey(
        self, labels: Array, scores: Array, weights: Array | None, offsets: Array | None = None
    ) -> Array: ...

    def check_numeric(
        self, labels: Array, scores: Array, weights: Array | None, label_kind: NumericLabelKind
    ) -> None: ...

    def count_pairs(
        self, labels: Array, scores: Array, weights: Array | None
    ) -> tuple[float, float, float, float]: ...

    def rank(
        self,
        labels: Array,
        scores: Array,
        weights: Array | None,
        *,
        precision: bool = False,
        max_fpr: float | None = None,
        resolution: float | None = None,
        bins: int | None = None,
        isotonic: bool = False,
    ) -> dict[str, Any]: ...

    def rank_slices(
        self,
        labels: Array,
        scores: Array,
        weights: Array | None,
        offsets: Array,
        *,
        precision: bool = False,
        placements: bool = False,
        resolution: float | None = None,
        bins: int | None = None,
    ) -> tuple[Array, Array, Steps]: ...

    def rank_groups(
        self,
        labels: Array,
        scores: Array,
        weights: Array | None,
        starts: Array,
        ends: Array,
        *,
        midranks: bool = False,
    ) -> tuple[Array, Array, Array, Array]: ...

    def top_k(
        self,
        labels: Array,
        scores: Array,
        offsets: Array,
        measures: Sequence[Measure],
        *,
        effects: bool = False,
        no_click: float = 0.0,
    ) -> TopK: ...

    def concordance(
        self,
        labels: Array,
        scores: Array,
        weights: Array | None,
        offsets: Array,
        *,
        by_row: bool = False,
    ) -> Concordance: ...

    def number_hours(self, times: Any) -> tuple[Array, Array, Array]: ...

    def order_of_distinct(self, ids: Any) -> Array: ...

    def sample_by_quota(
        self, clicks: Array, slices: Array | None, weights: Array | None, quotas: Array
    ) -> Array: ...

    def add_to_cells(self, totals: Array, cells: Array, weights: Array | None) -> None: ...

    def probabilities(self, scores: Array, logits: bool, keep_rates: Array | None) -> Array: ...

    def probability_sums(
        self,
        labels: Array,
        scores: Array,
        weights: Array | None,
        logits: bool,
        eps: float | None,
        predicted: bool = True,
        squared_error: bool = True,
        offsets: Array | None = None,
    ) -> Array: ...

    def bin_sums(
        self,
        labels: Array,
        scores: Array,
        weights: Array | None,
        logits: bool,
        edges: Array,
        offsets: Array | None = None,
    ) -> tuple[Array, Array, Array]: ...

    def field_sums(self, field: Field) -> Array: ...
    def field_jackknife(self, field: Field, sums: Array, mean: float) -> Array: ...

    def group_rows(
        self, ids: Any, columns: Sequence[Array], with_order: bool
    ) -> tuple[Array, list[Array], Array | None, Array | None]: ...

    def code_runs(self, codes: Array, offsets: Array) -> Array: ...
    def number_ids(self, ids: Any) -> tuple[Array, Array]: ...
    def fingerprints(self, ids: Any) -> tuple[Array, Array]: ...
    def segment_codes(self, offsets: Array, rows: int) -> Array: ...
    def hash_buckets(self, ids: Array, count: int) -> Array: ...
    def concatenate(self, parts: Sequence[Array]) -> Array: ...
    def take(self, values: Array, order: Array) -> Array: ...
    def filter_rows(self, values: Array, kept: Array) -> Array: ...

    def sort_by_code(
        self, codes: Array, count: int, columns: Sequence[Array]
    ) -> tuple[Array, list[Array]]: ...

    def cluster_sizes(self, rows: Clustered, totals: Array) -> Array: ...

    def jackknife(
        self,
        rows: Clustered,
        totals: Array,
        clusters: Array,
        models: Models,
        terms: Sequence[Term],
    ) -> list[Array]: ...

    def click_chances(self, runs: Sequence[RunChances]) -> Array: ...

    def update_means(self, means: Array, values: Array, runs: int) -> None: ...
    def split_lists(self, starts: Array, ends: Array, terms: Array, by_row: ListRows) -> Array: ...

    def group_means(self, values: Array, weights: Array | None, offsets: Array) -> Array: ...

    def variance_of_means(
        self, terms: Sequence[Product], weights: Array, offsets: Array, totals: Array
    ) -> Array: ...

    def mixed_groups(self, rows: Clustered) -> tuple[Array, Array, Array]: ...

    def effect_variances(
        self,
        starts: Array,
        ends: Array,
        clicks: Array,
        weights: Array | None,
        predictions: Sequence[Predictions],
        model: Array,
        base: Array,
    ) -> tuple[Array, Array]: ...

    def query_variances(
        self,
        starts: Array,
        ends: Array,
        clicks: Array,
        predictions: Sequence[Predictions],
        model: Array,
        base: Array,
    ) -> Array: ...

    def fenced_rates(
        self, cells: Array, odds: Array, given: Predictions, fences: tuple[float, float]
    ) -> Array: ...

    def row_harms(
        self, rows: Clustered, is_kept: Array | None, models: Models, harm: Term, scales: HarmScales
    ) -> tuple[Array, float]: ...

    def crossed_sums(self, terms: Array, crossings: Sequence[Crossing]) -> list[Array]: ...
    def crossed_squares(self, terms: Array, groups: Array | None, crossing: Crossing) -> Array: ...

    def match_rows(self, ids: Sequence[Any], among: Sequence[Any]) -> tuple[Array, bool]: ...
    def are_distinct(self, ids: Sequence[Any]) -> bool: ...
    def multiset_hash(self, ids: Any) -> int: ...

    def json_cells(
        self, block: bytes, paths: Sequence[Sequence[str | int]]
    ) -> tuple[Array, list[tuple[Array, Array]]]: ...

    def margins(self, design: Design, coefficients: Array) -> Array: ...
    def hessian_product(self, design: Design, curvatures: Array, vector: Array) -> Array: ...

    def logistic_derivatives(
        self,
        design: Design,
        clicks: Array,
        weights: Array | None,
        coefficients: Array,
        head: int | None,
        by_row: bool,
    ) -> tuple[float, Array, Array, Array | None, Array | None]: ...
