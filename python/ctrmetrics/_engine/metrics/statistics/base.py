"""What every statistic does. Each array has one entry, or one row, for each slice.

The engine asks a statistic for its value in two steps, and for its variance in three more:

1. `Statistic.summarise` reduces each batch to sums, and the engine adds those up.
2. `Statistic.estimate` turns the totals into the value.
3. `Statistic.influence` says how each row or group of a batch pulls on that value.
4. `Statistic.variance_terms` picks the sums that it needs from the jackknife of those influences.
5. `Statistic.variance` and `Statistic.score` turn the total of those sums into variances.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, NamedTuple, TypeVar

from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.sizes import EffectiveSizes, SliceSizes
from ctrmetrics._kernels.interface import Array, Clustered, Measure, Predictions, Steps, Values
from ctrmetrics._kernels.sums import BinSums, JackknifeSums
from ctrmetrics._stats.intervals import Bounds, linear_interval
from ctrmetrics._stats.score_test import Score
from ctrmetrics._stats.variance import Variance
from ctrmetrics.results import Floats

if TYPE_CHECKING:
    from ctrmetrics._engine.metrics.statistics.group_means import GroupMean

#: A statistic's own sums in the first pass, and in the second. `add_sums` must be able to add each.
Sums = TypeVar("Sums")
Terms = TypeVar("Terms")


@dataclass(frozen=True, eq=False)
class Ranking:
    """What one model's order of the rows gives. Whatever was not requested is 0 or ``None``."""

    auc: Floats
    average_precision: Floats
    #: The calibration bins, some of which may be empty.
    bins: BinSums | None = None
    #: The points of the curves, if there is one slice.
    steps: Steps | None = None
    #: Gives DeLong's placement for each row of a batch.
    placements: Callable[[ModelRows], Array] | None = None
    #: For approximate ranks: guaranteed bounds on the exact AUC, and the variance that ties add.
    auc_bounds: Bounds | None = None
    tie_variance: Floats | None = None


@dataclass(frozen=True, eq=False)
class Totals(Generic[Sums]):
    """All that the first pass found, over all batches, for one statistic of one model."""

    sums: Sums
    sizes: SliceSizes
    #: Present if the statistic asks for ``ranks``.
    ranking: Ranking | None


class Estimate(NamedTuple):
    """One model's value of a metric, which is NaN where it is undefined."""

    values: Floats
    #: Further figures for the results. Each appears under the metric's name and this suffix.
    details: Mapping[str, Array] = {}
    #: For approximate ranks: guaranteed bounds on the exact value, and the variance that they add.
    bounds: Bounds | None = None
    approximation_variance: Floats | None = None
    #: The share of the slice's weight that the value rests on, if not all of it.
    weight_share: Floats | None = None


class JackknifeUnits(NamedTuple):
    """What the jackknife leaves out one cluster at a time, in the form that its kernel takes."""

    rows: Clustered
    #: Over all batches: the weight of each class, and the numbers of clusters.
    weights: Floats
    cluster_counts: Floats


class Influence(NamedTuple):
    """One value for each unit of a batch. To first order, the statistic is their weighted mean."""

    values: Values
    #: ``None`` if the units are the batch's rows.
    units: JackknifeUnits | None = None


@dataclass(frozen=True, eq=False)
class ContrastRows(Generic[Sums]):
    """One batch, for one model's value of a statistic or for its difference from the baseline's."""

    #: Each has one entry for each training run. For a model's own value, ``base`` is empty.
    model: Sequence[ModelRows]
    base: Sequence[ModelRows]
    #: Where the two models expect the clicks. It is empty unless both have probabilities.
    predictions: Sequence[Predictions]
    #: The totals of the model's first run.
    totals: Totals[Sums]


class Contrast(NamedTuple):
    """The quantity whose variance is wanted, and the data that it rests on."""

    #: One model's values, or their differences from the baseline's.
    values: Floats
    is_difference: bool
    sizes: SliceSizes
    effective: EffectiveSizes
    #: The weight of one effective click. A slice without clicks takes that of all rows.
    click_weights: Floats


class Statistic(ABC, Generic[Sums, Terms]):
    """A number that is computed from sums over batches. Without ``has_variance``, two steps do."""

    #: What it reads of the `Ranking`.
    ranks: ClassVar[frozenset[Literal["auc", "precision", "bins"]]] = frozenset()
    #: The keys of its `Estimate.details`.
    details: ClassVar[tuple[str, ...]] = ()
    has_variance: ClassVar[bool] = False
    #: Whether it is a mean of values in [0, 1].
    is_proportion: bool = False
    #: Whether one extreme prediction can raise it, and its variance, without any limit.
    is_unbounded: ClassVar[bool] = False
    #: Whether approximate ranks give it guaranteed `Estimate.bounds`.
    has_bounds: ClassVar[bool] = False
    #: Whether it compares rows with one another, so that its sums over batches do not add up.
    needs_all_rows: ClassVar[bool] = False
    #: The weight that divides the sum of the influences: the class's, all rows', or the clicks'.
    divisor: ClassVar[Literal["class", "rows", "clicks"]] = "rows"

    @property
    def why_undefined(self) -> str | None:
        """Why the value can be undefined in a slice that has both classes."""
        return None

    @property
    def group_mean(self) -> "GroupMean | None":
        """The statistic itself, if it is a mean over groups and so needs each group whole."""
        return None

    @property
    def top_k(self) -> Measure | None:
        """What the statistic needs from the top-k kernel, if anything."""
        return None

    @abstractmethod
    def summarise(self, rows: ModelRows) -> Sums:
        """Reduce one batch to sums."""

    @abstractmethod
    def estimate(self, totals: Totals[Sums]) -> Estimate:
        """Compute the value from the sums of all batches."""

    def influence(self, rows: ModelRows, totals: Totals[Sums]) -> Influence:
        """Give each unit of one batch its value."""
        raise NotImplementedError

    def centres(self, values: Floats, sizes: SliceSizes, *, is_difference: bool) -> Floats:
        """What the value of a negative, and of a positive, is measured from."""
        return values.repeat(2).reshape(-1, 2)

    def variance_terms(self, jackknife: JackknifeSums, rows: ContrastRows[Sums]) -> Terms:
        """Reduce one batch to the sums that the variances need."""
        raise NotImplementedError

    def scale(self, sizes: SliceSizes) -> Floats | float:
        """The factor that turns the mean of the influences into the unit of the statistic."""
        return 1.0

    def variance(self, terms: Terms, contrast: Contrast) -> Variance:
        """The sampling variance, clustered by group."""
        raise NotImplementedError

    def score(self, terms: Terms, contrast: Contrast, null: Floats) -> Score:
        """How far the contrast lies from the ``null`` values, as if rows were independent."""
        raise NotImplementedError

    def interval(self, values: Floats, variance: Variance, level: float) -> Bounds:
        """The confidence interval of one model's values."""
        return linear_interval(values, variance, level)


def mean_of_runs(columns: Sequence[Array]) -> Array:
    """The mean of one array for each training run. An array that all share is not copied."""
    if all(column is columns[0] for column in columns):
        return columns[0]
    return sum(columns[1:], columns[0]) / len(columns)
