"""What a search holds against a model: a higher log loss than the baseline's, or miscalibration.

A fault that affects all rows alike says nothing about any slice. So each criterion first
recalibrates the models over all rows, and a global shift can neither hide a slice nor invent one.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ctrmetrics._engine.decide.search.isotonic import recalibrated_losses
from ctrmetrics._engine.decide.search.outcomes import (
    ALL,
    RESIDUAL_CENTRES,
    Rows,
    RunOutcomes,
    model_rows,
    residuals,
)
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.table.probability import LOG_LOSS
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._kernels.interface import Values


class Criterion(NamedTuple):
    """How one model's rows are valued."""

    #: What the harm of a slice is a difference in, as the key of a metric or of a size.
    key: str
    #: Whether a negative harm is a fault too.
    is_two_sided: bool
    #: Values one training run after a recalibration on some rows or, for ``None``, as it was given.
    outcomes: Callable[[str, Rows | None], RunOutcomes]
    #: What the value of a negative, and of a positive, is measured from.
    centres: tuple[float, float] = (0.0, 0.0)


def criterion_for(batch: Batch, request: Request, model: str) -> Criterion | None:
    """``None`` for numeric labels, a comparison that lacks a class, and a lone ranking model."""
    if batch.has_numeric_labels:
        return None
    if request.baseline is not None:
        has_both_classes = np.all(batch.once(SliceSizes.of).weights)
        criterion = Criterion(LOG_LOSS.name, False, partial(_log_losses, batch, request))
        return criterion if has_both_classes else None
    if request.has_probabilities(model, batch.non_probability_runs):
        return Criterion("ctr", True, partial(residuals, batch, request), RESIDUAL_CENTRES)
    return None


def _log_losses(batch: Batch, request: Request, run: str, fitted: Rows | None) -> RunOutcomes:
    """A run that only ranks has no log loss as given, so it is always recalibrated."""
    rows = model_rows(batch, request, run)
    if fitted is None and rows.predictions is not None:
        return RunOutcomes(Values("log_loss"), rows.predictions)
    return recalibrated_losses(rows, ALL if fitted is None else fitted)
