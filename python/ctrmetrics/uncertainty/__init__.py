"""How much of a metric, or of a difference between two models, is noise."""

from ctrmetrics.uncertainty.comparison import compare
from ctrmetrics.uncertainty.intervals import auc_interval

__all__ = ["auc_interval", "compare"]
