"""When a metric has no value: the reasons, and what the caller gets instead."""

from ctrmetrics.errors import UndefinedMetricError

NO_ROWS = "there are no rows"


def missing_class(positives: float, negatives: float, noun: str = "click") -> str | None:
    """Why a metric that needs both classes is undefined, or ``None`` when it is defined."""
    if positives and negatives:
        return None
    if positives:
        return f"every row is a {noun}"
    return f"there are no {noun}s" if negatives else NO_ROWS


def undefined(metric: str, reason: str | None, if_undefined: float | None) -> float:
    """Return the caller's stand-in, or raise if there is none."""
    if if_undefined is None:
        raise UndefinedMetricError(f"{metric} is undefined: {reason}")
    return float(if_undefined)
