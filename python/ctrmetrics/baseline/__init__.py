"""Logistic regression by Newton-Raphson: the usual base model for RelaImpr."""

from ctrmetrics.baseline.estimator import ConvergenceWarning, LogisticRegression, NotFittedError

__all__ = ["ConvergenceWarning", "LogisticRegression", "NotFittedError"]
