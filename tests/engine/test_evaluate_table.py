"""`evaluate_table` gives `evaluate`'s report, from any kind of table."""

from dataclasses import replace

import duckdb
import nanoarrow
import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import dataset, parquet
from textbook import close_to, flat, make_log

from ctrmetrics import InputError, evaluate, evaluate_table
from ctrmetrics.files import Source

LOG = make_log(rows=3000)
SITES = np.array(["shop", "news", "blog"])[LOG.users % 3]
# One name that a query, a regular expression or a path into a struct would each misread.
NEW = '^new"; drop.table $'
TABLE = pa.table(
    {"y": LOG.y, "old": LOG.old, NEW: LOG.new, "user": LOG.users, "site": SITES}
    | {"hour": np.arange(3000) // 1500, "unread": [[1]] * 3000}
)
OPTIONS = {"label": "y", "scores": {"old": "old", "new": NEW}, "group": "user", "by": "site"}

SOURCES = {
    "mapping": lambda path: TABLE.to_pydict(),
    "pandas": pd.read_parquet,
    "Polars": pl.read_parquet,
    "lazy Polars": pl.scan_parquet,
    "DuckDB": lambda path: duckdb.connect().read_parquet(str(path)),
    "pyarrow": parquet.read_table,
    "dataset": dataset.dataset,
    "stream": lambda path: TABLE.to_reader(max_chunksize=700),
    "nanoarrow": lambda path: nanoarrow.ArrayStream(TABLE),
    "narwhals": lambda path: narwhals.from_native(pl.read_parquet(path)),
    "path": lambda path: path,
    "glob": lambda path: str(path.with_name("*.parquet")),
    "Source": Source,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    parquet.write_table(TABLE, found := tmp_path_factory.mktemp("log") / "log.parquet", 1000)
    return found


def without_bounds(report):
    return {key: leaf for key, leaf in flat(report).items() if "bounds" not in key}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_any_table(source, path, streaming):
    found = evaluate_table(source(path), **OPTIONS, streaming=streaming)
    expected = evaluate(
        LOG.y, {"old": LOG.old, "new": LOG.new}, groups=LOG.users, by={"site": SITES}
    )
    assert without_bounds(found) == close_to(without_bounds(expected), 1e-3 if streaming else 1e-9)


@pytest.mark.parametrize("by", [[("site", "hour")], "site+hour"])
def test_crossed_slices(by):
    slices = evaluate_table(TABLE, label="y", scores="old", by=by).slices["site+hour"]
    assert list(slices) == [(site, hour) for site in ("blog", "news", "shop") for hour in (0, 1)]
    rows = (SITES == "news") & (np.arange(3000) >= 1500)
    assert slices["news", 1]["old"].auc == evaluate(LOG.y[rows], LOG.old[rows])["model"].auc


def test_an_exact_name_wins_over_a_crossing():
    table = TABLE.append_column("site+hour", TABLE["y"])
    report = evaluate_table(table, label="y", scores="old", by="site+hour")
    assert list(report.slices["site+hour"]) == [False, True]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_conversion_model_is_judged_on_the_clicked_rows(streaming):
    bought = LOG.old > LOG.new
    table = TABLE.append_column("bought", pa.array(bought, mask=~LOG.y))
    found = evaluate_table(table, label="bought", scores="old", where="y", streaming=streaming)
    expected = evaluate(bought[LOG.y], {"old": LOG.old[LOG.y]})
    assert found.notes[0].code == "filtered_rows"
    assert without_bounds(replace(found, notes=())) == close_to(without_bounds(expected))
    with pytest.raises(InputError, match=rf"^bought\[{LOG.y.argmin()}\] is missing"):
        evaluate_table(table, label="bought", scores="old", streaming=streaming)


@pytest.mark.parametrize("first", [pa.array([7, 7]), pa.array([7.0, 7.0]), pa.array(["7", "7"])])
def test_streamed_parts_may_differ_in_the_type_of_their_ids(first, tmp_path):
    parts = [(first, [0.9, 0.2]), (pa.array([7, 7]), [0.15, 0.1])]
    for number, (user, p) in enumerate(parts):
        parquet.write_table(
            pa.table({"y": [1, 0], "p": p, "user": user}), tmp_path / f"{number}.parquet"
        )
    report = evaluate_table(tmp_path, label="y", scores="p", group="user", streaming=True)
    assert report["p"].gauc == 0.75


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        (TABLE, {"scores": "nwe"}, ValueError, "there is no column 'nwe'"),
        (TABLE, {"scores": LOG.new}, TypeError, "a column is given by its name"),
        (TABLE, {"scores": "y"}, ValueError, "both the label and a score"),
        (TABLE, {"scores": "site"}, (TypeError, InputError), "site"),
        (TABLE, {"where": "old"}, InputError, r"old\[0\] is .*true or false"),
        (TABLE, {"streaming": "no"}, TypeError, "streaming must be True or False"),
        (LOG.new, {}, TypeError, "source must be a data frame"),
    ],
)
def test_bad_arguments(source, options, error, words):
    with pytest.raises(error, match=words):
        evaluate_table(source, **{"label": "y", "scores": "old", **options})


@pytest.mark.parametrize("role", ["group", "by"])
def test_ids_that_differ_only_in_type_are_not_merged_by_streaming(role):
    table = {"y": [1, 0] * 2, "p": [0.9, 0.1] * 2, "id": [1, 1, "1", "1"]}
    with pytest.raises(ValueError, match="both 1 and '1'"):
        evaluate_table(table, label="y", scores="p", streaming=True, **{role: "id"})


def test_a_polars_column_of_nulls_is_the_missing_slice():
    table = pl.DataFrame({"y": [1, 0], "p": [0.9, 0.1]}).with_columns(site=None)
    report = evaluate_table(table, label="y", scores="p", by="site", require=None)
    assert list(report.slices["site"]) == [None]


@pytest.mark.parametrize("keyword", ["by", "search"])
@pytest.mark.parametrize("source", ["pyarrow", "path"])
def test_none_names_no_column_as_it_does_in_evaluate(tmp_path, source, keyword):
    parquet.write_table(TABLE, tmp_path / "log.parquet")
    table = SOURCES[source](tmp_path / "log.parquet")
    report = evaluate_table(table, label="y", scores="old", **{keyword: None})
    assert report == evaluate_table(table, label="y", scores="old")


def refilled_stream(columns, to_arrow, batch_rows):
    """A stream whose batches all lie in the same memory, as a careful loader's do."""
    buffers = {name: values[:batch_rows].copy() for name, values in columns.items()}
    batch = pa.record_batch({name: to_arrow(name, buffer) for name, buffer in buffers.items()})

    def batches():
        for start in range(0, len(LOG.y), batch_rows):
            for name, values in columns.items():
                buffers[name][:] = values[start : start + batch_rows]
            yield batch

    return pa.RecordBatchReader.from_batches(batch.schema, batches())


@pytest.mark.parametrize("intervals", [False, True])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_stream_may_fill_the_same_memory_for_every_batch(streaming, intervals):
    def to_arrow(name, values):
        is_coded = name == "site"
        return pa.DictionaryArray.from_arrays(values, sites) if is_coded else pa.array(values)

    sites = ["shop", "news", "blog"]
    columns = {"y": LOG.y.astype(np.int8), "old": LOG.old, NEW: LOG.new, "site": LOG.users % 3}
    stream = refilled_stream(columns, to_arrow, 500)
    options = OPTIONS | {"streaming": streaming, "intervals": intervals, "group": None}
    found, expected = (evaluate_table(source, **options) for source in (stream, TABLE))
    assert flat(found) == close_to(flat(expected))


def test_a_loader_that_knows_its_length_may_fill_the_same_memory_too():
    class Loader:
        def __len__(self):
            return len(LOG.y)

        def __arrow_c_stream__(self, requested_schema=None):
            columns = {"y": LOG.y.astype(np.int8), "old": LOG.old}
            return refilled_stream(columns, lambda _, values: values, 500).__arrow_c_stream__()

    found = evaluate_table(Loader(), label="y", scores="old")
    assert flat(found) == close_to(flat(evaluate(LOG.y, {"old": LOG.old})))


def test_a_stream_may_fill_the_same_dictionary_for_every_batch():
    def to_arrow(name, values):
        is_coded = name == "user"
        return pa.DictionaryArray.from_arrays(np.arange(500), values) if is_coded else values

    stream = refilled_stream({"y": LOG.y * 1, "old": LOG.old, "user": LOG.users}, to_arrow, 500)
    found = evaluate_table(stream, label="y", scores="old", group="user")
    assert flat(found) == close_to(flat(evaluate(LOG.y, {"old": LOG.old}, groups=LOG.users)))


def test_a_stream_of_lists_may_fill_the_same_memory_for_every_batch():
    def in_lists(_, values):
        return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 5), values)

    columns = {"y": LOG.y.astype(np.int8), "old": LOG.old}
    table = pa.table({name: in_lists(name, values) for name, values in columns.items()})
    found, expected = (
        evaluate_table(source, label="y", scores="old")
        for source in (refilled_stream(columns, in_lists, 500), table)
    )
    assert flat(found) == close_to(flat(expected))
