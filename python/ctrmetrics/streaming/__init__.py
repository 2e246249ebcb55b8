"""Metrics of more rows than fit in memory: filled batch by batch, merged and saved."""

from .approximate import approx_auc
from .auc import StreamingAUC
from .metrics import StreamingMetrics

__all__ = ["StreamingAUC", "StreamingMetrics", "approx_auc"]
