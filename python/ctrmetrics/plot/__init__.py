"""Plots of a report's curves. They need the ``plot`` extra.

Each function takes a `Report`, one curve, or a mapping of model name to curve. It draws on ``ax``,
or else on a new figure, and returns the axes.
"""

from ctrmetrics._extras import needs_extra

with needs_extra("plot", "ctrmetrics.plot"):
    from ctrmetrics.plot.curves import calibration, pr, roc
    from ctrmetrics.plot.distribution import scores

__all__ = ["calibration", "pr", "roc", "scores"]
