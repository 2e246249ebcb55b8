"""What one task has seen in an epoch, in a form that merges across ranks."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics._engine.ranks.sketches import SketchBudget, SketchRanker
from ctrmetrics._engine.reading import GoodRows
from ctrmetrics._engine.source import Sums
from ctrmetrics._kernels import Array
from ctrmetrics._metrics.batch import Scale
from ctrmetrics._metrics.metric import Metric
from ctrmetrics._metrics.table import find_metric
from ctrmetrics.errors import UndefinedMetricError
from ctrmetrics.integrations import _values
from ctrmetrics.integrations._values import SCORES
from ctrmetrics.streaming import StreamingAUC

MetricValues = list[float | UndefinedMetricError]


class Settings(NamedTuple):
    names: tuple[str, ...]
    logits: bool
    weighting: str

    @property
    def metrics(self) -> list[Metric]:
        return list(map(find_metric, self.names))

    @property
    def id_keys(self) -> tuple[str, ...]:
        return max(map(_values.id_keys, self.metrics), key=len)

    def new_epoch(self) -> "Epoch":
        return (_KeptRows if self.id_keys else _Summary)(self)


class Epoch(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def add(self, rows: GoodRows[Any]) -> None:
        """The arrays may be kept, so nothing else may write to them."""

    @abstractmethod
    def merge(self, other: Any) -> None:
        """Add an epoch of the same settings, which stays as it is."""

    @abstractmethod
    def values(self) -> MetricValues: ...


class _Summary(Epoch):
    """Fixed memory: a sketch for the metrics of ranks, and sums for the others."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._ranks = StreamingAUC()
        self._sums = Sums(counts=np.zeros((1, 6)))

    def add(self, rows: GoodRows[Any]) -> None:
        metrics, (_, logits, weighting) = self.settings.metrics, self.settings
        scores = rows.scores[SCORES]
        if _values.wanted_ranks(metrics):
            self._ranks.update(rows.clicks, scores, rows.weights)
        batch = _values.arrange(rows.clicks, scores, rows.weights)
        model = _values.model_rows(metrics, batch, scores, logits, weighting)
        self._sums.add("counts", _values.count(batch))
        for metric in metrics:
            if (part := metric.statistic.summarise(model)) is not None:
                self._sums.add(metric.name, part)

    def merge(self, other: "_Summary") -> None:
        self._ranks.merge(other._ranks)
        self._sums.merge(other._sums)

    @np.errstate(all="ignore")
    def values(self) -> MetricValues:
        metrics, counts, ranking = self.settings.metrics, self._sums["counts"], None
        if counts.any() and (wanted := _values.wanted_ranks(metrics)):
            scale = Scale(self.settings.logits, 1.0)
            ranking = SketchRanker(wanted, SketchBudget()).ranking([self._ranks._sketch], scale)
        return [_values.estimate(m, self._sums.get(m.name), counts, ranking) for m in metrics]


class _Part(NamedTuple):
    clicks: Array
    scores: Array
    weights: Array | None
    ids: list[Array]


class _KeptRows(Epoch):
    """A group's rows may come at any step and on any rank, so they are kept to the end."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._parts: list[_Part] = []

    def add(self, rows: GoodRows[Any]) -> None:
        self._parts.append(_Part(rows.clicks, rows.scores[SCORES], rows.weights, rows.ids))

    def merge(self, other: "_KeptRows") -> None:
        self._parts += other._parts

    def values(self) -> MetricValues:
        metrics, (_, logits, weighting), parts = self.settings.metrics, self.settings, self._parts
        if not parts:
            return [_values.estimate(each, None, np.zeros((1, 6)), None) for each in metrics]
        clicks, scores, weights, ids = zip(*parts, strict=True)
        joined = None
        if any(each is not None for each in weights):
            joined = np.concatenate(
                [np.ones(len(p.clicks), bool) if p.weights is None else p.weights for p in parts]
            )
        batch = _values.arrange(
            np.concatenate(clicks),
            np.concatenate(scores),
            joined,
            [np.concatenate(each) for each in zip(*ids, strict=True)],
        )
        model = _values.model_rows(metrics, batch, batch.scores[SCORES], logits, weighting)
        return _values.exact_values(metrics, model)
