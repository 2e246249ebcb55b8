"""Filters, labels that are comparisons or words, and missing labels."""

import datetime as dt
import operator
import pickle
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from sklearn.metrics import roc_auc_score

from ctrmetrics import InputError, evaluate, evaluate_table
from ctrmetrics._inputs import select_rows
from ctrmetrics._inputs.containers import to_numpy
from ctrmetrics._inputs.predicates import Predicate
from ctrmetrics._inputs.selection import RowSelection

OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# With the labels 1, 0, 1, 0 these scores have an AUC of 3/4.
SCORES = [0.9, 0.5, 0.4, 0.1]


@pytest.fixture(
    params=[
        "pandas",
        "Arrow",
        "streamed",
        "CSV",
        "streamed CSV",
        "Parquet",
        pytest.param("Spark", marks=pytest.mark.slow),
    ]
)
def evaluate_log(request, tmp_path, monkeypatch):
    """Evaluates a mapping of columns in one of the ways that must all give the same report."""
    way = request.param
    monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", 2)

    def evaluate_log(columns, **keywords):
        source = pa.table(columns)
        if way == "Spark":
            from ctrmetrics import spark

            frame = request.getfixturevalue("session").createDataFrame(source)
            return spark.evaluate(frame, scores="p", **keywords)
        if way == "pandas":
            source = source.to_pandas()
        elif "CSV" in way:
            csv.write_csv(source, tmp_path / "log.csv")
            source = tmp_path / "log.csv"
        elif way == "Parquet":
            parquet.write_table(source, tmp_path / "log.parquet", row_group_size=2)
            source = tmp_path / "log.parquet"
        return evaluate_table(source, scores="p", streaming="streamed" in way, **keywords)

    return evaluate_log


def kept_rows(column, where, **keywords):
    """The numbers of the rows that a filter on the column ``x`` keeps."""
    rows = np.arange(len(column))
    table = {"y": rows % 2, "p": np.full(len(rows), 0.5), "x": column, "row": rows}
    table = pa.table(table) if isinstance(column, pa.ChunkedArray) else table
    report = evaluate_table(table, label="y", scores="p", by="row", where=where, **keywords)
    return list(report.slices["row"])


@pytest.mark.parametrize(
    ("labels", "keywords", "counts"),
    [
        (["yes", "No", "YES", "no"], {}, {}),
        (["Y", "N", "y", "n"], {}, {}),
        (["Class1", "Class2", "Class1", "Class2"], {"label": "y=Class1"}, {}),
        ([5, 2, 4, 1], {"label": "y >= 4"}, {}),
        ([1, 0, 1, 0, None], {"missing_label": "drop"}, {"missing_label_dropped": 1}),
        ([1, None, 1, 0], {"missing_label": "negative"}, {"missing_label_negative": 1}),
        ([1, None, 1, -1], {"missing_label": "negative"}, {"missing_label_negative": 1}),
        (["y", None, "y", None], {"missing_label": "negative"}, {"missing_label_negative": 2}),
        (
            [4.5, 2, 4, 1, None],
            {"label": "y>3.5", "missing_label": "drop"},
            {"missing_label_dropped": 1},
        ),
        (["y", "n", "y", "n", ""], {"missing_label": "drop"}, {"missing_label_dropped": 1}),
        (["a", "b", "a", "b", ""], {"where": "y!=c", "label": "y=a"}, {"filtered": 1}),
        ([1, 0, 1, 0, 0.5], {"where": "y!=0.5"}, {"filtered": 1}),
        (["yes", "no", "yes", "no", "tie"], {"where": "y!=tie"}, {"filtered": 1}),
        ([1, 0, 1, 0, None], {"where": "split=test", "missing_label": "drop"}, {"filtered": 1}),
        ([1, 0, 1, 0, 7, 1], {"where": ["split=test", "p<0.95"]}, {"filtered": 2}),
    ],
)
def test_the_known_answer_and_the_counts(evaluate_log, labels, keywords, counts):
    rows = len(labels)
    columns = {
        "y": labels,
        "p": [*SCORES, 0.8, 0.99][:rows],
        "split": (["test"] * 4 + ["train", "test"])[:rows],
    }
    report = evaluate_log(columns, **{"label": "y", **keywords})
    assert (report["p"].auc, report["p"].rows) == (0.75, 4)
    nothing = {"filtered": 0, "missing_label_dropped": 0, "missing_label_negative": 0}
    assert report.to_dict()["provenance"]["rows"] == {"read": rows, **nothing, **counts}
    codes = {
        "filtered": "filtered_rows",
        "missing_label_dropped": "dropped_labels",
        "missing_label_negative": "filled_labels",
    }
    assert [note.code for note in report.notes] == [codes[key] for key in counts]


@pytest.mark.parametrize(
    ("labels", "keywords", "message"),
    [
        ([1, 0, 1, None], {}, "--missing-label to drop or negative"),
        ([5, 2, 4, None], {"label": "y>=4"}, "--missing-label to drop or negative"),
        ([5, 2, 4, 1], {}, "such as 'y=VALUE' or 'y>=4'"),
        (["a", "b", "a", "b"], {}, "such as 'y=VALUE' or 'y>=4'"),
        (["a", "b", "a", "c"], {"label": "y=A"}, "no row matches 'y=A'; .* include a, b, c$"),
        ([1, 0, 1, 0], {"where": "p>1"}, "no row matches 'p>1'; .*0.9"),
        ([1, 0, 1, 0], {"where": ["p>0.6", "p<0.2"]}, "no row matches all of p>0.6 and p<0.2"),
        ([1, 0, -1, None], {"missing_label": "negative"}, "0 (and|or all) -1|both -1 and"),
        (["a", "b", "a", ""], {"label": "y=a"}, "--missing-label to drop or negative"),
    ],
)
def test_errors_name_the_fix(evaluate_log, labels, keywords, message):
    with pytest.raises(ValueError, match=message):
        evaluate_log({"y": labels, "p": SCORES}, **{"label": "y", **keywords})


def test_an_error_names_the_row_before_filtering(evaluate_log):
    columns = {"y": [1, None, 0, 1, 0], "p": [None, 0.5, 0.4, 0.3, None], "day": [1, 2, 2, 2, 2]}
    with pytest.raises(ValueError, match=r"p\[4\]|line 6, column 'p'|row 5, column 'p'"):
        evaluate_log(columns, label="y", where="day=2", missing_label="drop")


@pytest.mark.parametrize("streaming", [False, True])
def test_the_report_is_that_of_rows_prepared_beforehand(streaming, monkeypatch):
    monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", 700)
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "stars": rng.choice([1, 2, 3, 4, 5, np.nan], 3000),
            "p": rng.random(3000),
            "user": rng.integers(50, size=3000),
            "split": np.repeat(["train", "test", None], 1000),
            "position": rng.integers(1, 12, 3000),
        }
    )
    kept = log[(log.split == "test") & (log.position <= 9) & log.stars.notna()]
    report = evaluate_table(
        log,
        label="stars>=4",
        scores="p",
        group="user",
        where=["split=test", "position<=9"],
        missing_label="drop",
        streaming=streaming,
    )
    expected = evaluate(kept.stars >= 4, kept.p, groups=kept.user)["model"]
    assert report["p"].auc == pytest.approx(roc_auc_score(kept.stars >= 4, kept.p))
    assert report["p"].gauc == pytest.approx(expected.gauc)
    assert report["p"].auc_interval.stderr == pytest.approx(expected.auc_interval.stderr)
    filtered = 3000 - ((log.split == "test") & (log.position <= 9)).sum()
    text = " ".join(report.to_text().lower().split())
    assert f"the filter excluded {filtered:,} of 3,000 rows" in text
    assert f"{3000 - filtered - len(kept)} rows with no label were dropped" in text


DAYS = [dt.date(2026, 3, day) for day in (9, 10, 11)]
MOMENTS = [dt.datetime(2026, 3, 10, 8, 0, 0, micro) for micro in (0, 500_000)]
MOMENTS.insert(0, MOMENTS[0] - dt.timedelta(microseconds=1))


@pytest.mark.parametrize("symbol", OPERATORS)
@pytest.mark.parametrize(
    ("rising", "middle"),
    [
        ([2, 9, 10], "9"),
        ([2, 9, 10], "9.0"),
        (np.uint8([2, 9, 10]), "9"),
        (np.int64([2**60 - 1, 2**60, 2**60 + 1]), str(2**60)),
        (np.float32([0.05, 0.1, 0.2]), "0.1"),
        ([0.05, 0.1, 0.2], "1e-1"),
        (pd.Series([-1, 0, 1], dtype="Int64"), "0"),
        (pa.array([Decimal("0.05"), Decimal("0.10"), Decimal("0.20")]), "0.1"),
        (["a", "b c", "d"], "b c"),
        (np.array(["<a", "=b", ">c"]), "'=b'"),
        (pd.Series(["a", "b", "c"], dtype="category"), '"b"'),
        (pd.Series([2, 9, 10], dtype="category"), "9"),
        (pl.Series(["2", "9", "10"]), "9"),
        (pl.Series(["10", "2", "9"]), "'2'"),
        (DAYS, "2026-03-10"),
        (pa.array(DAYS), "'2026-03-10'"),
        (["2026/03/09", "2026/03/10", "2026/03/11"], "2026-03-10"),
        (np.array([20260309, 20260310, 20260311]), "2026-03-10"),
        (pd.Series(MOMENTS), "2026-03-10 08:00"),
        (pd.Series(MOMENTS).dt.tz_localize("Asia/Shanghai"), "2026-03-10T08:00"),
        (pd.Series(MOMENTS).dt.tz_localize("Asia/Shanghai"), "2026-03-10T00:00Z"),
        (pa.array(list(map(str, MOMENTS))), "2026-03-10T08:00:00"),
        (np.array(MOMENTS, "M8[ms]").astype(np.int64), "2026-03-10T08:00"),
    ],
)
def test_a_comparison_follows_the_order_of_the_values(rising, middle, symbol):
    expected = [row for row in range(3) if OPERATORS[symbol](row, 1)]
    assert kept_rows(rising, f"x{symbol}{middle}") == expected


@pytest.mark.parametrize(
    ("column", "where", "expected"),
    [
        ([1, None, 2], "x!=2", [0]),
        (np.array([1, np.nan, 2]), "x!=2", [0]),
        (pa.array(["a", None, "b"]), "x!=b", [0]),
        (pa.array([DAYS[0], None, DAYS[1]]), "x!=2026-03-10", [0]),
        (pa.array([True, None, False]), "x", [0]),
        (["yes", None, "no"], "x", [0]),
        (pd.Series([True, None, False], dtype="boolean"), "x", [0]),
        (pd.Series([2**60, None, 2**60 + 1], dtype="Int64"), f"x!={2**60 + 1}", [0]),
        (pd.Series([1.5, None, 2], dtype="Float64"), "x!=2", [0]),
        (np.ma.MaskedArray([1, 1, 2], [False, True, False]), "x=1", [0]),
        (np.array([True, False]), "x=False", [1]),
        (np.uint8([1, 200]), "x>-1", [0, 1]),
        (np.int8([3, 4]), "x>3.5", [1]),
        (np.int8([3, 4]), "x<1000", [0, 1]),
        (pa.array(["01234", "1234", "1234.0"]), "x=01234", [0]),
        (["a", "b"], "x==b", [1]),
        (["a", "", "b"], "x!=b", [0]),
        (np.array(["a", "", "c"]), "x<b", [0]),
        (pd.Series(["a", "", None], dtype=object), "x!=b", [0]),
        (pd.Series(["a", "", None], dtype="category"), "x!=b", [0]),
        (pa.array(["a", "", None]).dictionary_encode(), "x!=b", [0]),
        (["10", "", "2"], "x>=9", [0]),
        (["yes", "", "no"], "x", [0]),
        (["2026-03-12", "", "2026-03-13"], "x=2026-03-12", [0]),
        (["2026-03", "2025-12"], "x>=2026-01", [0]),
        (["2026-03-12", "2026-02-28"], "x>=2026-03", [0]),
        (["10:00", "08:30"], "x>=09:00", [0]),
        (["1.9", "1.10"], "x>'1.10.2'", [0]),
    ],
)
def test_missing_cells_and_types(column, where, expected):
    assert kept_rows(column, where) == expected


@pytest.mark.parametrize("text_type", [pa.string(), pa.large_string(), pa.string_view()])
@pytest.mark.parametrize("symbol", ["=", "!="])
def test_text_in_arrow_chunks_of_any_length(text_type, symbol):
    words = ["test", "Test", "tests", "tesu", "", None, "tést", "a text too long to be inlined"]
    cells = [words[index] for index in np.random.default_rng(0).integers(len(words), size=300)]
    whole = pa.array(cells, text_type)
    column = pa.chunked_array([whole[:7], whole[7:71], whole[71:]])
    for value in ("test", "tést", words[-1]):
        expected = [
            row for row, cell in enumerate(cells) if cell and OPERATORS[symbol](cell, value)
        ]
        assert kept_rows(column, f"x{symbol}{value}") == expected


def test_a_date_is_compared_in_the_given_time_zone():
    epochs = np.array([1651330969569, 1651334569569])  # 15:02 and 16:02 UTC
    assert kept_rows(epochs, "x<2022-05-01") == [0, 1]
    assert kept_rows(epochs, "x<2022-05-01", time_zone="Asia/Shanghai") == [0]


def test_a_date_is_compared_in_the_given_format():
    assert kept_rows(["02/03/2026", "01/04/2026"], "x>2026-03-15", time_format="%d/%m/%Y") == [1]


def test_a_note_names_values_that_differ_only_in_letter_case(evaluate_log):
    report = evaluate_log({"y": ["Won", "Lost", "won", "Lost"], "p": SCORES}, label="y=Won")
    assert report["p"].positives == 1
    assert "y=Won treats won as a different value" in report.notes[0]


@pytest.mark.parametrize("dtype", ["Int8", "boolean", "Float32", "category", "object"])
def test_missing_labels_in_each_pandas_type(dtype):
    log = pd.DataFrame({"y": pd.Series([1, None, 1, 0]).astype(dtype), "p": SCORES})
    evaluated = partial(evaluate_table, log, label="y", scores="p")
    assert evaluated(missing_label="negative")["p"].auc == 0.75
    assert evaluated(missing_label="drop")["p"].auc == 1


def test_an_exact_column_name_wins_over_a_comparison():
    table = {"y": [5, 5, 1, 1], "y>=4": [1, 0, 1, 0], "a=b": ["c", "c", "c", "d"], "p": SCORES}
    assert evaluate_table(table, label="y>=4", scores="p")["p"].auc == 0.75
    assert evaluate_table(table, label="y>3", scores="p")["p"].auc == 1
    assert evaluate_table(table, label="y>=4", scores="p", where="a=b=c")["p"].rows == 3


@pytest.mark.parametrize("role", ["weight", "count"])
def test_a_row_of_weight_0_may_hold_any_word(role):
    table = {"y": [1, 0, 1, 0, "unknown"], "p": [*SCORES, 0.8], "w": [1, 1, 1, 1, 0]}
    assert evaluate_table(table, label="y", scores="p", **{role: "w"})["p"].auc == 0.75


def test_missing_numbers_of_clicks():
    table = {"clicks": [3, None, 1], "shown": [5, 2, 5], "p": [0.6, 0.4, 0.2]}
    counted = partial(evaluate_table, table, label="clicks", impressions="shown", scores="p")
    assert counted(missing_label="drop")["p"].ctr == 4 / 10
    assert counted(missing_label="negative")["p"].ctr == 4 / 12


def test_lists_are_filtered_and_dropped_whole():
    table = pa.table(
        {"y": [[1, 0], None, [0, 1], [0, 1]], "p": [[0.9, 0.1]] * 4, "day": [1, 1, 1, 2]}
    )
    keywords = {"label": "y", "scores": "p", "metrics": "mrr", "where": "day=1"}
    assert evaluate_table(table, **keywords, missing_label="drop")["p"]["mrr"] == 0.75
    with pytest.raises(ValueError, match="holds lists"):
        evaluate_table(table, **keywords | {"label": "y>0"})


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"where": "site!=a and n>1"}, ValueError, "one column, one operator"),
        ({"where": "site!='a' or site!='b'"}, ValueError, "one column, one operator"),
        ({"where": "n<>1"}, ValueError, "one column, one operator"),
        ({"where": "site="}, ValueError, "one column, one operator"),
        ({"where": "sight=a"}, ValueError, "no column 'sight'"),
        ({"where": "n>many"}, ValueError, "holds numbers, but the value"),
        ({"where": "site>1"}, InputError, r"site\[0\] is 'a', which is not a number"),
        ({"where": "site"}, InputError, "such as 'site=VALUE'"),
        ({"where": [True, False, True, True]}, TypeError, "where must be a column's name"),
        ({"label": "n>1", "impressions": "n"}, ValueError, "not a comparison"),
        ({"missing_label": "skip"}, ValueError, "'error', 'drop' or 'negative'"),
        ({"label": "late", "missing_label": "drop"}, ValueError, "no row has a label"),
        ({"groups": "site"}, TypeError, "no keyword 'groups'; use group="),
    ],
)
def test_bad_requests(keywords, error, message):
    table = {"y": [1, 0, 1, 0], "p": SCORES, "site": list("aabb"), "n": np.arange(4)}
    table["late"] = [None] * 4
    with pytest.raises(error, match=message):
        evaluate_table(table, **{"label": "y", "scores": "p", **keywords})


def test_evaluate_names_its_own_keyword():
    with pytest.raises(TypeError, match=r"evaluate\(\) has no keyword 'group'; use groups="):
        evaluate([1, 0], [0.9, 0.1], group=[1, 1])


def test_a_selection_and_its_counts_can_be_sent_to_another_process():
    selection = RowSelection("y", "keep", {"x": Predicate("x>1", ">", "1")}, missing_label="drop")
    batch = {"y": np.array([1, np.nan, 0]), "x": np.array([2, 2, 0])}
    columns, counts = pickle.loads(pickle.dumps(selection)).apply(batch)
    assert columns["keep"].tolist() == [True, False, False]
    total = counts + pickle.loads(pickle.dumps(counts))
    assert (total.rows, total.filtered, total.missing_labels) == (6, 2, 2)


@pytest.mark.parametrize(
    ("column", "where", "message"),
    [
        (["12/03/2026", "13/02/2026"], "x>=12/03/2026", "alphabetical order.*--time-format"),
        (["10:00", "8:00"], "x<9:00", "alphabetical order"),
        (["2026-03-12", "2026-10-01"], "x<2026-3-13", "must be a date such as 2026-03-12"),
        (["2026-03-12", "2026-02-01"], "x>=2026-02-30", "must be a date such as 2026-03-12"),
        (["2026-03-12", "2026-02-01"], "x>=20260301", "must be a date such as 2026-03-12"),
    ],
)
def test_a_date_is_never_compared_in_alphabetical_order(column, where, message):
    with pytest.raises(ValueError, match=message):
        kept_rows(column, where)


def test_empty_text_is_a_missing_time(evaluate_log):
    columns = {"y": [1, 0, 1, 0], "p": SCORES, "t": ["2026-03-12", "", "", None]}
    periods = evaluate_log(columns, label="y", time="t").slices["t"]
    assert {str(day): periods[day]["p"].rows for day in periods} == {"2026-03-12": 1, "None": 3}


@pytest.mark.parametrize(
    ("labels", "keywords"),
    [
        ([5, 2, 4, 1] * 2 + [24], {"label": "y>=4"}),
        (["a", "b", "a", "b"] * 2 + ["Total"], {"label": "y=a"}),
        ([1, None, 1, None] * 2 + [None], {"label": "y", "missing_label": "negative"}),
        ([30.5, 2, 11, 0] * 2 + [87], {"label": "y", "metrics": "mae"}),
        ([1, 0, 1, 0] * 2 + [4], {"label": "y", "impressions": "shown"}),
    ],
)
def test_a_row_of_totals_is_an_error_unless_it_is_excluded(evaluate_log, labels, keywords):
    columns = {"y": labels, "p": [*SCORES * 2, 3.8], "shown": [1] * 8 + [8]}
    with pytest.raises(ValueError, match="row of totals"):
        evaluate_log(columns, **keywords)
    assert evaluate_log(columns, **keywords, where="shown=1")["p"].rows == 8


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        ([1, 1, 1, 1, 4], [0.1, 0.2, 0.3, 0.4, 0.9]),
        ([1, 2, 3] * 9 + [53], [0.1, 0.2, 0.3] * 9 + [5.5]),
        ([1, 5] * 20, 2.0 ** np.arange(40)),
        ([0, 5] * 20, [1, -1] * 19 + [0, 0]),
    ],
)
def test_a_last_row_that_only_resembles_totals_is_evaluated(labels, scores):
    report = evaluate_table({"y": labels, "p": scores}, label="y>=4", scores="p")
    assert report["p"].rows == len(labels)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", ">f4", "i8", "f8", "g"])
@pytest.mark.parametrize("rate", [0, 0.5, 0.99, 1])
def test_selected_rows_equal_those_of_a_boolean_index(backend, dtype, rate):
    rng = np.random.default_rng(0)
    values, kept = rng.integers(100, size=200_000).astype(dtype), rng.random(200_000) < rate
    for step in (1, 2):
        selected = select_rows(values[::step], kept[::step])
        np.testing.assert_array_equal(selected, values[::step][kept[::step]], strict=True)


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
@pytest.mark.parametrize("text_type", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
def test_long_columns_are_filtered_in_order(text_type, share):
    rows = np.arange(600_003)
    is_kept = np.random.default_rng(0).random(len(rows)) < share
    is_kept[250_000:530_000] = False
    texts = select_rows(pa.array(rows).cast(pa.string()).cast(text_type), is_kept)
    assert to_numpy(texts, "texts").tolist() == list(map(str, rows[is_kept].tolist()))
    for numbers in (rows, rows.astype(np.uint8)):
        np.testing.assert_array_equal(select_rows(numbers, is_kept), numbers[is_kept])
