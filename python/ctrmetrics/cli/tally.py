"""One model's streaming state, which treats its scores as `evaluate` would."""

from contextlib import suppress
from dataclasses import replace

from ctrmetrics import (
    InputError,
    Metrics,
    RocCurve,
    StreamingAUC,
    StreamingMetrics,
    UndefinedMetricError,
    correct_downsampling,
)
from ctrmetrics._inputs.containers import Array
from ctrmetrics._metrics.undefined import missing_class
from ctrmetrics.evaluation.measuring import CURVE_POINTS, NEEDS_BOTH_CLASSES
from ctrmetrics.uncertainty.model import only_ranked as ranked_note
from ctrmetrics.uncertainty.model import read_scale


class Tally:
    """Scores count as probabilities until one leaves [0, 1]; from then on they are only ranked."""

    def __init__(self, logits: bool, keep_rate: float | None) -> None:
        self._scale = read_scale(logits, keep_rate)
        self._probabilities: StreamingMetrics | None = StreamingMetrics(logits=logits)
        # Correcting may round two scores to one, so such a model is ranked apart, as given.
        self._ranks = StreamingAUC() if self._scale.keep_rate < 1 else None

    @property
    def states(self) -> int:
        """How many accumulators this holds."""
        return (self._probabilities is not None) + (self._ranks is not None)

    @property
    def only_ranked(self) -> bool:
        return self._probabilities is None

    def update(self, labels: Array, scores: Array, weights: Array | None) -> None:
        if self._probabilities is not None:
            try:
                self._probabilities.update(labels, self._corrected(scores), weights)
            except InputError as error:
                if error.kind != "probability":
                    raise
                self._ranks = self._ranks or self._probabilities.to_auc()
                self._probabilities = None
        if self._ranks is not None:
            self._ranks.update(labels, scores, weights)

    def metrics(self, *, only_ranked: bool) -> Metrics:
        """``only_ranked`` says that the model's scores leave [0, 1] somewhere, if not here."""
        ranks = self._ranking()
        auc, bounds, notes = None, None, []
        rows, positives = ranks.rows, ranks.positives
        try:
            auc, bounds = ranks.compute(), ranks.bounds()
        except UndefinedMetricError:
            notes.append(f"{NEEDS_BOTH_CLASSES}: {missing_class(positives, rows - positives)}")
        if self._probabilities is not None and not only_ranked:
            found = self._probabilities.compute()
            return replace(found, auc=auc, auc_bounds=bounds, notes=tuple(notes))
        ctr = positives / rows if rows else None
        notes.append(ranked_note("the scores"))
        return Metrics(rows, positives, ctr, auc, auc_bounds=bounds, notes=tuple(notes))

    def roc(self) -> RocCurve | None:
        with suppress(UndefinedMetricError):
            return self._ranking().roc_curve(CURVE_POINTS)
        return None

    def _ranking(self) -> StreamingAUC:
        if self._ranks is not None:
            return self._ranks
        assert self._probabilities is not None
        return self._probabilities.to_auc()

    def _corrected(self, scores: Array) -> Array:
        if self._scale.logits or self._scale.keep_rate == 1:
            return self._scale.corrected(scores)
        # Unlike the kernel behind `Scale`, this words its faults.
        return correct_downsampling(scores, self._scale.keep_rate)
