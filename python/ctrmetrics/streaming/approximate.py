"""AUC of arrays in one pass, to a promised accuracy."""

from numpy.typing import ArrayLike

from ctrmetrics._inputs import read_rows, skips_absent_rows
from ctrmetrics._metrics.ranking import auc
from ctrmetrics.errors import InputError
from ctrmetrics.streaming.auc import StreamingAUC

TOLERANCE = 1e-4
# With fewer rows, the exact AUC takes less time than setting up the buckets.
MIN_ROWS = 1 << 19


@skips_absent_rows
def approx_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    if_undefined: float | None = None,
) -> float:
    """The AUC, certainly within 1e-4 of `auc` and usually within 1e-7, in one pass.

    It counts the rows into a `StreamingAUC`. It returns the exact AUC where that is quicker, and
    where the buckets cannot keep the promise, as when many rows share a default score. The
    arguments are those of `auc`.

    Examples
    --------
    >>> approx_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    rows = read_rows(y_true, y_score, sample_weight)
    if len(rows) >= MIN_ROWS:
        sketch = StreamingAUC()
        try:
            sketch.update(rows.labels, rows.scores, rows.weights)
        except InputError as error:
            if error.kind != "inexact":
                raise
        else:
            if (value := _within_tolerance(sketch, len(rows))) is not None:
                return value
    return auc(rows.labels, rows.scores, sample_weight=rows.weights, if_undefined=if_undefined)


def _within_tolerance(sketch: StreamingAUC, size: int) -> float | None:
    pairs = sketch._pairs()
    if pairs.undefined:
        return None

    def is_close(low: float, high: float) -> bool:
        return max(pairs.auc - low, high - pairs.auc) <= TOLERANCE

    # Doubting every tie is wider than `bounds`, but needs no look at the buckets.
    close = is_close(*pairs.bounds(pairs.tied, size)) or is_close(*sketch.bounds())
    return pairs.auc if close else None
