"""One model's `Metrics` and `Curves`, all from its one ordering of the rows."""

from typing import Any

import numpy as np

from ctrmetrics._metrics.calibration import BINS, curve_from_edges, mean_gap
from ctrmetrics._metrics.curves import pr_from_steps, resolution_for, roc_from_steps
from ctrmetrics._metrics.grouped import NO_MIXED_GROUP
from ctrmetrics._metrics.undefined import NO_ROWS, missing_class
from ctrmetrics.results import CalibrationCurve, Curves, Metrics
from ctrmetrics.uncertainty.intervals import interval_of_auc, interval_of_ratio
from ctrmetrics.uncertainty.model import Model, Scale, only_ranked
from ctrmetrics.uncertainty.sample import Sample

# Smooth at the size of a plot, and a few kilobytes.
CURVE_POINTS = 400

NEEDS_BOTH_CLASSES = "metrics that need both classes are undefined"


def prepare(sample: Sample, name: str, scale: Scale | None, *, curves: bool) -> Model:
    """A model whose ordering gives all that `measure` needs."""
    wanted = {
        "precision": True,
        "bins": BINS if scale else None,
        "resolution": resolution_for(CURVE_POINTS) if curves else None,
    }
    return Model(sample, name, scale, wanted)


def measure(model: Model, level: float) -> tuple[Metrics, Curves]:
    """The ROC and precision-recall curves are there only if `prepare` was asked for them."""
    positives, negatives = model.sample.totals
    rows = positives + negatives
    if not rows:
        return Metrics(rows, positives, notes=(NO_ROWS,)), Curves(None, None, None)

    found: dict[str, Any] = {"ctr": positives / rows}
    notes = []
    ranking, roc, pr, calibration = model.ranking, None, None, None
    if reason := missing_class(positives, negatives):
        notes.append(f"{NEEDS_BOTH_CLASSES}: {reason}")
    else:
        found.update(auc=ranking.auc, auc_interval=interval_of_auc(model, level))
        roc = roc_from_steps(ranking.steps, CURVE_POINTS) if ranking.steps else None
    if positives:
        found["average_precision"] = min(ranking.average_precision, 1.0)
        pr = pr_from_steps(ranking.steps, CURVE_POINTS) if ranking.steps else None
    if model.sample.offsets is not None:
        found.update(_of_groups(model))
        if not reason and "gauc" not in found:
            notes.append(f"GAUC is undefined: {NO_MIXED_GROUP}")
    if model.scale:
        fields, calibration = _of_probabilities(model, model.scale, level)
        found.update(fields)
    else:
        notes.append(only_ranked("the scores"))
    # Both intervals may give one reason.
    for field in ("auc_interval", "calibration_ratio_interval"):
        notes += found[field].notes if field in found else ()
    metrics = Metrics(rows, positives, **found, notes=tuple(dict.fromkeys(notes)))
    return metrics, Curves(roc, pr, calibration)


def _of_groups(model: Model) -> dict[str, Any]:
    groups = model.sample.by_group
    found = {"effective_groups": model.sample.clusters.rows.effective}
    if groups is None:
        return {**found, "gauc_groups": 0, "gauc_coverage": 0.0}
    return {
        **found,
        "gauc": groups.gauc[model.name],
        "gauc_groups": groups.clusters.rows.clusters,
        "gauc_coverage": groups.coverage,
    }


def _of_probabilities(
    model: Model, scale: Scale, level: float
) -> tuple[dict[str, Any], CalibrationCurve]:
    sums, predictions, edges = model.sums, model.predictions(), model.ranking.edges
    assert edges is not None
    if scale.keep_rate != 1:  # the correction keeps their order, but may round two edges to one
        edges = np.unique(scale.corrected(edges))
    curve = curve_from_edges(predictions, edges, scale.logits)
    found: dict[str, Any] = {
        "log_loss": sums.log_loss(),
        "normalized_entropy": sums.normalized_entropy(),
        "brier_score": sums.brier_score(),
        "calibration_error": mean_gap(curve),
    }
    if (ratio := sums.calibration_ratio()) is not None:
        interval = interval_of_ratio(ratio, predictions, scale.logits, model.sample.clusters, level)
        found.update(calibration_ratio=ratio, calibration_ratio_interval=interval)
    return found, curve
