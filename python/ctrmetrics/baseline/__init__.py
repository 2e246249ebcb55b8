"""Logistic regression by Newton-Raphson: the usual base model for RelaImpr."""

from .estimator import ConvergenceWarning, LogisticRegression, NotFittedError

__all__ = ["ConvergenceWarning", "LogisticRegression", "NotFittedError"]
