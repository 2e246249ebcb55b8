"""AUC and the probability metrics that are sums, over batches and in fixed memory."""

from typing import NamedTuple

from numpy.typing import ArrayLike

from ctrmetrics import _kernels
from ctrmetrics._inputs import as_flag, read_rows, skips_absent_rows
from ctrmetrics._metrics.probability import EPS, ProbabilitySums
from ctrmetrics.errors import Fault
from ctrmetrics.results import Metrics, Note
from ctrmetrics.streaming.accumulator import Accumulator
from ctrmetrics.streaming.auc import StreamingAUC
from ctrmetrics.streaming.saved import Kind, State

#: Predicted clicks, squared error and log loss.
RowSums = tuple[float, ...]

_NOTHING: RowSums = (0.0, 0.0, 0.0)
# The batches' sums that are kept apart before they join the total. With fewer, the total is rounded
# more often.
_MAX_TERMS = 256


class _WriteAheadLog(NamedTuple):
    """The terms of the sums before and after the latest change to the sketch.

    It is written first, and the sketch's size tells whether the change followed. So the two agree
    wherever an error or Ctrl-C falls.
    """

    size_before: int
    before: tuple[RowSums, ...]
    after: tuple[RowSums, ...]


def _total(terms: tuple[RowSums, ...]) -> RowSums:
    # The first term is the largest, so it comes last.
    return tuple(map(sum, zip(_NOTHING, *reversed(terms), strict=True)))


class StreamingMetrics(Accumulator):
    """`StreamingAUC`, with log loss, normalized entropy, the Brier score and the calibration ratio.

    Parameters
    ----------
    logits : bool
        The scores are log odds. Otherwise they must lie in [0, 1].

    Examples
    --------
    >>> window = StreamingMetrics()
    >>> window.update([1, 0], [0.75, 0.5])
    >>> metrics = window.compute()
    >>> metrics.auc, metrics.calibration_ratio
    (1.0, 1.25)
    """

    def __init__(self, *, logits: bool = False) -> None:
        super().__init__()
        self._logits = as_flag(logits, "logits")
        self._log = _WriteAheadLog(0, (), ())

    @property
    def logits(self) -> bool:
        """Whether the scores are log odds."""
        return self._logits

    @skips_absent_rows
    def update(
        self, y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> None:
        """Add a batch, which may be empty or hold one class.

        A bad row raises and adds nothing. After Ctrl-C the batch is wholly in or wholly out. The
        arguments are those of `log_loss`.
        """
        rows = read_rows(y_true, y_prob, sample_weight, "y_prob")
        sums = tuple(rows.run(_kernels.active().probability_sums, self._logits, EPS).tolist()[2:])
        try:
            with self._lock:
                self._expect(sums)
                self._sketch.add(rows.labels, rows.scores, rows.weights)
        except Fault as fault:
            raise rows.explain(*fault.args) from None

    def compute(self) -> Metrics:
        """The metrics of the rows so far. An undefined one is ``None``, and a note says why."""
        with self._lock:
            pairs, size = self._pairs(), self._sketch.size
            sums = ProbabilitySums(pairs.positives, pairs.negatives, *_total(self._terms()))
            bounds = None if pairs.undefined else self.bounds()
        return Metrics(
            rows=size,
            weight=sums.rows,
            positives=sums.positives,
            ctr=sums.positives / sums.rows if sums.rows else None,
            auc=None if pairs.undefined else pairs.auc,
            auc_bounds=bounds,
            log_loss=sums.log_loss(),
            normalized_entropy=sums.normalized_entropy(),
            brier_score=sums.brier_score(),
            calibration_ratio=sums.calibration_ratio(),
            notes=(Note("undefined", f"{_undefined_in(sums)} undefined", pairs.undefined),)
            if pairs.undefined
            else (),
        )

    def to_auc(self) -> StreamingAUC:
        """A new `StreamingAUC` of the rows so far, which goes on to take scores of any range.

        Examples
        --------
        >>> window = StreamingMetrics()
        >>> window.update([0, 1], [0.2, 0.4])
        >>> ranking = window.to_auc()
        >>> ranking.update([0], [7.5])
        >>> ranking.compute()
        0.5
        """
        ranking = StreamingAUC()
        ranking._absorb(self._state())
        return ranking

    def _terms(self) -> tuple[RowSums, ...]:
        size, log = self._sketch.size, self._log
        if not size:
            return ()
        return log.before if size == log.size_before else log.after

    def _expect(self, sums: RowSums) -> None:
        """Note the sums of the rows that are about to join the sketch."""
        terms = self._terms()
        kept = terms if len(terms) < _MAX_TERMS else (_total(terms),)
        self._log = _WriteAheadLog(self._sketch.size, terms, (*kept, sums))

    @property
    def _kind(self) -> Kind:
        return Kind.LOGITS if self._logits else Kind.PROBABILITIES

    def _state(self) -> State:
        with self._lock:
            return State(self._kind, self._histogram(), _total(self._terms()))

    def _absorb(self, state: State) -> None:
        self._expect(state.sums)
        self._sketch.absorb(state.histogram)

    def _check_kind(self, kind: Kind) -> None:
        if kind == Kind.AUC:
            raise TypeError("cannot merge StreamingAUC into StreamingMetrics: merge into to_auc()")
        if kind != self._kind:
            raise ValueError("cannot merge a state of logits with a state of probabilities")

    @classmethod
    def _empty(cls, kind: Kind) -> "StreamingMetrics":
        if kind == Kind.AUC:
            raise ValueError("these bytes are for StreamingAUC.from_bytes")
        return cls(logits=kind == Kind.LOGITS)


def _undefined_in(sums: ProbabilitySums) -> str:
    if sums.positives:
        return "AUC and normalized entropy are"
    if sums.negatives:
        return "AUC, normalized entropy and the calibration ratio are"
    return "every metric is"
