"""The join, on both backends, against the order that the test shuffled the rows into."""

import datetime
import uuid

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

from ctrmetrics import _kernels
from ctrmetrics.files import Column, FileError, Pair, Source

COLUMNS = {"row": Column("row_of", "number"), "name": Column("name", "text", optional=True)}


def as_uuids(numbers):
    stored = pa.array([uuid.UUID(int=int(each) << 60).bytes for each in numbers], pa.binary(16))
    return stored.view(pa.uuid())


def as_days(numbers):
    return pa.array(numbers.astype("M8[D]"))


KINDS = {
    "int64": lambda numbers: pa.array(numbers * -(2**40)),
    "int32": lambda numbers: pa.array(numbers.astype(np.int32)),
    "uint64": lambda numbers: pa.array(numbers.astype(np.uint64) + np.uint64(2**63 - 9)),
    "padded digits": lambda numbers: pa.array(
        [f"{each % 9:0{each // 9 % 9}}{each}" for each in numbers]
    ),
    "text": lambda numbers: pa.array([f"request-{each}" for each in numbers]),
    "uuid": as_uuids,
    "date": as_days,
}


@pytest.fixture
def join(tmp_path):
    """Joins two tables of ids, and returns which row on the right each on the left found."""

    def join(left, right, as_text=False):
        rows = np.arange(len(next(iter(right.values()))))
        names = pa.array([f"n{row}" if row else None for row in rows]).dictionary_encode()
        table = pa.table(right | {"row_of": rows, "name": names})
        parquet.write_table(table, tmp_path / "r", row_group_size=len(rows) // 3 + 1)
        (csv.write_csv if as_text else parquet.write_table)(pa.table(left), tmp_path / "l")
        found = Pair(Source(tmp_path / "l"), Source(tmp_path / "r"), list(left)).read(COLUMNS).table
        assert found["name"].to_pylist() == names.take(found["row"]).to_pylist()
        return found["row"].to_pylist()

    return join


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("as_text", [False, True])
def test_each_row_finds_its_own(backend, join, kind, as_text):
    order = np.random.default_rng(0).permutation(1000)
    left, right = KINDS[kind](order), KINDS[kind](np.arange(1000))
    if as_text and kind == "uuid":
        left = pa.array([str(each) for each in left.to_pylist()])
    assert join({"id": left}, {"id": right}, as_text) == order.tolist()


def test_several_columns_over_many_buckets(backend, join):
    def ids(numbers):
        # Laid end to end, 1 and 11 would meet 11 and 1.
        return {"a": (numbers // 300).astype(str), "b": numbers % 300, "c": numbers % 2 == 0}

    order = np.random.default_rng(1).permutation(140_000)
    assert join(ids(order), ids(np.arange(len(order)))) == order.tolist()


def test_times_in_different_units(join):
    times = [datetime.datetime(2026, 1, day) for day in (1, 2)]
    left, right = pa.array(times, pa.timestamp("ms")), pa.array(times[::-1], pa.timestamp("ns"))
    assert join({"id": left}, {"id": right}) == [1, 0]


def test_leading_zeros_make_another_id(join):
    with pytest.raises(FileError, match="the id '07' is not in"):
        join({"id": ["8", "07"]}, {"id": [7, 8]}, as_text=True)


@pytest.mark.parametrize("kind", KINDS)
def test_files_in_one_order_are_not_joined_but_still_checked(backend, join, kind, monkeypatch):
    repeating, distinct = ({"id": KINDS[kind](np.array(ids))} for ids in ([5, 6, 5], [5, 7, 6]))
    with pytest.raises(FileError, match=r"l, row 3, column 'id': the id .* is repeated \(1 id"):
        join(repeating, repeating)
    monkeypatch.delattr(_kernels.active(), "match_rows")
    assert join(distinct, distinct) == [0, 1, 2]


def test_a_join_cannot_be_streamed(tmp_path):
    (tmp_path / "t").write_text("id,p\n1,0.5\n")
    with pytest.raises(ValueError, match="needs all the rows at once"):
        Pair(Source(tmp_path / "t"), Source(tmp_path / "t"), ["id"]).batches({})


def test_the_hash_of_a_multiset(backend):
    def hashed(*ids):
        return _kernels.active().multiset_hash(pa.chunked_array([ids[:1], ids[1:]], pa.string()))

    assert (
        hashed("a", "b", "b") == hashed("b", "a", "b") == (hashed("b") + hashed("a", "b")) % 2**64
    )
    assert len({hashed("a", "b", "b"), hashed("a", "a", "b"), hashed("ab", "b"), hashed("a")}) == 4
