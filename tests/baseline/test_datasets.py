"""The loaders, on files written here and on the heads of the published ones."""

import gzip
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ctrmetrics as cm
from ctrmetrics.baseline import LogisticRegression
from ctrmetrics.datasets import collecting, load_avazu, load_criteo, load_movielens
from ctrmetrics.datasets.avazu import FIELDS
from ctrmetrics.files import FileError


def avazu_frame(**columns):
    return pd.DataFrame({"id": 0, "click": 1, **dict.fromkeys(FIELDS, "1"), **columns})


def criteo_line(count="1", field="68fd1e64", label="0"):
    return "\t".join([label, count, *"0" * 12, field, *["05db9164"] * 25]) + "\n"


def written(path, text):
    path.write_text(text)
    return path


def test_avazu_ids_stay_text_and_users_are_recovered(tmp_path):
    frame = avazu_frame(
        hour=[14102123, 14102200, 14102200, 14102200, 14102200],
        site_id=["00000007", "7", "1e000003", "1000", "7"],
        device_id=["a99f214a", "a99f214a", "a99f214a", "d1", "d1"],
        device_ip=["i1", "i1", "i1", "i1", "i2"],
        device_model=["m1", "m2", "m1", "m1", "m1"],
    )
    path = tmp_path / "train.gz"
    path.write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    read = []
    data = load_avazu(path, progress=read.append)
    assert sum(read) == path.stat().st_size
    assert data.features.column_names == list(FIELDS)
    assert all(pa.types.is_dictionary(kind) for kind in data.features.schema.types)
    assert data.features["site_id"].to_pylist() == list(frame["site_id"])
    assert data.features["hour"].to_pylist() == [23, 0, 0, 0, 0]
    assert data.groups.to_pylist() == ["i1/m1", "i1/m2", "i1/m1", "d1", "d1"]
    split = data.split()
    assert (split.by, split.boundary) == ("time", np.datetime64("2014-10-22T00"))


@pytest.mark.parametrize("hour", [14103200, 14102124, 141021, 14102100.5, 2014102100])
def test_a_bad_hour_names_its_line(tmp_path, hour):
    avazu_frame(hour=[14102100, hour]).to_csv(tmp_path / "train.csv", index=False)
    with pytest.raises(FileError, match=f"line 3, column 'hour': {hour} is not an hour"):
        load_avazu(tmp_path / "train.csv")


def test_avazus_file_without_labels_is_refused(tmp_path):
    avazu_frame(hour=[14103100]).drop(columns="click").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(FileError, match="click"):
        load_avazu(tmp_path / "test.csv")


def test_criteo_counts_are_bucketed_and_gaps_kept(tmp_path):
    small, large = [-2, -1, 0, 1, 2], [3, 4, 5, 100, 23_159_456]
    lines = [criteo_line(str(count)) for count in small + large]
    data = load_criteo(written(tmp_path / "train.txt", criteo_line("", "") + "".join(lines)))
    buckets = [2 + math.floor(math.log(count) ** 2) for count in large]
    assert data.features["I1"].to_pylist() == [None, *small, *buckets]
    assert data.features["C1"].to_pylist() == [None] + ["68fd1e64"] * 10
    assert (data.groups, data.time, data.split().by) == (None, None, "order")


def test_criteo_rows_may_end_in_a_separator(tmp_path):
    text = (criteo_line("2") + criteo_line("1")).replace("\n", "\t\n")
    assert load_criteo(written(tmp_path / "train.txt", text)).features["I1"].to_pylist() == [2, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (criteo_line()[2:] * 3, "has 39 columns, but Criteo's training data has 40"),
        (criteo_line() + criteo_line("0.5"), "line 2, column 2: 0.5 is not a count"),
        (criteo_line() + criteo_line("inf"), "line 2, column 2: inf is not a count"),
        (criteo_line() + criteo_line(label="2"), "line 2, column 1: '2' is not a label"),
        (criteo_line() * 3 + criteo_line()[:50], "line 4"),
    ],
    ids=["no labels", "fraction", "infinity", "label", "cut short"],
)
def test_damaged_criteo_files(tmp_path, text, message):
    with pytest.raises(FileError, match=message):
        load_criteo(written(tmp_path / "train.txt", text))


@pytest.mark.parametrize(
    ("name", "header", "separator"),
    [
        ("ratings.csv", "userId,movieId,rating,timestamp\n", ","),
        ("ratings.dat", "", "::"),
        ("u.data", "", "\t"),
    ],
)
def test_movielens_in_each_published_format(tmp_path, name, header, separator):
    rows = ["1 10 3 978300760", "1 20 3.5 978300761", "2 10 5 86400"]
    path = written(tmp_path / name, header + "\n".join(rows).replace(" ", separator))
    data = load_movielens(path)
    assert data.features.to_pydict() == {"userId": list("112"), "movieId": ["10", "20", "10"]}
    assert data.groups.to_pylist() == list("112")
    assert data.time[2] == np.datetime64("1970-01-02")
    assert data.labels.tolist() == [0, 1, 1]
    assert load_movielens(path, threshold=4).labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1::2::3\n", "has 3 columns, but MovieLens ratings have 4"),
        ("1::2::978300760::4\n", "line 1, column 3: 978300760 is not a rating"),
        ("1::2::3::4\n1::2::nan::4\n", "line 2, column 3"),
        ("1::2::3::978300760000\n", "not in seconds"),
        ("movieId,title,genres\n1,Heat,Crime\n", "userId"),
    ],
)
def test_other_files_are_not_taken_for_movielens_ratings(tmp_path, text, message):
    with pytest.raises(FileError, match=message):
        load_movielens(written(tmp_path / "ratings.dat", text))


def test_slices_and_parts_share_one_numbering(tmp_path, monkeypatch):
    monkeypatch.setattr(collecting, "_SLICE_ROWS", 200)
    rng = np.random.default_rng(0)
    ids = [f"{each:08x}" if each % 9 else None for each in rng.zipf(1.1, 1500)] + [None] * 150
    for part in range(11):
        lines = (criteo_line(field=each or "") for each in ids[150 * part : 150 * part + 150])
        written(tmp_path / f"day_{part}", "".join(lines))
    column = load_criteo(tmp_path).features["C1"].chunk(0)
    assert column.to_pylist() == ids
    assert sorted(column.dictionary.to_pylist()) == sorted(set(ids) - {None})


def test_a_parquet_copy_loads_like_the_text(tmp_path):
    frame = avazu_frame(hour=[14102100, 14102101], site_id=pd.Categorical(["b", "a"]), C1=[5, 6])
    frame.to_parquet(tmp_path / "train.parquet")
    features = load_avazu(tmp_path / "train.parquet").features
    assert features.select(["site_id", "C1"]).to_pydict() == {"site_id": ["b", "a"], "C1": [5, 6]}


def test_the_head_of_avazu(real_data, backend):
    data = load_avazu(real_data / "avazu_head.csv")
    assert (len(data), data.labels.sum()) == (9999, 1706)
    train, test = split = data.split(1999 / 9999)
    assert (split.by, split.boundary) == ("order", 8000)

    model = LogisticRegression(l2=10).fit(train.features, train.labels)
    predicted = model.predict_proba(test.features)[:, 1]
    assert cm.auc(test.labels, predicted) == pytest.approx(0.723394, abs=1e-6)
    assert cm.log_loss(test.labels, predicted) == pytest.approx(0.406253, abs=1e-6)

    four = data.features.select(["device_type", "C1", "C15", "C16"]).to_pandas().astype(float)
    logits = LogisticRegression(l2=0).fit(four[:8000], train.labels).decision_function(four[8000:])
    assert cm.auc(test.labels, logits) == pytest.approx(0.544466, abs=1e-6)


def test_the_head_of_criteo(real_data):
    path = real_data / "criteo_head.tsv"
    data, expected = load_criteo(path), pd.read_csv(path, sep="\t", header=None, dtype=str)
    assert data.labels.tolist() == expected[0].astype(int).tolist()
    assert [column.null_count for column in data.features] == expected.isna().sum().tolist()[1:]
    assert data.features["C26"].drop_null().to_pylist() == expected[39].dropna().tolist()


def test_the_small_movielens(real_data):
    data = load_movielens(real_data / "ml-latest-small" / "ratings.csv")
    assert (len(data), data.labels.sum()) == (100_836, 61_716)


def test_criteo_goes_by_the_usual_names_where_a_header_has_them(tmp_path):
    cells = {f"I{n}": n % 2 for n in range(1, 14)} | {f"C{n}": f"c{n}" for n in range(1, 27)}
    cells |= {"Label": 0, "day": 3}
    path = tmp_path / "train.csv"
    path.write_text(f"{','.join(cells)}\n{','.join(map(str, cells.values()))}\n")
    data = load_criteo(path)
    assert data.labels.tolist() == [0]
    assert data.features.select(["I1", "C1"]).to_pylist() == [{"I1": 1, "C1": "c1"}]
