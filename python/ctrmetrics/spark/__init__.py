"""Metrics of a Spark DataFrame, for more rows than one machine holds.

Spark schedules and shuffles, and the kernels work inside ``mapInArrow``. Only the DataFrame API is
used, so everything runs over Spark Connect too.
"""

from ctrmetrics._extras import needs_extra

with needs_extra("spark", "ctrmetrics.spark"):
    from ctrmetrics.spark.evaluate import evaluate
    from ctrmetrics.spark.exact import auc, gauc
    from ctrmetrics.spark.streamed import metrics

__all__ = ["auc", "evaluate", "gauc", "metrics"]
