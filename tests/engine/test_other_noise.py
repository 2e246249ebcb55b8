"""Training runs, and clusters that are crossed with the groups."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulations import other_noise
from workloads import sigmoid

import ctrmetrics as cm
from ctrmetrics.cli import main

Y, USERS, ADS = [1, 0, 1, 0, 1, 0, 0, 1], list("aaabbccd"), list("xyyxzyzz")
OLD, NEW = [0.6, 0.5, 0.3, 0.4, 0.2, 0.3, 0.1, 0.7], [0.8, 0.3, 0.5, 0.6, 0.4, 0.2, 0.1, 0.7]
RUNS = {"a": ["a0", "a1"], "b": ["b0", "b1", "b2"]}


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(0), 1200
    z, day = rng.normal(-1, 1, rows), rng.integers(12, size=rows)
    errors = {"a0": 0.9, "a1": 1.2, "b0": 0.2, "b1": 0.6, "b2": 0.4}
    models = {
        name: sigmoid(z + rng.normal(0, error, rows) + rng.normal(0, error, 12)[day])
        for name, error in errors.items()
    }
    others = {"user": rng.integers(25, size=rows), "day": day, "site": rng.integers(2, size=rows)}
    return pd.DataFrame({"y": rng.random(rows) < sigmoid(z), **models, **others})


def test_the_worked_example_of_two_ways(backend):
    found = cm.compare(Y, NEW, OLD, groups=USERS, clusters=ADS).auc
    assert found.stderr**2 == pytest.approx(0.06423611)
    assert found.p_value == pytest.approx(2 * stats.t.sf(7 / 32 / found.stderr, 5 / 3))


@pytest.mark.parametrize("metric", ["auc", "log_loss"])
@pytest.mark.parametrize("has_groups", [False, True])
def test_the_variance_is_that_of_both_ways_less_that_of_their_pairs(
    backend, log, metric, has_groups
):
    def variance(rows, **ids):
        return cm.compare(rows["y"], rows["b0"], rows["a0"], **ids)[metric].stderr ** 2

    options = {"label": "y", "scores": ["a0", "b0"], "group": "user" if has_groups else None}
    report = cm.evaluate_table(log, **options, cluster="day", by="site")
    for part, rows in ((report, log), (report.slices["site"][1], log[log["site"] == 1])):
        users = rows["user"] if has_groups else rows.index
        by_user, by_day, by_pair = (
            variance(rows, groups=each) for each in (users, rows["day"], users * 99 + rows["day"])
        )
        expected = max(by_user + by_day - by_pair, by_user, by_day)
        assert part.comparisons["b0"][metric].stderr ** 2 == pytest.approx(expected)
    assert "day, and exclude the variance between training runs" in report.to_text(width=300)


@pytest.mark.parametrize("metric", ["gauc", "gxauc", "ndcg@3", "mrr"])
def test_clusters_of_whole_groups_give_a_mean_over_groups_their_jackknife(backend, metric):
    rng, users = np.random.default_rng(0), np.arange(240).repeat(6)
    clicks, days = np.tile([1, 0, 0, 1, 0, 0], 240), users % 8
    old = rng.normal(size=len(users))
    new = old + clicks * rng.normal(0, 1, 8)[days]

    def compared(rows, **options):
        columns = clicks[rows], new[rows], old[rows]
        return cm.compare(*columns, groups=users[rows], metrics=metric, **options)[metric]

    without_day = [compared(days != day).delta for day in range(8)]
    clustered = compared(slice(None), clusters=days)
    assert clustered.stderr**2 == pytest.approx(7 * np.var(without_day), rel=1e-5)


def test_ads_that_cut_across_lists_do_not_give_equal_models_a_verdict():
    with_clusters, without = other_noise.clustered_lists_differ("20 rows, 30 ads", 20)
    assert max(with_clusters) <= 0.1
    assert without[0] >= 0.25
    assert other_noise.clustered_lists_differ("20 rows, 30 ads", 3, gap=0.8)[0][:2] == [1, 1]


def test_the_interval_of_one_model_accounts_for_clusters():
    rng, rows = np.random.default_rng(0), 20_000
    ads, logits = rng.integers(10, size=rows), rng.normal(-1, 1, rows)
    clicks, scores = rng.random(rows) < sigmoid(logits), logits + rng.normal(0, 1, 10)[ads]
    options = {"groups": np.arange(rows) // 20, "metrics": "mrr"}
    clustered, plain = (
        cm.evaluate(clicks, scores, clusters=ids, **options)["model"] for ids in (ads, None)
    )
    assert clustered["mrr_interval"].stderr > 1.5 * plain["mrr_interval"].stderr


def test_a_slice_that_is_one_cluster_borrows_the_variance_between_clusters(log):
    options = {"label": "y", "scores": ["a0", "b0"], "group": "user", "by": "day"}
    crossed, plain = (
        cm.evaluate_table(log, **options, cluster=cluster).slices["day"][3].comparisons["b0"]
        for cluster in ("day", None)
    )
    assert crossed.log_loss.stderr == plain.log_loss.stderr
    assert crossed.log_loss.low < plain.log_loss.low


def test_one_cluster_gives_no_interval_and_says_why(log):
    found = cm.auc_interval(log["y"], log["a0"], clusters=np.zeros(len(log)))
    assert found.low is None
    assert "one cluster" in found.notes[0]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("metric", ["log_loss", "gauc", "ndcg@5"])
def test_a_recipes_variance_adds_that_of_its_runs_to_the_test_sets(log, metric, streaming):
    def values(rows):
        report = cm.evaluate_table(
            rows,
            label="y",
            scores=[*RUNS["a"], *RUNS["b"]],
            group="user",
            metrics=metric,
            intervals=False,
        )
        return [np.array([report[run][metric] for run in RUNS[name]]) for name in "ab"]

    a, b = values(log)
    gaps = [
        np.subtract(*map(np.mean, values(log[log["user"] != user])[::-1])) for user in range(25)
    ]
    parts = (
        a.var(ddof=1) / 2,
        b.var(ddof=1) / 3,
        24 / 25 * ((np.array(gaps) - (b.mean() - a.mean())) ** 2).sum(),
    )
    report = cm.evaluate_table(
        log, label="y", runs=RUNS, group="user", metrics=metric, streaming=streaming
    )
    found = report.comparisons["b"][metric]
    assert (list(report), report.baseline) == (["a", "b"], "a")
    assert (found.model, report["b"][f"{metric}_spread"]) == pytest.approx(
        (b.mean(), b.std(ddof=1))
    )
    assert found.stderr**2 == pytest.approx(sum(parts))
    df = sum(parts) ** 2 / sum(part**2 / df for part, df in zip(parts, (1, 2, 23.5), strict=True))
    assert found.high - found.delta >= 0.99 * stats.t.ppf(0.975, df) * found.stderr


@pytest.mark.parametrize("streaming", [False, True])
def test_the_auc_of_three_runs_has_delongs_variance_of_their_mean(backend, log, streaming):
    clicks, others = (log.loc[log["y"] == label, RUNS["b"]].to_numpy() for label in (True, False))
    wins = clicks[:, None] > others
    placements = wins.mean(axis=(1, 2)), wins.mean(axis=(0, 2))
    variance = sum(means.var(ddof=1) / len(means) for means in (*placements, wins.mean((0, 1))))
    report = cm.evaluate_table(log, label="y", runs={"b": RUNS["b"]}, streaming=streaming)
    assert report["b"].auc_interval.stderr ** 2 == pytest.approx(variance)


def test_the_order_of_the_runs_changes_no_standard_error_of_ranked_lists(backend, log):
    options = {"label": "y", "group": "user", "cluster": "day", "metrics": ["gauc", "ndcg@5"]}
    first, second = (
        cm.evaluate_table(log, runs={"b": runs}, **options)["b"]
        for runs in (RUNS["b"], RUNS["b"][::-1])
    )
    for key in ("gauc_interval", "ndcg@5_interval"):
        assert first[key].stderr == pytest.approx(second[key].stderr, rel=1e-5)


def test_runs_that_are_all_alike_are_their_one_model(backend, log):
    models = {"old": log["a0"], "first": log["b0"], "second": log["b0"]}
    options = {"groups": log["user"], "require": "new.auc:better"}
    recipe = cm.evaluate(log["y"], models, runs={"new": ["first", "second"]}, **options)
    alone = cm.evaluate(log["y"], {"old": log["a0"], "new": log["b0"]}, **options)
    for ours, theirs in zip(recipe.to_records(), alone.to_records(), strict=True):
        numbers = {key: value for key, value in theirs.items() if isinstance(value, float)}
        assert {key: ours[key] for key in numbers} == pytest.approx(numbers, rel=1e-6)
    text = recipe.to_text(width=300, details=True)
    assert "and include the variance between training runs." in text
    assert "SD of training runs" in text


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ({"a": ["a0"]}, "two runs or more"),
        ({"a": ["a0", "a0"]}, "each named only once"),
        ({"a": ["a0", "a1"], "b": ["a1", "b0"]}, "each named only once"),
        ({"a0": ["a0", "a1"]}, "in both runs and scores"),
        ({"a": ["a0", "c"]}, "names 'c', but the models are"),
    ],
)
def test_refusals(log, runs, message):
    with pytest.raises(ValueError, match=message):
        cm.evaluate(log["y"], log[["a0", "a1", "b0"]], runs=runs)


def test_the_command_takes_a_file_for_each_run(log, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log[["y", "day"]].to_csv("labels.csv", index=False)
    words = "eval labels.csv --label y --cluster day --runs a=a0,a1 --runs b=b0,b1,b2 --baseline b"
    for run in (*RUNS["a"], *RUNS["b"]):
        np.save(run, log[run].to_numpy())
        words += f" --model {run}={run}.npy"
    assert main([*words.split(), "--format", "json"]) == 0
    expected = cm.evaluate_table(log, label="y", runs=RUNS, cluster="day", baseline="b").to_dict()
    assert json.loads(capsys.readouterr().out)["comparisons"] == expected["comparisons"]
