"""What every accumulator does with its sketch of scores: merging, bounds, the curve and bytes."""

import os
import sys
import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._kernels.interface import Histogram, Sketch
from ctrmetrics._kernels.reference.sketch import tied_pairs
from ctrmetrics._metrics.curves import resolution_for, roc_from_steps
from ctrmetrics._metrics.undefined import missing_class
from ctrmetrics.errors import UndefinedMetricError
from ctrmetrics.results import RocCurve
from ctrmetrics.streaming import buckets, saved

Self = TypeVar("Self", bound="Accumulator")

# A sum of n weights is off by at most n roundings, and an AUC is a few such sums, here and in
# `auc`. The constant covers the steps that do not grow with n.
_ROUNDING_PER_ROW = 8 * sys.float_info.epsilon
_ROUNDING_ROWS = 64


class Pairs(NamedTuple):
    """What `Sketch.pairs` returns."""

    won: float
    lost: float
    tied: float
    positives: float
    negatives: float

    @property
    def undefined(self) -> str | None:
        return missing_class(self.positives, self.negatives)

    @property
    def auc(self) -> float:
        return self.won / (self.won + self.lost)

    def bounds(self, unsure: float, size: int) -> tuple[float, float]:
        """The AUCs with all the ``unsure`` ties lost, and with all of them won."""
        pairs = self.won + self.lost
        weighted = isinstance(pairs, float)
        rounding = _ROUNDING_PER_ROW * (size + _ROUNDING_ROWS) if weighted else 0.0
        low, high = (self.won - unsure) / pairs, (self.won + unsure) / pairs
        return max(low - rounding, 0.0), min(high + rounding, 1.0)


class Accumulator(ABC):
    """The base of `StreamingAUC` and `StreamingMetrics`. It keeps the backend it was made on."""

    def __init__(self) -> None:
        self._lock: AbstractContextManager[object] = threading.RLock()
        _ACCUMULATORS.add(self)
        self._sketch: Sketch = _kernels.active().Sketch()

    @abstractmethod
    def _state(self) -> saved.State:
        """Return the content, as of one moment."""

    @abstractmethod
    def _absorb(self, state: saved.State) -> None:
        """Add the content of an accumulator of the same kind, whole or not at all."""

    @abstractmethod
    def _check_kind(self, kind: saved.Kind) -> None:
        """Refuse to merge with another kind of state."""

    @classmethod
    @abstractmethod
    def _empty(cls: type[Self], kind: saved.Kind) -> Self:
        """Make an accumulator for a saved state of this kind, or refuse to."""

    def _histogram(self) -> Histogram:
        with self._lock:
            return Histogram(*self._sketch.histogram())

    def _pairs(self) -> Pairs:
        with self._lock:
            return Pairs(*self._sketch.pairs())

    @property
    def rows(self) -> float:
        """The number of rows so far: an integer, or with weights their sum."""
        with self._lock:
            if not self._sketch.is_weighted:
                return self._sketch.size
            pairs = self._pairs()
        return pairs.positives + pairs.negatives

    @property
    def positives(self) -> float:
        """The number of clicks so far: an integer, or with weights their sum."""
        return self._pairs().positives

    def reset(self) -> None:
        """Forget every row."""
        with self._lock:
            self._sketch = type(self._sketch)()

    def merge(self: Self, other: Self) -> Self:
        """Add the rows of ``other``, and return this accumulator.

        The result is that of one accumulator that saw the batches of both.

        Parameters
        ----------
        other : StreamingAUC or StreamingMetrics
            One of the same class and settings. It stays as it is.
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"cannot merge {type(other).__name__} into {type(self).__name__}")
        # One lock at a time, so that a.merge(b) and b.merge(a) cannot wait for each other.
        state = other._state()
        self._check_kind(state.kind)
        theirs = state.histogram
        with self._lock:
            if {self._sketch.non_click, theirs.non_click} == {0, -1}:
                raise ValueError("cannot merge non-clicks labelled 0 with non-clicks labelled -1")
            if self._sketch.size + theirs.size > saved.MAX_SIZE:
                raise OverflowError("the merged state would hold more than 2^62 rows")
            self._absorb(state)
        return self

    def bounds(self) -> tuple[float, float]:
        """The lowest and highest value that `auc` can have on the rows so far.

        They are certain, and are no confidence interval: they allow for every order of the rows
        that share a bucket, and say nothing of sampling noise.

        Raises
        ------
        UndefinedMetricError
            Unless both classes are present.
        """
        with self._lock:
            pairs, histogram = self._pairs(), self._histogram()
        if pairs.undefined:
            raise UndefinedMetricError(f"AUC is undefined: {pairs.undefined}")
        mixed = buckets.may_hold_several(histogram)
        return pairs.bounds(
            tied_pairs(histogram.clicks, histogram.negatives, mixed), histogram.size
        )

    def roc_curve(self, max_points: int | None = None) -> RocCurve:
        """The ROC curve, as `ctrmetrics.roc_curve` gives it, with one point for each bucket.

        Each point lies on the exact curve. Its threshold is the lowest score of its bucket.

        Parameters
        ----------
        max_points : int, optional
            Keep at most this many of the points, evenly spaced along the curve and with both ends.
        """
        resolution_for(max_points)  # refuses a bad value
        histogram = self._histogram()
        true = np.cumsum(histogram.clicks[::-1]).astype(np.float64)
        false = np.cumsum(histogram.negatives[::-1]).astype(np.float64)
        if reason := missing_class(true.max(initial=0), false.max(initial=0)):
            raise UndefinedMetricError(f"the ROC curve is undefined: {reason}")
        return roc_from_steps((buckets.lowest_scores(histogram)[::-1], true, false), max_points)

    def to_bytes(self) -> bytes:
        """Save the state, in a versioned and checksummed form that every later release reads."""
        return saved.write(self._state())

    @classmethod
    def from_bytes(cls: type[Self], data: bytes | bytearray | memoryview) -> Self:
        """Restore what `to_bytes` saved.

        Parameters
        ----------
        data : bytes-like
            A state that this release or an earlier one saved.

        Raises
        ------
        ValueError
            If the bytes are cut short, corrupt, from a newer format or from another class.
        """
        state = saved.read(data)
        restored = cls._empty(state.kind)
        restored._absorb(state)
        return restored

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.rows:,} rows, {self.positives:,} clicks>"


class _AbandonedLock:
    """The thread that held the lock at a fork is gone in the child, with its change half done."""

    def __enter__(self) -> None:
        raise RuntimeError("the process forked while another thread was using this state")

    def __exit__(self, *_: object) -> None: ...


def _replace_abandoned_locks() -> None:
    for accumulator in _ACCUMULATORS:
        lock: Any = accumulator._lock
        if isinstance(lock, _AbandonedLock) or not lock.acquire(blocking=False):
            accumulator._lock = _AbandonedLock()
        else:
            lock.release()


_ACCUMULATORS: WeakSet[Accumulator] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_abandoned_locks)
