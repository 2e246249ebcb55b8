"""Parts of the variances and of the tests that are easy to lose without any value changing."""

import numpy as np
import pytest
from scipy import special, stats
from workloads import sigmoid

from ctrmetrics import evaluate, evaluate_table


def test_the_variance_lower_bound_includes_the_variance_between_runs(backend):
    y, old, is_changed = np.arange(1000) >= 990, np.full(1000, 0.01), np.arange(1000) < 50
    runs = np.array([np.where(is_changed, changed, old) for changed in (0.002, 0.03)])
    scores = {"old": old, "low": runs[0], "high": runs[1]}
    report = evaluate(y, scores, runs={"new": ["low", "high"]}, metrics="log_loss")

    losses = -np.log(np.where(y, runs, 1 - runs)).mean(axis=1)
    effects = special.logit(runs).mean(axis=0) - special.logit(old)
    # On the changed rows, the expected losses of both models are equal at this click rate.
    p = old.copy()
    p[is_changed] = np.log((1 - old) / (1 - runs)).mean(axis=0)[is_changed] / effects[is_changed]
    p = p.clip(*np.sort([old, runs.mean(axis=0)], axis=0))
    of_rows = max(1, y.sum() / p.sum()) * (p * (1 - p) * effects**2).sum() / len(y) ** 2
    stderr = np.sqrt(of_rows + losses.var(ddof=1) / 2)
    detectable = (stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) * stderr
    assert report.comparisons["new"].log_loss.detectable == pytest.approx(detectable)


@pytest.mark.parametrize("code", ["off_calibration", "far_below"])
def test_flags_are_adjusted_for_the_number_of_models(code):
    rng, site = np.random.default_rng(0), np.arange(60_000) % 150
    truth = rng.normal(-1, 1, len(site))
    y = rng.random(len(site)) < sigmoid(truth)
    # A third of the slices are damaged, by amounts that range from trivial to clear.
    damage = np.where(site < 50, site / 50, 0)
    if code == "off_calibration":
        p = sigmoid(truth + damage)
    else:
        p = sigmoid(truth * (1 - damage) + rng.normal(0, damage))

    def flagged(copies):
        scores = {f"copy {number}": p for number in range(1 + copies)}
        slices = evaluate(y, scores, by=site, metrics=["auc", "pcoc"]).slices["slice"]
        concerns = {value: part.concerns.get("copy 1", ()) for value, part in slices.items()}
        return {value for value, notes in concerns.items() if code in [n.code for n in notes]}

    assert set() < flagged(20) < flagged(1)


@pytest.mark.parametrize("group", [None, "user"])
def test_clusters_that_span_batches_have_their_variance_in_memory(monkeypatch, group):
    monkeypatch.setattr("ctrmetrics._engine.rows.packing.BATCH_ROWS", 1500)
    monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", 1000)
    rng, rows = np.random.default_rng(1), 9000
    # Later batches bring new clusters, and no batch has all of them.
    ad, truth = (
        np.sort(rng.integers(40, size=rows)) + rng.integers(3, size=rows),
        rng.normal(-1, 1, rows),
    )
    log = {
        "y": rng.random(rows) < sigmoid(truth),
        "old": sigmoid(truth + rng.normal(0, 0.4, 43)[ad]),
        "new": sigmoid(truth + rng.normal(0, 0.4, 43)[ad]),
        "user": rng.integers(900, size=rows),
        "ad": ad,
        "site": rng.integers(2, size=rows),
    }

    def stderrs(**options):
        report = evaluate_table(
            log, label="y", scores=["old", "new"], group=group, by="site", **options
        )
        parts = report, *report.slices["site"].values()
        return np.array([part.comparisons["new"].log_loss.stderr for part in parts])

    in_memory = stderrs(cluster="ad")
    assert stderrs(cluster="ad", streaming=True) == pytest.approx(in_memory, rel=1e-9)
    assert (in_memory > 1.2 * stderrs()).all()
