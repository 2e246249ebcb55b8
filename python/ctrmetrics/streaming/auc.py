"""AUC over batches, in fixed memory."""

from numpy.typing import ArrayLike

from ctrmetrics._inputs import read_rows, skips_absent_rows
from ctrmetrics._metrics.undefined import undefined
from ctrmetrics.errors import Fault
from ctrmetrics.streaming.accumulator import Accumulator
from ctrmetrics.streaming.saved import Kind, State


class StreamingAUC(Accumulator):
    """AUC over any number of rows, in at most 4 MiB of counters and with no settings.

    It is exact up to 16,384 distinct scores. Past that, near scores share a bucket and count as
    tied, and `bounds` gives a range that certainly holds the exact AUC. Without weights, the state
    depends only on the rows that went in: not on their order, dtype, batches or merges. Several
    threads may use one accumulator.

    Examples
    --------
    >>> first, second = StreamingAUC(), StreamingAUC()
    >>> first.update([0, 1], [0.1, 0.2])
    >>> second.update([0, 1], [0.6, 0.7])
    >>> first.merge(StreamingAUC.from_bytes(second.to_bytes())).compute()
    0.75
    >>> first.bounds()
    (0.75, 0.75)
    """

    @skips_absent_rows
    def update(
        self, y_true: ArrayLike, y_score: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> None:
        """Add a batch, which may be empty or hold one class. The arguments are those of `auc`.

        A bad row raises and adds nothing. After Ctrl-C the batch is wholly in or wholly out.
        """
        rows = read_rows(y_true, y_score, sample_weight)
        try:
            with self._lock:
                self._sketch.add(rows.labels, rows.scores, rows.weights)
        except Fault as fault:
            raise rows.explain(*fault.args) from None

    def compute(self, *, if_undefined: float | None = None) -> float:
        """The AUC of the rows so far: the middle of `bounds`.

        Parameters
        ----------
        if_undefined : float, optional
            Returned, in place of `UndefinedMetricError`, unless both classes are present.
        """
        pairs = self._pairs()
        return undefined("AUC", pairs.undefined, if_undefined) if pairs.undefined else pairs.auc

    def _state(self) -> State:
        return State(Kind.AUC, self._histogram(), ())

    def _absorb(self, state: State) -> None:
        self._sketch.absorb(state.histogram)

    def _check_kind(self, kind: Kind) -> None:
        if kind != Kind.AUC:
            raise TypeError("cannot merge StreamingMetrics into StreamingAUC: merge its to_auc()")

    @classmethod
    def _empty(cls, kind: Kind) -> "StreamingAUC":
        if kind != Kind.AUC:
            raise ValueError("these bytes are for StreamingMetrics.from_bytes")
        return cls()
