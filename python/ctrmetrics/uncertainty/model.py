"""One model on one sample: its single ordering of the rows, and its scores as probabilities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs import Rows
from ctrmetrics._inputs.containers import Array
from ctrmetrics._metrics.probability import EPS, ProbabilitySums, check_keep_rate
from ctrmetrics._metrics.ranking import Ranking, rank
from ctrmetrics.uncertainty.lazy import lazy
from ctrmetrics.uncertainty.sample import Sample


class Scale(NamedTuple):
    """How a model's scores stand for probabilities."""

    logits: bool
    keep_rate: float

    def corrected(self, scores: Array) -> Array:
        """Undo the downsampling. Logits stay logits, whose losses need no clipping."""
        if self.keep_rate == 1:
            return scores
        if self.logits:
            return np.asarray(np.add(scores, math.log(self.keep_rate), dtype=np.float64))
        return np.asarray(
            _kernels.active().probabilities(scores, False, np.array([self.keep_rate]))
        )


def read_scale(logits: object, keep_rate: object) -> Scale:
    """Check one model's options."""
    # Anything has a truth value, and a list of names would mark every model.
    if not isinstance(logits, int | np.bool_ | np.integer):
        raise TypeError(f"logits must be True or False for each model, not {logits!r:.60}")
    if np.ndim(keep_rate) or isinstance(keep_rate, Mapping):  # type: ignore[arg-type]
        raise TypeError(
            "keep_rate must be one number for each model; for a rate that differs by row, pass "
            "the probabilities from correct_downsampling()"
        )
    return Scale(bool(logits), 1.0 if keep_rate is None else check_keep_rate(keep_rate))


def only_ranked(subject: str) -> str:
    return (
        f"{subject} leave [0, 1], so they are only ranked; if they are logits, say so to get the "
        "metrics of probabilities"
    )


@dataclass(eq=False)
class Model:
    """``scale`` is ``None`` for scores that only rank. ``wanted`` are further options of `rank`."""

    sample: Sample
    name: str
    scale: Scale | None = None
    wanted: Mapping[str, Any] = field(default_factory=dict)
    #: Nothing reads the scores after the ranking, so it frees their memory for the next model's.
    once: bool = False

    @lazy
    def ranking(self) -> Ranking:
        placements = not self.sample.clusters.obstacle
        rows = self.sample.rows(self.name)
        if self.once:
            del self.sample.scores[self.name]
        return rank(rows, pairs=True, placements=placements, **self.wanted)

    @lazy
    def sums(self) -> ProbabilitySums:
        assert self.scale
        return ProbabilitySums(*self.predictions().run("probability_sums", self.scale.logits, EPS))

    def predictions(self) -> Rows:
        """The rows with corrected scores. They are not kept, since they may be a large copy."""
        assert self.scale
        scores = self.scale.corrected(self.sample.scores[self.name])
        return Rows(self.sample.clicks, scores, self.sample.weights)

    def losses(self) -> Array:
        assert self.scale
        rows = self.predictions()
        losses: Array = _kernels.active().row_losses(
            rows.labels, rows.scores, self.scale.logits, EPS
        )
        return losses
