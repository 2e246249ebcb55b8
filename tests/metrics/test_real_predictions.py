"""Answers on real data, published or computed with scikit-learn."""

import pandas as pd
import pytest
from definitions import sorted_walk_auc

import ctrmetrics as cm

pytestmark = pytest.mark.usefixtures("backend")


def closely(expected):
    return pytest.approx(expected, rel=1e-12, abs=0)


def read(path, **options):
    """pyarrow's parser rounds correctly, which that of pandas has not always done."""
    return pd.read_csv(path, engine="pyarrow", **options)


def test_ipinyou(real_data):
    log = read(real_data / "ipinyou_predictions.txt", sep=" ", names=["click", "price", "score"])
    assert cm.auc(log.click, log.score) == closely(0.6044485614834636)
    assert cm.average_precision(log.click, log.score) == closely(0.005602665750360631)
    assert cm.log_loss(log.click, log.score) == closely(0.022474477353210138)
    assert cm.normalized_entropy(log.click, log.score) == closely(0.9901790952361209)
    assert cm.calibration_ratio(log.click, log.score) == closely(1.1564260557847414)


def test_movielens(real_data):
    ratings = read(real_data / "movielens_predictions.csv")
    rows = ratings.label, ratings.score, ratings.user_id
    assert cm.auc(ratings.label, ratings.score) == closely(0.7475217545878712)
    assert cm.gauc(*rows) == closely(0.6928288596885036)
    assert cm.gauc(*rows, weighting="clicks") == closely(0.6906813603074323)
    assert cm.gauc(*rows, weighting="uniform") == closely(0.6673423748917295)
    users = cm.auc_by_group(*rows)
    judged = pd.notna(users.auc)
    assert (len(judged), judged.sum(), users.rows[judged].sum()) == (610, 532, 18_752)


def test_asah_as_published_with_proc(real_data):
    patients = read(real_data / "asah.csv")
    poor = patients.outcome == "Poor"
    assert cm.auc(poor, patients.wfns) == closely(0.823678861788618)
    assert cm.auc(poor, patients.ndka) == closely(0.611957994579946)
    assert cm.auc(poor, patients.wfns, max_fpr=0.1) == closely(0.649693339038653)


def test_rela_impr_as_printed_in_the_deep_interest_network_paper(real_data):
    table = read(real_data / "relaimpr_din.csv")
    assert cm.rela_impr(table.auc, table.base_auc).round(2).tolist() == list(table.relaimpr_percent)


def test_avazu_model_with_fifteen_predictions(real_data):
    log = read(real_data / "avazu_head.csv")
    slopes = [-0.397353136311, 0.047286685836, -0.005638852433, 0.006521886745]
    log["logit"] = (log[["device_type", "C1", "C15", "C16"]] * slopes).sum(axis=1) - 47.292560234
    assert cm.auc(log.click, log.logit) == closely(0.5526993556197694)
    assert cm.log_loss(log.click, log.logit, logits=True) == closely(0.4474520467086324)
    walks = [
        sorted_walk_auc(ordered.click.tolist(), ordered.logit.tolist())
        for ordered in (log.sort_values("click"), log.sort_values("click", ascending=False))
    ]
    assert walks == pytest.approx([0.18, 0.93], abs=0.005)
