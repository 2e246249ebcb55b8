"""Fast, exact metrics for click-through-rate models."""

from importlib import import_module
from typing import TYPE_CHECKING

from .calibration import calibration_curve, calibration_error
from .curves import pr_curve, roc_curve
from .errors import InputError, UndefinedMetricError, UnstableMetricWarning
from .grouped import auc_by_group, gauc
from .kernels import backend, get_num_threads, set_num_threads, use_backend
from .probability import (
    brier_score,
    calibration_ratio,
    correct_downsampling,
    log_loss,
    normalized_entropy,
)
from .ranking import auc, average_precision, rela_impr
from .results import (
    CalibrationCurve,
    Comparison,
    Difference,
    GroupAUC,
    Interval,
    Metrics,
    PrCurve,
    RocCurve,
)
from .streaming import StreamingAUC, StreamingMetrics, approx_auc
from .uncertainty import auc_interval, compare

# A report's renderers take as long to import as the rest of the package, so they wait until wanted.
_DEFERRED = {"Report": ".report", "evaluate": ".evaluation"}

if TYPE_CHECKING:
    from .evaluation import evaluate
    from .report import Report
else:

    def __getattr__(name):
        if name not in _DEFERRED:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_DEFERRED[name], __name__), name)

    def __dir__():
        return sorted({*globals(), *_DEFERRED})


__all__ = [
    "CalibrationCurve",
    "Comparison",
    "Difference",
    "GroupAUC",
    "InputError",
    "Interval",
    "Metrics",
    "PrCurve",
    "Report",
    "RocCurve",
    "StreamingAUC",
    "StreamingMetrics",
    "UndefinedMetricError",
    "UnstableMetricWarning",
    "approx_auc",
    "auc",
    "auc_by_group",
    "auc_interval",
    "average_precision",
    "backend",
    "brier_score",
    "calibration_curve",
    "calibration_error",
    "calibration_ratio",
    "compare",
    "correct_downsampling",
    "evaluate",
    "gauc",
    "get_num_threads",
    "log_loss",
    "normalized_entropy",
    "pr_curve",
    "rela_impr",
    "roc_curve",
    "set_num_threads",
    "use_backend",
]
