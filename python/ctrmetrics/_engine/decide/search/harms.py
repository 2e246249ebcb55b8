"""Each row's part in what is wrong with a model. The parts add up over any slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.decide.search.outcomes import RunOutcomes, select
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._engine.rows.roles import GROUPS, QUERIES
from ctrmetrics._kernels.interface import Array, HarmScales, Predictions, Side, Term
from ctrmetrics._kernels.sums import POSITIVES


@dataclass(frozen=True, eq=False)
class Harms:
    """A row's harm is its value under the model, minus its value under the baseline and a centre.

    Harms are weighted, with the weights scaled so that an impression's mean weight is 1.
    """

    batch: Batch
    #: Each has one entry for each training run. Without a baseline, ``base`` is empty.
    model: Sequence[RunOutcomes]
    base: Sequence[RunOutcomes] = ()
    #: Which rows count, unless all do.
    is_kept: Array | None = None
    #: What the value of a negative, and of a positive, is measured from.
    centres: tuple[float, float] = (0.0, 0.0)

    @property
    def terms(self) -> Array:
        """For each row, the fields of `CrossedSums` in float32."""
        return self._terms_and_total[0]

    @property
    def total(self) -> float:
        """The harm of all the rows that count."""
        return self._terms_and_total[1]

    def mean_of(self, is_chosen: Array) -> float:
        """The weighted mean harm of the chosen rows, whether or not they are kept."""
        batch = self.batch.without_scores().without([GROUPS, QUERIES])
        batch = batch.map_columns(lambda column: select(column, is_chosen))
        model, base = ([run.of_rows(is_chosen) for run in side] for side in (self.model, self.base))
        total = Harms(batch, model, base, None, self.centres).total
        return total / float(batch.once(SliceSizes.of).impressions.sum())

    @cached_property
    def _terms_and_total(self) -> tuple[Array, float]:
        sizes = self.batch.once(SliceSizes.of)
        impressions = sizes.impressions.sum()
        scales = HarmScales(
            click_rate=sizes.click_rates[0],
            click_share=sizes.impressions[0, POSITIVES] / impressions,
            mean_weight=sizes.total_weight[0] / impressions,
            # A negative that was upweighted for downsampling would not have that weight as a click.
            negative_factor=np.fmin(sizes.weight_ratio[0], 1),
            has_numeric_labels=self.batch.has_numeric_labels,
        )
        plus = Side(0, [run.values for run in self.model])
        minus = Side(1, [run.values for run in self.base]) if self.base else None
        harm = Term(plus, minus, np.array([self.centres]), "rows")
        models = _predictions(self.model), _predictions(self.base)
        return _kernels.active().row_harms(self.batch.clustered, self.is_kept, models, harm, scales)


def _predictions(runs: Sequence[RunOutcomes]) -> list[Predictions]:
    """The predictions of a model's runs, or none unless every run has some."""
    predictions = [run.predictions for run in runs if run.predictions is not None]
    return predictions if len(predictions) == len(runs) else []
