"""The slice search."""

import json
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulations import searching
from sklearn.isotonic import IsotonicRegression
from workloads import sigmoid

import ctrmetrics as cm
from ctrmetrics._engine.decide.search.crossings import crossed_sums, crossings_of
from ctrmetrics._engine.decide.search.harms import Harms
from ctrmetrics._engine.decide.search.outcomes import RunOutcomes
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._engine.rows.roles import LABELS, WEIGHTS
from ctrmetrics._inputs.dimensions import as_dimensions
from ctrmetrics._kernels import reference
from ctrmetrics._kernels.interface import (
    Clustered,
    Crossing,
    HarmScales,
    Predictions,
    Side,
    Term,
    Values,
)
from ctrmetrics._kernels.sums import CrossedSums
from ctrmetrics.cli import main

ROWS = 60_000
COLUMNS = ["country", "os", "price"]


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    z = rng.normal(-2, 1, ROWS)
    return pd.DataFrame(
        {
            "y": rng.random(ROWS) < sigmoid(z),
            "old": sigmoid(z + rng.normal(0, 0.2, ROWS)),
            "new": sigmoid(z + rng.normal(0, 0.2, ROWS)),
            "country": rng.choice(["de", "fr", "uk", "us", None], ROWS),
            "os": rng.choice(["ios", "android", "web"], ROWS),
            "price": rng.lognormal(0, 1, ROWS).round(3),
            "user": rng.integers(3000, size=ROWS),
        }
    )


def damaged(log, rows, factor=0.3):
    return log.assign(new=log["new"] * np.where(rows, factor, 1))


def searched(table, **options):
    named = {"label": "y", "scores": ["old", "new"], "search": COLUMNS}
    return cm.evaluate_table(table, **named | options)


def text_of(report):
    return " ".join(str(report).split())


def recalibrated_losses(log, model):
    rates = IsotonicRegression().fit_transform(log[model], log["y"])
    return -np.log(np.where(log["y"], rates, 1 - rates))


def logit(probabilities):
    return np.log(probabilities / (1 - probabilities))


def test_nothing_is_found_in_equal_models_and_the_report_says_so(log):
    report = searched(log, group="user")
    values, pairs = 5 + 3 + 10 + 5, 5 * 3 + 5 * 10 + 3 * 10
    assert (report.found, report.searched) == ((), {"new": values + pairs})
    assert "118 slices" in text_of(report)


def test_a_planted_pair_is_found_with_its_size_harm_and_p_value(backend, log):
    rows = (log["country"] == "de") & (log["os"] == "ios")
    table = damaged(log, rows)
    report = searched(table, group="user", metrics="log_loss")
    (found,) = report.found
    assert (found.model, found.rows, found.metric) == ("new", rows.sum(), "log_loss")
    assert found.where == {"country": "de", "os": "ios"}

    gaps = pd.Series(recalibrated_losses(table, "new") - recalibrated_losses(table, "old"))
    assert found.delta == pytest.approx(gaps[rows].mean(), rel=0.02)
    by_user = gaps[rows].groupby(log["user"]).sum()
    z = by_user.sum() / np.sqrt((by_user**2).sum())
    assert stats.norm.isf(found.p_value / 118 / 2) == pytest.approx(z, rel=0.02)
    assert "country=de & os=ios" in text_of(report)
    assert report.to_dict()["found"][0]["where"] == found.where


@pytest.mark.parametrize("model", ["old", "new"])
@pytest.mark.parametrize("distort", searching.DISTORTIONS.values(), ids=searching.DISTORTIONS)
def test_a_global_miscalibration_neither_invents_a_slice_nor_hides_one(log, model, distort):
    def found_in(table):
        table = table.assign(**{model: distort(logit(table[model]))}, price=log["old"].round(4))
        return [found.where for found in searched(table).found]

    assert found_in(log) == []
    rows = (log["country"] == "de") & (log["os"] == "ios")
    assert found_in(damaged(log, rows)) == [{"country": "de", "os": "ios"}]


@pytest.mark.parametrize("scores", [["old", "new"], "new"])
def test_a_fault_in_most_rows_is_not_blamed_on_the_other_rows(log, scores):
    table = damaged(log, log["os"] != "web").assign(app=log["os"] != "web")
    found = searched(table, scores=scores, search="app").found
    assert [one.where for one in found] == [{"app": True}]


@pytest.mark.parametrize("prediction", [0, 1])
@pytest.mark.parametrize("scores", [["old", "new"], "new"])
def test_recalibration_does_not_repair_a_small_slice_of_absurd_predictions(log, scores, prediction):
    is_broken = np.arange(ROWS) < 250
    table = log.assign(new=np.where(is_broken, prediction, log["new"]), is_broken=is_broken)
    found = searched(table, scores=scores, search=["is_broken", "os"]).found
    assert [one.where for one in found] == [{"is_broken": True}]


def test_a_fault_in_the_top_percent_of_a_number_is_found(log):
    is_dear = log["price"] >= np.sort(log["price"])[ROWS * 99 // 100]
    (found,) = searched(damaged(log, is_dear, 0.15)).found
    assert found.where == {"price": (log["price"][is_dear].min(), log["price"].max())}


def test_distinct_slices_are_listed_worst_first_with_ranges_and_missing_values(log):
    is_dear = log["price"] >= np.sort(log["price"])[ROWS * 9 // 10]
    table = damaged(damaged(log, is_dear, 0.1), log["country"].isna(), 0.5)
    first, second = searched(table).found
    assert first.where == {"price": (log["price"][is_dear].min(), log["price"].max())}
    assert (second.where, second.rows) == ({"country": None}, log["country"].isna().sum())
    assert 1 >= first.share + second.share > 0.95


def test_scores_that_only_rank_are_searched_as_their_probabilities_are(backend, log):
    table = damaged(log, log["os"] == "web", 0.2)
    (found,) = searched(table.assign(old=table["old"] * 100, new=table["new"] * 100)).found
    assert (found.where, found.metric) == ({"os": "web"}, "log_loss")
    gaps = recalibrated_losses(table, "new") - recalibrated_losses(table, "old")
    assert found.delta == pytest.approx(gaps[log["os"] == "web"].mean(), rel=0.02)


def test_a_perfect_model_that_only_ranks_is_not_blamed():
    assert searching.blames_the_true_model(runs=3) == (0, 0, 0)


def test_the_variance_between_training_runs_is_not_taken_for_a_fault():
    assert searching.with_training_runs(runs=3, error=0.15, users=3000) == (0, 0, 0)


@pytest.mark.parametrize("calibration", searching.CALIBRATIONS)
def test_a_pair_that_ranks_worse_fails_its_gate_whatever_the_calibration(calibration):
    assert searching.ranks_worse(1, calibration, {"0": 3, "4": 1})[1] == 1


@pytest.mark.parametrize(
    ("condition", "prediction"),
    [
        ("calibration_ratio>=0.5", 0.0),
        ("calibration_ratio<=2", 0.9),
        ("brier_score<=0.4", 0.9),
        ("auc>=0.6", 0.1),
    ],
)
def test_a_limit_finds_a_pair_in_which_both_models_are_broken(log, condition, prediction):
    columns = {
        name: np.random.default_rng(n).integers(6, size=ROWS) for n, name in enumerate("abcd")
    }
    is_broken = (columns["c"] == 2) & (columns["d"] == 4)
    broken = np.where(is_broken, prediction, log["new"])
    table = log.assign(old=broken, new=broken, **columns)
    report = searched(table, search=list(columns), require=f"new.slices:{condition}")
    assert (report.found, report.passed) == ((), False)
    assert "c=2 & d=4" in report.checks[0].reason


@pytest.mark.parametrize(
    "condition", ["xauc:not-worse", "mae:not-worse", "rmse:not-worse", "calibration_ratio<=1.2"]
)
def test_with_numeric_labels_a_gate_finds_a_broken_pair(condition):
    rng, rows = np.random.default_rng(0), 20_000
    columns = {name: rng.integers(6, size=rows) for name in "abcd"}
    means, is_broken = rng.lognormal(2, 1, rows), (columns["c"] == 2) & (columns["d"] == 4)
    scores = {"old": means, "new": np.where(is_broken, 2 * means[::-1], means)}
    options = {"metrics": re.match(r"\w+", condition)[0], "require": f"slices:{condition}"}
    report = cm.evaluate(rng.exponential(means), scores, search=columns, **options)
    assert (report.searched, report.passed) == ({"new": None}, False)
    assert "c=2 & d=4" in report.checks[0].reason


@pytest.mark.slow
@pytest.mark.parametrize("require", [None, "slices:auc:not-worse"])
def test_many_columns_of_many_values_take_little_memory(require):
    rng, rows = np.random.default_rng(0), 100_000
    columns = {str(number): rng.integers(1000, size=rows) for number in range(40)}
    scores = {"old": rng.random(rows), "new": rng.random(rows)}
    tracemalloc.start()
    try:
        cm.evaluate(rng.random(rows) < 0.2, scores, search=columns, require=require)
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("factor", [0.6, 1.5])
def test_one_model_is_searched_for_what_it_mispredicts(log, factor):
    rows = (log["country"] == "fr") & (log["os"] == "web")
    table = damaged(log, rows, factor).assign(new=lambda table: table["new"].clip(upper=1))
    found = searched(table, scores="new").found[0]
    assert found.where == {"country": "fr", "os": "web"}
    assert found.delta == pytest.approx((table["new"] - table["y"])[rows].mean())


def test_a_lone_model_that_only_ranks_lists_no_slice_but_its_gate_tests_them(log):
    conditions = ["slices:auc>=0.5", "slices:auc>=0.9"]
    report = searched(log.assign(new=log["new"] * 100), scores="new", require=conditions)
    assert report.searched == {"new": None}
    assert [check.passed for check in report.checks] == [True, False]


def test_a_gate_fails_if_every_searched_value_is_too_rare_to_test(log):
    table = log.assign(id=[f"row {number}" for number in range(ROWS)])
    report = searched(table, search="id", require="slices:auc:not-worse")
    assert (report.searched, report.passed) == ({"new": 0}, False)


def test_conditions_see_what_was_found(log):
    rows = (log["country"] == "de") & (log["os"] == "ios")
    table = log.assign(new=np.where(rows, log["new"][::-1], log["new"]))
    conditions = [
        "log_loss:not-worse",
        "auc:not-worse",
        "auc>=0.6",
        "auc:not-worse=0.4",
        "auc>=0.4",
    ]
    report = searched(table, require=[f"slices:{each}" for each in conditions])
    assert [check.passed for check in report.checks] == [False, False, False, True, True]
    assert "country=de & os=ios" in report.checks[1].reason
    assert 'class="headline better"' not in report.to_html()


def test_counts_find_what_the_expanded_rows_do(log):
    table = damaged(log, log["os"] == "web")[:9000].assign(n=lambda table: 1 + table["user"] % 3)
    options = {"search": ["country", "os"]}
    (found,) = searched(table, count="n", **options).found
    (expected,) = searched(table.loc[table.index.repeat(table["n"])], **options).found
    assert (found.where, found.rows) == (expected.where, expected.rows)
    assert (found.delta, found.p_value) == pytest.approx(
        (expected.delta, expected.p_value), rel=1e-4
    )


def test_a_column_of_many_ids_is_searched_by_value_and_crossed(log):
    ad = np.where(log["user"] % 10, np.arange(ROWS) % 20_011, 777)
    table = damaged(log, (ad == 777) & (log["os"] == "ios")).assign(ad=ad)
    assert searched(table, search=["ad", "os"]).found[0].where == {"ad": 777, "os": "ios"}


def test_the_command_reads_numbers_from_text(log, tmp_path, capsys):
    is_cheap = log["price"] < np.sort(log["price"])[ROWS // 10]
    damaged(log, is_cheap).to_csv(path := tmp_path / "log.csv", index=False)
    words = f"eval {path} --label y --score old --score new --search price --search os"
    assert main([*words.split(), "--format", "json"]) == 0
    (found,) = json.loads(capsys.readouterr().out)["found"]
    assert found["where"] == {"price": [log["price"].min(), log["price"][is_cheap].max()]}
    assert main([*words.split(), "--streaming"]) == 2
    assert "a search needs all the rows in memory" in capsys.readouterr().err


def test_the_kernels_on_any_machine(machines):
    from ctrmetrics import _core

    rng, rows = np.random.default_rng(0), 600_000
    terms = rng.uniform(1, 2, (rows, 4)).astype(np.float32)
    first, second = rng.integers(300, size=(2, rows), dtype=np.uint16)
    crossings = [
        Crossing(first, 7, second, 3),
        Crossing(first, 256, second, 256),
        Crossing(first, 301, first, 1),
    ]
    groups = np.sort(rng.integers(500, size=rows, dtype=np.uint32))

    def sums(kernels):
        squares = [kernels.crossed_squares(terms, each, crossings[0]) for each in (None, groups)]
        return np.concatenate(
            [each.ravel() for each in (*kernels.crossed_sums(terms, crossings), *squares)]
        )

    (found,) = {sums(_core).tobytes() for _ in machines()}
    np.testing.assert_allclose(np.frombuffer(found), sums(reference), 1e-10)


def test_bundled_dimensions_give_the_sums_of_each_crossing():
    rng, rows = np.random.default_rng(0), 8000
    columns = [rng.integers(values, size=rows) for values in (2, 12, 1, 3, 7, 5, 150, 400)]
    few_common_values = np.where(rng.random(rows) < 0.9, columns[0], np.arange(rows))
    columns += [few_common_values, np.arange(rows), rng.random(rows)]
    dimensions = [
        dimension
        for number, column in enumerate(columns)
        for dimension in as_dimensions(column, str(number), "search", None)
    ]
    crossings, terms = crossings_of(dimensions), rng.random((rows, 4), np.float32)
    assert len({crossing.bundles for crossing in crossings}) < len(crossings) * 2 / 3
    for crossing, sums in zip(crossings, crossed_sums(terms, crossings), strict=True):
        expected = np.zeros((crossing.cell_count, 4))
        np.add.at(expected, crossing.cell_of_rows(), terms)
        np.testing.assert_allclose(sums, expected, rtol=1e-12)


def test_the_ranges_of_repeated_numbers_start_at_the_percentiles_of_their_rows():
    numbers = np.random.default_rng(0).zipf(1.2, 20_000) % 3000
    _, deciles, _ = as_dimensions(numbers, "position", "search", None)
    lows = np.unique(np.sort(numbers)[::2000])
    assert [low for low, _ in deciles.values[:-1]] == lows.tolist()
    np.testing.assert_array_equal(deciles.codes, np.digitize(numbers, lows) - 1)


def assert_kernel_alike(machines, call):
    """Every machine must give the reference's arrays, and each instruction set one result."""
    from ctrmetrics import _core

    expected, by_level = call(reference), {}
    for machine in machines():
        actual = call(_core)
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-9, err_msg=machine)
        assert by_level.setdefault(machine.split(",")[0], actual.tobytes()) == actual.tobytes()


def extreme_predictions(rng, rows, logits):
    scores = rng.normal(-2, 2, rows)
    scores[:4] = -np.inf, -50, 50, np.inf
    return Predictions(scores if logits else sigmoid(scores).astype(np.float32), logits, 1e-15)


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("dtype", "fd")
def test_fenced_rates_on_any_machine(machines, logits, dtype):
    rng, rows = np.random.default_rng(0), 70_001
    cells, table = rng.integers(50, size=rows, dtype=np.uint32), rng.lognormal(-2, 2, 50)
    arguments = cells, table.astype(dtype), extreme_predictions(rng, rows, logits), (-1.5, 2.5)
    assert_kernel_alike(machines, lambda kernels: kernels.fenced_rates(*arguments))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "kind", ["log_loss", "squared_error", "single runs", "residuals", "numeric"]
)
def test_row_harms_on_any_machine(machines, kind, is_weighted):
    rng, rows = np.random.default_rng(0), 70_001
    counts = rng.integers(1, 9, rows) if is_weighted else None
    weights = counts * rng.uniform(1, 2, rows) if is_weighted else None
    clustered = Clustered(rng.random(rows) < 0.2, weights, counts, None, np.array([0, rows]))
    is_kept = rng.random(rows) < 0.8 if is_weighted else None
    runs = [extreme_predictions(rng, rows, logits) for logits in (False, True, True)]
    given = Values("given", rng.uniform(0, 1.2, rows))
    if kind == "residuals":
        models, sides = ([Predictions(given.values, False, 1e-15)], []), (Side(0, [given]), None)
    elif kind == "numeric":
        models, sides = ([], []), (Side(0, [given]), None)
    elif kind == "single runs":
        models = [runs[0]], [extreme_predictions(rng, rows, False)]
        sides = Side(0, [Values("log_loss")]), Side(1, [Values("log_loss")])
    else:
        models = runs[:2], runs[2:]
        sides = Side(0, [Values(kind)] * 2), Side(1, [Values(kind)])
    harm = Term(*sides, np.array([[0.25, 1.0]]), "rows")
    scales = HarmScales(0.2, 0.1, 1.5, 0.7, kind == "numeric")

    def call(kernels):
        terms, total = kernels.row_harms(clustered, is_kept, models, harm, scales)
        return np.append(terms, total)

    assert_kernel_alike(machines, call)


def test_logits_far_too_high_keep_their_loss(log):
    is_faulty = (log["os"] == "ios") & (log["country"] == "de")
    logits = log.assign(
        **{model: np.log(log[model] / (1 - log[model])) for model in ("old", "new")}
    )

    def delta(logit):
        table = logits.assign(new=logits["new"].mask(is_faulty, logit))
        return searched(table, logits=True).found[0].delta

    # Both logits have the same ranks, and each non-click's loss grows as the logit does.
    assert delta(27) - delta(25) == pytest.approx(2 * (1 - log["y"][is_faulty].mean()), rel=0.02)


def test_a_found_slice_counts_large_counts_exactly(log):
    table = damaged(log, log["os"] == "ios").assign(n=2**24 + 1)
    first = searched(table, search="os", count="n", group="user").found[0]
    assert (first.where, first.rows) == ({"os": "ios"}, (log["os"] == "ios").sum() * (2**24 + 1))


@pytest.mark.parametrize(
    ("start", "step", "name"),
    [
        (1_700_000_000, 1, "at from 1700000000 to 1700000199"),
        (52.52, 1e-7, "at from 52.52 to 52.5200199"),
    ],
)
def test_a_narrow_range_is_named_with_the_digits_that_tell_its_ends_apart(log, start, step, name):
    steps = np.arange(ROWS) % 2000
    table = damaged(log, steps < 200).assign(at=start + step * steps)
    assert name in text_of(searched(table, search="at"))


@pytest.mark.parametrize("shift", [-60, 60, 2000, np.inf])
def test_a_slice_of_extreme_logits_is_found(log, shift):
    old = logit(log["old"])
    table = log.assign(old=old, new=old + np.where(log["os"] == "ios", shift, 0))
    found = searched(table, search="os", logits=True).found
    assert [one.where for one in found] == [{"os": "ios"}]


def test_a_rows_variance_grows_with_the_square_of_its_weight(backend):
    rng = np.random.default_rng(0)
    chances, effects = rng.uniform(0.1, 0.9, 1000), rng.normal(size=1000)
    clicks = rng.random(1000) < chances
    # Clicks weigh more, so that the weights do not look like negative downsampling.
    weights = rng.uniform(1, 9, 1000) * (1 + clicks)

    values = Values("given", effects * clicks, effects)
    outcomes = RunOutcomes(values, Predictions(chances, False, 1e-15))
    terms = Harms(Batch({LABELS: clicks, WEIGHTS: weights}), [outcomes]).terms
    # A row's harm is its weight times its effect if it is clicked, and otherwise 0.
    expected = stats.bernoulli.var(chances) * (effects * weights / weights.mean()) ** 2
    np.testing.assert_allclose(CrossedSums(*terms.T).null_variance, expected, rtol=1e-5)
