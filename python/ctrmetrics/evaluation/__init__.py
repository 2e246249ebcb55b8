"""Every metric of several models in one call, overall and slice by slice."""

from ctrmetrics.evaluation.reporting import evaluate

__all__ = ["evaluate"]
