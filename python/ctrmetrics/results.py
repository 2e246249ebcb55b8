"""The small frozen objects that ctrmetrics returns.

A value that is undefined is ``None``, and the object's ``notes`` say why.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ctrmetrics._text import as_text, printable

Floats = NDArray[np.float64]
Verdict = Literal["better", "worse", "inconclusive"]
Named = TypeVar("Named", bound="_ByName")


class Note(str):
    """A remark for people, which reads ``effect: cause``, with a ``code`` for programs."""

    code: str
    effect: str
    cause: str | None

    def __new__(cls, code: str, effect: str, cause: str | None = None) -> "Note":
        note = super().__new__(cls, effect if cause is None else f"{effect}: {cause}")
        note.code, note.effect, note.cause = code, effect, cause
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return Note, (self.code, self.effect, self.cause)


def as_note(text: str) -> Note:
    return text if isinstance(text, Note) else Note("other", text)


def notes_as_json(notes: tuple[str, ...]) -> dict[str, list[str]]:
    return {"notes": list(map(str, notes)), "note_codes": [as_note(each).code for each in notes]}


class RocCurve(NamedTuple):
    """False and true positive rates of calling a click from each threshold up."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrCurve(NamedTuple):
    """Precision and recall of calling a click from each threshold up."""

    precision: Floats
    recall: Floats
    thresholds: Floats


class CalibrationCurve(NamedTuple):
    """Mean prediction, click rate and size of each bin, from the lowest predictions up."""

    predicted: Floats
    observed: Floats
    rows: Floats


@dataclass(frozen=True, eq=False)
class Curves:
    """One model's thinned curves. The ROC curve also gives each class's scores by quantile."""

    roc: RocCurve | None
    pr: PrCurve | None
    calibration: CalibrationCurve | None


class _Columns:
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """The arrays by name, for ``pandas.DataFrame`` or ``polars.DataFrame``."""
        columns = {each.name: getattr(self, each.name) for each in fields(self)}
        return {
            name: _as_one_type(each.tolist()) if each.dtype == object else each
            for name, each in columns.items()
            if isinstance(each, np.ndarray)
        }


def _as_one_type(ids: list[Any]) -> list[Any]:
    """Polars takes neither tuples of mixed types, nor ids of several."""
    kinds = set(map(type, ids)) - {type(None)}
    return list(map(as_text, ids)) if tuple in kinds or len(kinds) > 1 else ids


@dataclass(frozen=True, eq=False)
class GroupAUC(_Columns):
    """One entry for each group, in the order of their ids. ``auc`` is NaN with one class."""

    groups: NDArray[Any]
    auc: Floats
    rows: NDArray[Any]
    positives: NDArray[Any]


@dataclass(frozen=True, eq=False)
class TopKByQuery(_Columns):
    """One entry for each query, in the order of their ids. Without a click, the metrics are NaN."""

    queries: NDArray[Any]
    rows: NDArray[np.int64]
    positives: NDArray[np.int64]
    ndcg: Floats
    mrr: Floats
    precision: Floats
    recall: Floats
    hit_rate: Floats
    map: Floats


class LossParts(NamedTuple):
    """The log loss is ``miscalibration - discrimination + uncertainty``."""

    miscalibration: float
    discrimination: float
    uncertainty: float


class _Record:
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def items(self) -> Iterator[tuple[str, Any]]:
        """Each key of `to_dict` but the notes, with its value as it is held here."""
        for name in self.__dataclass_fields__:
            if name == "others":
                yield from getattr(self, name).items()
            elif name != "notes" and not name.startswith("__"):
                yield name, getattr(self, name)

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON: an infinite number becomes ``None``."""
        found = {name: _as_json(value) for name, value in self.items()}
        return found | notes_as_json(self.notes) if hasattr(self, "notes") else found


def _as_json(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, _Record):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {name: as_json_value(each) for name, each in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value


def as_json_value(value: object) -> object:
    """A slice's value. One that JSON lacks becomes text."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, tuple):
        return list(map(as_json_value, value))
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if value is None or isinstance(value, int) or is_finite else as_text(value)


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_shown, value))
    if not isinstance(value, Interval | Difference):
        return f"{value:,}" if isinstance(value, int) else f"{value:.5g}"
    spread = "" if value.low is None else f" ({_shown((value.low, value.high))})"
    if isinstance(value, Interval):
        return _shown(value.value) + spread
    verdict = f", p {value.p_value:.2g}: {value.verdict}" if value.verdict else ""
    return f"{value.model:.5g} against {value.base:.5g}, {value.delta:+.3g}{spread}{verdict}"


class _ByName(_Record):
    """Holds any metric of the table. One that has no attribute of its own is among ``others``."""

    others: Mapping[str, Any]

    @classmethod
    def from_items(cls: type[Named], items: Mapping[str, Any]) -> Named:
        own = {each.name for each in fields(cls)}
        others = {name: value for name, value in items.items() if name not in own}
        known = {name: value for name, value in items.items() if name in own}
        return cls(**known, others=others)  # type: ignore[call-arg]

    def __repr__(self) -> str:
        """A short table of what is defined."""
        found = {name: value for name, value in self.items() if value is not None}
        width = max(map(len, found), default=0)
        lines = [
            f"{name:{width}}  {_shown(found.get(f'{name}_interval', value))}"
            for name, value in found.items()
            if not name.endswith("_interval")
        ]
        notes = (f"* {printable(note)}" for note in self.notes)  # type: ignore[attr-defined]
        return "\n".join([*lines, *notes]) or f"{type(self).__name__}()"

    def __getitem__(self, name: str) -> Any:
        if name in self.others:
            return self.others[name]
        if name not in self.__dataclass_fields__:
            raise KeyError(f"{name!r} is not among the metrics that were computed")
        return getattr(self, name)

    def get(self, name: str) -> Any:
        """``self[name]``, or ``None`` for a metric that was not computed."""
        return getattr(self, name) if name in self.__dataclass_fields__ else self.others.get(name)


@dataclass(frozen=True)
class Interval(_Record):
    """An estimate with its standard error and confidence interval."""

    value: float
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class FieldCalibration(_Columns):
    """How far off the click rate typically is, and each value's rates and weight of rows.

    ``error`` is the root of ``mean_square``, or 0 where noise takes that below 0. In a report, both
    are ``None`` if no value has two users.
    """

    error: Interval | None
    mean_square: float | None
    values: NDArray[Any]
    predicted: Floats
    observed: Floats
    rows: Floats


@dataclass(frozen=True)
class Difference(_Record):
    """One metric of two models on the same rows. ``delta`` is model minus base.

    ``low`` and ``high`` bound ``delta`` at the confidence ``level``, which is raised to allow for
    the other tests of its family, as ``p_value`` is. ``verdict`` is in the metric's own direction.
    ``detectable`` is the gain that this test set would find 80% of the time.
    """

    model: float
    base: float
    delta: float
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    verdict: Verdict | None = None
    level: float | None = None
    detectable: float | None = None

    def data_needed(self, gain: float) -> float | None:
        """How many times as many users, or independent rows, find ``gain`` 80% of the time.

        Examples
        --------
        >>> Difference(0.75, 0.749, 0.001, detectable=0.002).data_needed(0.001)
        4.0
        """
        if not gain > 0:
            raise ValueError(f"gain must be above 0, not {gain}")
        return None if self.detectable is None else (self.detectable / gain) ** 2


@dataclass(frozen=True, repr=False)
class Comparison(_ByName):
    """A model against its base. ``comparison[name]`` is any metric's `Difference`.

    RelaImpr is in percent.
    """

    auc: Difference | None = None
    gauc: Difference | None = None
    log_loss: Difference | None = None
    rela_impr: Interval | None = None
    gauc_rela_impr: Interval | None = None
    notes: tuple[str, ...] = ()
    brier_score: Difference | None = None
    others: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, repr=False)
class Metrics(_ByName):
    """One model's metrics. ``metrics[name]`` is the value of any of them.

    ``rows`` counts the impressions that have weight, and ``weight`` adds up their weights.
    ``positives`` and ``ctr`` are by weight. ``auc_bounds`` comes from streaming alone. It is
    certain, and is no confidence interval. ``calibration_error_by_chance`` is what a model scores
    whose predictions are the true rates. A slice has none.
    """

    rows: int
    positives: float
    ctr: float | None = None
    auc: float | None = None
    auc_interval: Interval | None = None
    auc_bounds: tuple[float, float] | None = None
    gauc: float | None = None
    gauc_groups: int | None = None
    gauc_coverage: float | None = None
    effective_groups: float | None = None
    average_precision: float | None = None
    log_loss: float | None = None
    normalized_entropy: float | None = None
    brier_score: float | None = None
    calibration_ratio: float | None = None
    calibration_ratio_interval: Interval | None = None
    calibration_error: float | None = None
    notes: tuple[str, ...] = ()
    weight: float | None = None
    calibration_error_by_chance: float | None = None
    others: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Check(_Record):
    """Whether one model meets one condition, and why."""

    condition: str
    model: str
    passed: bool
    reason: str


@dataclass(frozen=True)
class FoundSlice(_Record):
    """A slice in which a search found a model worse than the baseline, or alone off the mark.

    ``where`` maps a column to a value, or to ``(low, high)`` with both ends included. ``delta`` is
    by ``metric``: the slice's difference in ``log_loss``, its part in the overall difference in
    ``auc``, or for ``ctr`` its predicted rate minus the observed one. ``p_value`` allows for all
    the slices that were tested. It and the ``share`` of the total harm leave out the rows of the
    slices listed before.
    """

    model: str
    where: Mapping[str, Any] = field(hash=False)
    rows: int
    delta: float
    p_value: float
    share: float
    metric: str
