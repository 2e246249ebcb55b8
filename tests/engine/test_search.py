"""The slice search."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from workloads import sigmoid

import ctrmetrics as cm
from ctrmetrics._kernels import reference
from ctrmetrics._kernels.interface import Crossing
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


def losses(log, model):
    return -np.log(np.where(log["y"], log[model], 1 - log[model]))


def test_nothing_is_found_in_equal_models_and_the_report_says_so(log):
    report = searched(log, group="user")
    assert (report.found, report.searched) == ((), {"new": 5 + 3 + 10 + 15 + 50 + 30})
    assert "A search tested 113 slices, and found none in which it is worse." in text_of(report)


def test_a_planted_pair_is_found_with_its_size_harm_and_p_value(backend, log):
    rows = (log["country"] == "de") & (log["os"] == "ios")
    table = damaged(log, rows)
    report = searched(table, group="user", metrics="log_loss")
    (found,), gaps = report.found, losses(table, "new") - losses(table, "old")
    assert (found.model, found.where, found.rows) == (
        "new",
        {"country": "de", "os": "ios"},
        rows.sum(),
    )
    assert found.delta == pytest.approx(gaps[rows].mean())
    assert found.share == pytest.approx(min(gaps[rows].sum() / gaps.sum(), 1), rel=1e-5)

    by_user = pd.DataFrame({"gap": gaps, "p": (table["new"] + table["old"]) / 2})[rows]
    by_user = by_user.groupby(log["user"]).sum()
    k = by_user["p"].sum() ** 2 / ((by_user["p"] ** 2).sum() + by_user["p"].sum())
    t = by_user["gap"].sum() / np.sqrt((by_user["gap"] ** 2).sum())
    assert found.p_value == pytest.approx(113 * 2 * stats.t.sf(t, k - 1), rel=1e-3)
    assert "found it worse where country = de and os = ios" in text_of(report)
    assert report.to_dict()["found"][0]["where"] == found.where


def test_distinct_slices_are_listed_worst_first_with_ranges_and_missing_values(log):
    is_dear = log["price"] >= np.sort(log["price"])[ROWS * 9 // 10]
    table = damaged(damaged(log, is_dear, 0.1), log["country"].isna(), 0.5)
    first, second = searched(table).found
    assert first.where == {"price": (log["price"][is_dear].min(), log["price"].max())}
    assert (second.where, second.rows) == ({"country": None}, log["country"].isna().sum())
    assert 1 >= first.share + second.share > 0.95


def test_scores_that_only_rank_are_searched_by_their_part_in_the_auc(backend, log):
    table = damaged(log, log["os"] == "web", 0.2)
    report = searched(table.assign(old=table["old"] * 100, new=table["new"] * 100))
    assert (report.found[0].where, report.found[0].metric) == ({"os": "web"}, "auc")
    assert report.found[0].delta == pytest.approx(report.comparisons["new"].auc.delta, rel=0.5)


@pytest.mark.parametrize("factor", [0.6, 1.5])
def test_one_model_is_searched_for_what_it_mispredicts(log, factor):
    rows = (log["country"] == "fr") & (log["os"] == "web")
    table = damaged(log, rows, factor).assign(new=lambda table: table["new"].clip(upper=1))
    found = searched(table, scores="new").found[0]
    assert found.where == {"country": "fr", "os": "web"}
    assert found.delta == pytest.approx((table["new"] - table["y"])[rows].mean())


def test_a_lone_model_that_only_ranks_cannot_be_searched_and_passes_no_gate(log):
    report = searched(log.assign(new=log["new"] * 100), scores="new", require="slices:auc>=0.5")
    assert (report.searched, report.passed) == ({"new": None}, False)
    assert "could not be searched" in text_of(report)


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
    assert report.checks[1].reason == "it fails in 1 of 113 slices: country = de and os = ios"
    assert 'class="finding better"' not in report.to_html()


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
    assert f"where {name}" in text_of(searched(table, search="at"))


@pytest.mark.parametrize("shift", [-60, 60, 2000])
def test_the_loss_of_extreme_logits_is_not_clipped(log, shift):
    is_hurt, old = log["os"] == "ios", np.log(log["old"] / (1 - log["old"]))
    table = log.assign(old=old, new=old + shift * is_hurt)
    first = searched(table, search="os", logits=True).found[0]
    new, old = (np.logaddexp(0, np.where(log["y"], -1, 1) * table[m]) for m in ("new", "old"))
    assert first.delta == pytest.approx((new - old)[is_hurt].mean())
