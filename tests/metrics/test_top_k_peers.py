"""The manual's table of how to get the number that each other tool prints."""

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

import ctrmetrics as cm

QUERIES, ROWS, K = 200, 12, 4


@pytest.fixture
def log():
    """Matrices without ties, in which some queries have no click."""
    rng = np.random.default_rng(0)
    scores = rng.permutation(QUERIES * ROWS).reshape(QUERIES, ROWS) / (QUERIES * ROWS)
    labels = rng.random(scores.shape) < scores * rng.random((QUERIES, 1))
    assert not labels.any(axis=1).all()
    return labels.astype(int), scores


def test_scikit_learn(log):
    labels, scores = log
    for each in (scores, scores.round(1)):
        found = cm.ndcg(labels, each, k=K, if_no_click=0)
        assert found == pytest.approx(ndcg_score(labels, each, k=K))


def ndcg_and_map(log, **options):
    return [each(*log, k=K, **options) for each in (cm.ndcg, cm.mean_average_precision)]


def test_lightgbm(log):
    lightgbm = pytest.importorskip("lightgbm")
    labels, scores = (each.ravel() for each in log)
    rows = lightgbm.Dataset(scores[:, None], labels, group=[ROWS] * QUERIES, init_score=scores)
    options = {"objective": "lambdarank", "metric": ["ndcg", "map"], "eval_at": K, "verbose": -1}
    printed = [each[2] for each in lightgbm.Booster(options, rows).eval_train()]
    assert ndcg_and_map(log, if_no_click=1) == pytest.approx(printed)


@pytest.mark.parametrize(("suffix", "if_no_click"), [("", 1), ("-", 0)])
def test_xgboost(log, suffix, if_no_click):
    xgboost = pytest.importorskip("xgboost")
    labels, scores = (each.ravel() for each in log)
    rows = xgboost.DMatrix(scores[:, None], labels, group=[ROWS] * QUERIES, base_margin=scores)
    metrics = [f"{name}@{K}{suffix}" for name in ("ndcg", "map")]
    booster = xgboost.train({"objective": "rank:ndcg", "eval_metric": metrics}, rows, 0)
    printed = [float(each.split(":")[1]) for each in booster.eval(rows).split()[1:]]
    assert ndcg_and_map(log, if_no_click=if_no_click) == pytest.approx(printed)


def test_catboost(log):
    utils = pytest.importorskip("catboost.utils")
    labels, scores = (each.ravel() for each in log)

    def printed(name):
        queries = np.arange(QUERIES).repeat(ROWS)
        return utils.eval_metric(labels, scores, f"{name}:top={K}", group_id=queries)[0]

    for name, function, if_no_click in [
        ("NDCG", cm.ndcg, 1),
        ("RecallAt", cm.recall_at_k, 1),
        ("MRR", cm.mrr, 0),
        ("PrecisionAt", cm.precision_at_k, 0),
        ("MAP", cm.mean_average_precision, 0),
    ]:
        assert function(*log, k=K, if_no_click=if_no_click) == pytest.approx(printed(name)), name


def test_trec_eval(log):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    judged, run = (
        {str(query): dict(zip("abcdefghijkl", row, strict=True)) for query, row in enumerate(each)}
        for each in (matrix.tolist() for matrix in log)
    )
    options = {"k": K, "if_no_click": 0}
    found = {
        f"ndcg_cut_{K}": cm.ndcg(*log, **options),
        "recip_rank": cm.mrr(*log, if_no_click=0),
        f"P_{K}": cm.precision_at_k(*log, **options),
        f"recall_{K}": cm.recall_at_k(*log, **options),
        f"success_{K}": cm.hit_rate(*log, **options),
        f"map_cut_{K}": cm.mean_average_precision(*log, **options, divisor="clicks"),
    }
    printed = pytrec_eval.RelevanceEvaluator(judged, set(found)).evaluate(run).values()
    assert found == pytest.approx({key: np.mean([each[key] for each in printed]) for key in found})
