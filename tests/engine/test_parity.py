"""One table gives one report: from memory, streamed through a temporary file, and on Spark."""

from functools import cache, partial

import numpy as np
import pyarrow as pa
import pytest
from workloads import sigmoid

from ctrmetrics import InputError, evaluate_table

# More clicks than pivots, overall and in each slice, so that no rank is exact by luck.
SKETCHED_ROWS = 300_000
OPTIONS = {"label": "y", "scores": ["old", "new"], "group": "user", "by": "site"}
SUMS = ("rows", "weight", "positives", "ctr", "gauc", "gauc_groups", "gauc_coverage")
SUMS += ("effective_groups", "log_loss", "normalized_entropy", "brier_score", "calibration_ratio")
SKETCHED = ("auc", "average_precision", "calibration_error")


@pytest.fixture(params=["streamed", pytest.param("spark", marks=pytest.mark.slow)])
def elsewhere(request, monkeypatch):
    """`evaluate_table`, for rows that are not in one batch. Its limits are cut down to size."""
    if request.param == "streamed":
        monkeypatch.setattr("ctrmetrics._engine.rows.packing.BATCH_ROWS", 50_000)
        monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", 30_000)
        monkeypatch.setattr("ctrmetrics._engine.sources.streamed.ROWS_PER_DRAW", 500)
        return partial(evaluate_table, streaming=True)
    from ctrmetrics import spark

    session = request.getfixturevalue("session")
    monkeypatch.setattr("ctrmetrics.spark.plan.ROWS_PER_SHARD", 110_000)
    return lambda table, **options: spark.evaluate(session.createDataFrame(table), **options)


def log(rows=SKETCHED_ROWS, *, gap=0.1):
    """Columns of a log whose users differ, with two models that are ``gap`` apart."""
    rng = np.random.default_rng(rows)
    user = (rng.random(rows) ** 2 * rows / 20).astype(int)
    truth = rng.normal(-0.5, 1, rows) + rng.normal(0, 0.5, rows)[user]
    new = truth + rng.normal(0, 0.5, rows)
    return {
        "y": rng.random(rows) < sigmoid(truth),
        "old": sigmoid(new + rng.normal(0, gap, rows)),
        "new": sigmoid(new),
        "user": user,
        "site": rng.integers(3, size=rows),
    }


def default_score():
    columns = log()
    is_cold = np.random.default_rng(1).random(SKETCHED_ROWS) < 0.3
    return columns | {name: np.where(is_cold, 0.4, columns[name]) for name in ("old", "new")}, {}


def near_identical():
    return log(gap=0.003), {"group": None, "metrics": ["auc", "log_loss", "brier_score"]}


def weights():
    rng = np.random.default_rng(2)
    heavy = (1 + rng.pareto(2.5, SKETCHED_ROWS)) * (rng.random(SKETCHED_ROWS) > 0.1)
    return log() | {"w": heavy}, {"weight": "w", "weighting": "clicks"}


def counts():
    copies = np.random.default_rng(3).integers(4, size=SKETCHED_ROWS)
    return log() | {"n": copies}, {"count": "n", "group": None}


def one_user_with_most_rows():
    columns = log()
    is_heavy = np.random.default_rng(4).random(SKETCHED_ROWS) < 0.8
    return columns | {"user": np.where(is_heavy, -7, columns["user"])}, {}


def three_heavy_users():
    columns = log()
    heavy = np.random.default_rng(4).choice(4, SKETCHED_ROWS, p=[0.2, 0.3, 0.25, 0.25])
    return columns | {"user": np.where(heavy, -heavy, columns["user"])}, {}


def impressions_where_and_text():
    columns, rng = log(6000), np.random.default_rng(5)
    shown, is_judged = rng.integers(5, size=6000), rng.random(6000) < 0.7
    columns |= {
        "y": pa.array(rng.binomial(shown, columns["new"]), mask=~is_judged),
        "user": [f"a long name for user {user}" for user in columns["user"]],
        "site": [["shop", "news", None][site] for site in columns["site"]],
        "hour": np.arange(6000) // 3000,
        "shown": shown,
        "judged": is_judged,
    }
    return columns, {"impressions": "shown", "where": "judged", "by": ["site", ("site", "hour")]}


def three_kinds_of_scores():
    columns = log(6000)
    odds = columns["old"] / (1 - columns["old"])
    columns |= {"logit": np.log(odds).astype(np.float32), "rank": np.round(odds * 10).astype(int)}
    options = {"logits": {"logit": True}, "keep_rate": {"logit": 0.8}, "baseline": "new"}
    return columns, {"scores": ["logit", "new", "rank"], "weighting": "uniform", **options}


TOP_K = {"metrics": ["auc", "ndcg@3", "mrr"], "require": ["ndcg@3:not-worse", "slices:mrr>=0.9"]}


def queries_alone():
    return log(6000), TOP_K | {"group": None, "query": "user"}


def queries_of_heavy_users():
    columns = three_heavy_users()[0]
    query = np.random.default_rng(6).integers(np.where(columns["user"] < 0, 9000, 2))
    columns |= {"query": pa.array(query).cast(pa.string()), "w": 0.5 + query % 3}
    return columns, TOP_K | {"query": "query", "weight": "w"}


def a_list_in_each_row():
    columns = log(6000)
    lists = {name: list(columns[name].reshape(-1, 6)) for name in ("y", "old", "new")}
    return {name: values[::6] for name, values in columns.items()} | lists, TOP_K


def recipes_clusters_and_time():
    columns, rng = log(20_000), np.random.default_rng(7)
    columns |= {f"run {seed}": columns["new"] ** rng.uniform(0.9, 1.1, 20_000) for seed in range(2)}
    columns |= {"ad": rng.integers(50, size=20_000), "at": 1_700_000_000 + 20 * np.arange(20_000)}
    options = {"scores": ["old", "new"], "runs": {"recipe": ["run 0", "run 1"]}, "cluster": "ad"}
    return columns, options | {"time": "at"}


CASES = [
    recipes_clusters_and_time,
    queries_alone,
    queries_of_heavy_users,
    a_list_in_each_row,
    default_score,
    near_identical,
    weights,
    counts,
    one_user_with_most_rows,
    three_heavy_users,
    impressions_where_and_text,
    three_kinds_of_scores,
]


@cache
def in_memory(case):
    columns, options = case()
    require = ["auc>=0.6", "auc:not-worse", "log_loss:better", "slices:auc>=0.9", "rows>=100000"]
    table, options = pa.table(columns), OPTIONS | {"require": require} | options
    return table, options, evaluate_table(table, **options)


def near(expected, **tolerance):
    return None if expected is None else pytest.approx(expected, **tolerance)


def assert_same_values(found, exact, sketched):
    for key in (*SUMS, *SKETCHED):
        tolerance = {"abs": 1e-4} if key in sketched else {"rel": 1e-9}
        assert getattr(found, key) == near(getattr(exact, key), **tolerance), key
    for key, value in exact.others.items():
        ours, value = (getattr(each, "low", each) for each in (found[key], value))
        assert ours == near(value, rel=1e-9, abs=1e-4 * key.endswith("spread")), key
    assert found.auc_bounds[0] <= exact.auc <= found.auc_bounds[1]
    for key in ("auc_interval", "calibration_ratio_interval"):
        if interval := getattr(exact, key):
            assert getattr(found, key).stderr == near(interval.stderr, rel=0.05)


def assert_same_difference(found, exact):
    assert found.delta == near(exact.delta, abs=max(0.05 * (exact.stderr or 1e-3), 1e-6))
    assert found.stderr == near(exact.stderr, rel=0.05)
    assert found.detectable == near(exact.detectable, rel=0.05)
    assert (found.verdict, found.level) == (exact.verdict, exact.level)


def assert_same_report(found, exact, sketched):
    for name in exact.models:
        assert_same_values(found[name], exact[name], sketched)
    for name, comparison in exact.comparisons.items():
        for metric in exact.metrics:
            if difference := comparison.get(metric):
                assert_same_difference(found.comparisons[name][metric], difference)


@pytest.mark.parametrize("case", CASES)
def test_the_same_report(elsewhere, case):
    table, options, exact = in_memory(case)
    found = elsewhere(table, **options)

    has_large_groups = case in (one_user_with_most_rows, three_heavy_users)
    sketched = (*SKETCHED, "gauc") if has_large_groups else SKETCHED
    assert_same_report(found, exact, sketched)
    assert list(found.slices) == list(exact.slices)
    for by, slices in exact.slices.items():
        assert list(found.slices[by]) == list(slices)
        for name, field in exact.field_calibration.get(by, {}).items():
            ours = found.field_calibration[by][name]
            assert ours.mean_square == pytest.approx(field.mean_square, rel=1e-9)
            assert ours.error.high == near(field.error.high, rel=1e-6)
            assert ours.observed == pytest.approx(field.observed)
        for value, part in slices.items():
            assert_same_report(found.slices[by][value], part, sketched)
    assert [check.passed for check in found.checks] == [check.passed for check in exact.checks]
    for name, curves in exact.curves.items():
        roc, ours = curves.roc, found.curves[name].roc
        grid = np.linspace(0.01, 0.99, 50)
        assert np.interp(grid, ours.fpr, ours.tpr) == pytest.approx(
            np.interp(grid, roc.fpr, roc.tpr), abs=0.01
        )


@pytest.mark.parametrize("intervals", [True, False])
def test_a_row_of_weight_0_is_absent_whatever_it_holds(elsewhere, intervals):
    table = pa.table({"y": [0, 1, None, 7], "p": [0.4, 0.6, -1, None], "w": [1, 1, 0, 0]})
    options = {"label": "y", "scores": "p", "weight": "w", "require": "log_loss<=0.7"}
    for evaluate in (evaluate_table, elsewhere):
        report = evaluate(table, **options, intervals=intervals)
        assert report.passed
        assert (report["p"].rows, report["p"].log_loss) == (2, pytest.approx(-np.log(0.6)))


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [("new", np.nan, "is NaN"), ("y", -1, "is -1, but non-clicks"), ("user", None, "is missing")],
)
def test_the_same_error(elsewhere, column, value, problem):
    columns = {name: (values * 1).tolist() for name, values in log(40_000).items()}
    columns[column][35_000] = value
    for evaluate in (evaluate_table, elsewhere):
        with pytest.raises(InputError, match=rf"^{column}\[35000\] {problem}"):
            evaluate(pa.table(columns), **OPTIONS)


def test_the_gauc_of_large_groups_has_an_interval_with_clusters(elsewhere):
    columns = three_heavy_users()[0]
    # One ad is seen by a large group alone.
    columns["ad"] = np.where(columns["user"] == -1, 20, np.arange(SKETCHED_ROWS) % 20)
    options = {"label": "y", "scores": ["old", "new"], "group": "user", "metrics": ["gauc"]}
    clustered, exact, plain = (
        evaluate(pa.table(columns), **options, cluster=cluster).comparisons["new"].gauc
        for evaluate, cluster in [(elsewhere, "ad"), (evaluate_table, "ad"), (evaluate_table, None)]
    )
    assert plain.stderr <= exact.stderr < 2 * plain.stderr
    # Large groups are ranked between sampled pivots, so their ranks are not exact.
    assert clustered.stderr == pytest.approx(exact.stderr, rel=1e-3)


def test_a_query_too_large_for_a_batch_is_refused(elsewhere):
    table = pa.table(one_user_with_most_rows()[0] | {"query": np.zeros(SKETCHED_ROWS, int)})
    for query in (None, "query"):
        with pytest.raises(ValueError, match="one query has about"):
            elsewhere(table, **OPTIONS, query=query, metrics="mrr")


def test_no_rows_fail_every_condition(elsewhere):
    table = pa.table(log(100) | {"none": np.zeros(100, bool)})
    options = OPTIONS | {"where": "none", "require": "slices:auc:not-worse"}
    found, exact = elsewhere(table, **options), evaluate_table(table, **options)
    assert found == exact
    assert not found.passed


ERRORS = ["mae", "rmse", "calibration_ratio"]


def watch_times(columns):
    """The log with numeric labels and predictions. Its first half looks binary."""
    rows = len(columns["y"])
    scale = np.where(np.arange(rows) < rows // 2, 1, 30)
    y = columns["y"] * np.where(scale == 1, 1, np.random.default_rng(8).exponential(scale))
    return columns | {"y": y, "old": scale * columns["old"], "new": scale * columns["new"]}


def thresholds():
    options = {"metrics": ["ppv@0.5", "tpr@0.5", "f1@0.3", "mae", "rmse"], "keep_rate": 0.9}
    return log(60_000), options


def numeric_labels():
    columns = watch_times(log(120_000))
    columns |= {"w": 0.5 + columns["user"] % 3, "day": np.arange(120_000) % 7}
    options = {"weight": "w", "cluster": "day", "require": "slices:calibration_ratio<1.5"}
    return columns, options | {"metrics": [*ERRORS, "gxauc", "ndcg@3"]}


def numeric_labels_of_heavy_users():
    columns, options = queries_of_heavy_users()
    return watch_times(columns), options | {"metrics": [*ERRORS, "ndcg@3"], "require": ()}


def numeric_labels_in_one_pass():
    columns = watch_times(log(120_000))
    columns["old"] = columns["old"] * 2
    return columns, {"metrics": ERRORS, "intervals": False, "group": None}


@pytest.mark.parametrize(
    "case",
    [thresholds, numeric_labels, numeric_labels_of_heavy_users, numeric_labels_in_one_pass],
)
def test_the_same_records_of_thresholds_and_numeric_labels(elsewhere, case):
    columns, options = case()
    table, options = pa.table(columns), OPTIONS | options
    exact, report = evaluate_table(table, **options), elsewhere(table, **options)
    for record, expected in zip(report.to_records(), exact.to_records(), strict=True):
        assert all(expected[name] > 0 for name in options["metrics"])
        for key, value in expected.items():
            # The lower bounds of large groups, and of binary labels, rest on approximations.
            is_bounded = key.endswith(("low", "high", "p_value", "detectable"))
            tolerance = {"rel": 0.02, "abs": 1e-5} if is_bounded else {"rel": 1e-6}
            is_number = isinstance(value, float)
            assert record[key] == (near(value, **tolerance) if is_number else value), key
    assert report.passed == exact.passed


def test_xauc_says_that_it_needs_memory(elsewhere):
    with pytest.raises(ValueError, match="xauc compares every pair of rows"):
        elsewhere(pa.table(log(100)), **OPTIONS, metrics="xauc")
    with pytest.raises(ValueError, match="gxauc needs all the rows of a group in memory"):
        elsewhere(pa.table(one_user_with_most_rows()[0]), **OPTIONS, metrics="gxauc")


def test_labels_that_begin_as_signs(elsewhere):
    y = np.r_[np.tile([-1, 1], 40_000), np.tile([0, 3], 10_000)]
    table = pa.table({"y": y, "p": np.zeros(len(y)), "q": np.arange(len(y)) // 10})
    options = {"label": "y", "scores": "p"}
    assert elsewhere(table, **options, metrics="mae")["p"]["mae"] == pytest.approx(1.1)
    assert elsewhere(table[:80_000], **options, metrics="mae")["p"]["mae"] == 0.5
    with pytest.raises(InputError, match=r"y\[80000\] is 0"):
        elsewhere(table, **options, query="q", metrics="ndcg")


def test_a_single_pass_does_not_misread_labels_that_begin_as_signs(monkeypatch):
    monkeypatch.setattr("ctrmetrics._engine.rows.packing.BATCH_ROWS", 2)
    monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", 2)
    table = {"y": [-1, 1, -1, 1, 0, 3], "p": [0.0] * 6}
    with pytest.raises(ValueError, match="keep the intervals"):
        evaluate_table(table, label="y", scores="p", metrics="mae", streaming=True, intervals=False)


@pytest.mark.parametrize("weights", [{}, {"weight": "n"}, {"count": "n"}])
def test_a_single_pass_ranks_small_and_growing_slices_exactly(monkeypatch, weights):
    monkeypatch.setattr("ctrmetrics._engine.rows.packing.BATCH_ROWS", 3000)
    monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", 3000)
    rng, rows = np.random.default_rng(0), 15_000
    columns = log(rows) | {"site": rng.zipf(1.3, rows) % 400, "n": rng.integers(4, size=rows)}
    table = pa.table(columns | {"old": columns["old"].round(2)})
    options = {"label": "y", "scores": ["old", "new"], "by": "site", "intervals": False, **weights}
    streamed, in_memory = (
        evaluate_table(table, streaming=streaming, **options).to_columns()
        for streaming in (True, False)
    )
    assert streamed["slice"] == in_memory["slice"]
    for name in SKETCHED:
        np.testing.assert_allclose(streamed[name], in_memory[name], rtol=1e-9, atol=1e-12)
