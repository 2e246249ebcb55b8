"""The observed click rate by score.

The variance lower bound needs each row's chance of a click. It takes these rates where a model's
scores only rank, or where its probabilities are clearly miscalibrated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.metrics.model_rows import ModelRows, Scale
from ctrmetrics._kernels.interface import Models, Predictions, RunChances, Steps
from ctrmetrics._metrics.probability import EPS
from ctrmetrics.results import Floats

# The fewest effective clicks in a bin. With fewer, its rate is mostly sampling error.
_MIN_CLICKS = 10
_MAX_BINS = 20
# A model's own probabilities stand unless a bin's rate differs from them by more than the factor
# _SLACK, plus this many standard errors of the rate's logarithm.
_SLACK, _STANDARD_ERRORS = 1.2, 2


class ClickRates(NamedTuple):
    """The click rates of bins of scores, from the lowest scores up."""

    #: The lowest score of each bin but the first.
    edges: Floats
    rates: Floats

    @classmethod
    def of(cls, steps: Steps, effective_clicks: float, scale: Scale | None) -> "ClickRates | None":
        """Cut the ROC curve into bins with equally many clicks.

        Return ``None`` if the model's probabilities agree with the rates, or the clicks are few.
        """
        thresholds, clicks, negatives = steps
        bins = min(int(effective_clicks / _MIN_CLICKS), _MAX_BINS)
        if bins < 2:
            return None
        # Each target is a little lower than its fraction, so that rounding decides no edge.
        targets = clicks.searchsorted(clicks[-1] * (np.arange(1, bins) / bins - 1e-9))
        ends = np.array(
            [*sorted({*targets[clicks[targets] < clicks[-1]].tolist()}), len(clicks) - 1]
        )
        in_bins, rows = clicks[ends], clicks[ends] + negatives[ends]
        in_bins[1:] -= in_bins[:-1]
        rows[1:] -= rows[:-1]
        rates = in_bins / rows
        if scale:
            bounds = scale.corrected(thresholds[np.concatenate(([0], ends))])
            predicted = _kernels.active().probabilities(bounds, scale.logits, None)
            log_error = _STANDARD_ERRORS / np.sqrt(effective_clicks * in_bins / clicks[-1])
            slack = _SLACK * np.exp(log_error)
            if ((rates * slack >= predicted[1:]) & (rates / slack <= predicted[:-1])).all():
                return None
        # The rates are rounded, so that each row's chance takes four bytes.
        rates = rates[::-1].astype(np.float32).astype(np.float64)
        return cls(np.array(thresholds[ends[:-1]][::-1], np.float64), rates)


def with_chances(
    runs: Sequence[ModelRows], click_rates: Sequence[ClickRates | None]
) -> list[Predictions]:
    """The predictions of a model's runs, which all get the model's mean chances of a click.

    A run that only ranks takes those chances as its probabilities. The list is empty if such a run
    has no ``click_rates``. If no run has any, the probabilities serve as the chances.
    """
    sources = []
    for rows, rates in zip(runs, click_rates, strict=True):
        if rates is not None:
            sources.append(RunChances(rows.scores, False, rates))
        elif rows.predictions is None:
            return []
        else:
            sources.append(RunChances(rows.predictions.scores, rows.predictions.logits, None))
    if not any(click_rates):
        return [rows.predictions for rows in runs if rows.predictions]
    chances = _kernels.active().click_chances(sources)
    of_ranks = Predictions(chances, False, EPS)
    return [(rows.predictions or of_ranks)._replace(chances=chances) for rows in runs]


def expected_clicks(models: Models) -> list[Predictions]:
    """Where each of two models expects the clicks. The list is empty unless both can tell."""
    return list(map(_mean_chances, models)) if all(models) else []


def _mean_chances(runs: Sequence[Predictions]) -> Predictions:
    """One model's chances of a click, as a mean over its runs."""
    if len(runs) == 1 or runs[0].chances is not None:
        return runs[0].expected()
    sources = [RunChances(run.scores, run.logits, None) for run in runs]
    return Predictions(_kernels.active().click_chances(sources), False, EPS)
