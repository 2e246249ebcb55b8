"""`StreamingMetrics` against the functions that see all rows at once."""

import math

import numpy as np
import pytest
import workloads
from streams import filled, in_pieces

import ctrmetrics
from ctrmetrics import InputError, StreamingAUC, StreamingMetrics

pytestmark = pytest.mark.usefixtures("backend")

SUMS = "log_loss", "normalized_entropy", "brier_score", "calibration_ratio"


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("logits", [False, True])
def test_it_agrees_with_the_functions(logits, weighted):
    labels, scores = workloads.make("logits" if logits else "ctr", 30_000)
    weights = workloads.weights(len(labels)) if weighted else None
    columns = (labels, scores, weights)[: 2 + weighted]
    found = in_pieces(0, *columns, make=lambda: StreamingMetrics(logits=logits)).compute()
    for name in SUMS:
        expected = getattr(ctrmetrics, name)(labels, scores, sample_weight=weights, logits=logits)
        assert getattr(found, name) == pytest.approx(expected, rel=1e-12)
    low, high = found.auc_bounds
    assert low <= ctrmetrics.auc(labels, scores, sample_weight=weights) <= high
    assert found.auc == pytest.approx((low + high) / 2)
    assert found.ctr == pytest.approx(np.average(labels, weights=weights), rel=1e-12)
    assert found.notes == ()


def test_a_window_with_no_clicks():
    found = filled([0, 0], [0.5, 0.75], make=StreamingMetrics).compute()
    assert (found.rows, found.positives, found.ctr) == (2, 0, 0)
    assert found.log_loss == pytest.approx(1.5 * math.log(2))
    assert found.auc is found.auc_bounds is found.calibration_ratio is None
    assert found.notes == (
        "AUC, normalized entropy and the calibration ratio are undefined: there are no clicks",
    )


def test_an_empty_window():
    found = StreamingMetrics().compute().to_dict()
    assert {name: value for name, value in found.items() if value is not None} == {
        "rows": 0,
        "positives": 0,
        "weight": 0,
        "notes": ["every metric is undefined: there are no rows"],
        "note_codes": ["undefined"],
    }


def test_an_infinite_loss_survives_saving():
    window = StreamingMetrics(logits=True)
    window.update([0, 1], [np.inf, 0])
    restored = StreamingMetrics.from_bytes(window.to_bytes())
    assert restored.logits
    assert restored.compute().log_loss == math.inf


def test_many_small_batches_are_all_counted():
    window = StreamingMetrics()
    for _ in range(700):
        window.update(np.array([True]), np.array([0.9]))
    assert window.compute().calibration_ratio == pytest.approx(0.9, rel=1e-13)


def test_ranking_goes_on_after_scores_leave_the_unit_range():
    first, later = workloads.make("ctr", 20_000), ([0, 1], [0.5, 1.5])
    window = filled(*first, make=StreamingMetrics)
    with pytest.raises(InputError, match=r"y_prob\[1\] is 1.5, outside \[0, 1\]"):
        window.update(*later)
    ranking = window.to_auc()
    ranking.update(*later)
    assert ranking.to_bytes() == filled(*first).merge(filled(*later)).to_bytes()
    assert window.rows == 20_000


def test_each_class_reads_only_its_own_bytes():
    with pytest.raises(ValueError, match="are for StreamingAUC"):
        StreamingMetrics.from_bytes(StreamingAUC().to_bytes())
    with pytest.raises(ValueError, match="are for StreamingMetrics"):
        StreamingAUC.from_bytes(StreamingMetrics().to_bytes())
