"""How much of a metric, or of a difference between two models, is noise."""

from .comparison import compare
from .intervals import auc_interval

__all__ = ["auc_interval", "compare"]
