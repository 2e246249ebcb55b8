"""Work that runs ahead of its reader."""

import gzip
import subprocess
import sys
import threading

import pyarrow as pa
import pytest
from pyarrow import parquet

from ctrmetrics.files import Column, Source
from ctrmetrics.files.combine import source
from ctrmetrics.files.formats.detection import open_file
from ctrmetrics.files.locations import FileError, Place
from ctrmetrics.files.threads import work_ahead


def test_an_abandoned_reader_waits_for_no_thread():
    # Waiting can deadlock, since the garbage collector closes a generator on any thread.
    started, released = threading.Event(), threading.Event()

    def work(_):
        started.set()
        return released.wait(10)

    results = work_ahead(work, range(100))
    next(results)
    _, get_second = next(results)
    started.wait(10)
    results.close()
    released.set()
    assert get_second()


@pytest.mark.parametrize(("rows", "row_groups"), [(100, 1), (100, 4), (50_000, 1)])
def test_parts_start_no_threads_that_cannot_help(tmp_path, monkeypatch, rows, row_groups):
    for part in range(5):
        table = pa.table({"p": range(part * rows, (part + 1) * rows)})
        parquet.write_table(table, tmp_path / str(part), row_group_size=rows // row_groups)
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    table = Source(tmp_path).read({"p": Column("p", "number")}).table
    assert table["p"].to_pylist() == list(range(5 * rows))


@pytest.fixture
def reading_threads(monkeypatch):
    """Read parts of any size ahead. Gives the threads that opened the parts."""
    monkeypatch.setattr(source, "_LEAST_BYTES_AHEAD", 0)
    threads = set()

    def open_and_record(*arguments):
        threads.add(threading.current_thread())
        return open_file(*arguments)

    monkeypatch.setattr(source, "open_file", open_and_record)
    return threads


def write_mixed_parts(folder, count):
    """Part n has the scores 2 n and 2 n + 1, in one of three formats."""
    for part in range(count):
        low, high = 2 * part, 2 * part + 1
        if part % 3 == 0:
            (folder / f"{part:02}.csv").write_text(f"y,p\n0,{low}\n1,{high}\n")
        elif part % 3 == 1:
            text = f"p;y\n{low};0\n{high};1\n"
            (folder / f"{part:02}.csv.gz").write_bytes(gzip.compress(text.encode()))
        else:
            parquet.write_table(pa.table({"y": [0, 1], "p": [low, high]}), folder / f"{part:02}.pq")


def test_parts_that_are_read_ahead_keep_their_order_and_places(tmp_path, reading_threads):
    write_mixed_parts(tmp_path, 60)
    files, progress = Source(tmp_path), []
    rows = files.read({"p": Column("p", "number")}, progress.append)
    assert len(reading_threads) > 1
    assert rows.table["p"].to_pylist() == list(range(120))
    assert rows.place("p", 87) == Place(str(tmp_path / "43.csv.gz"), line=3, column="p")
    assert sum(progress) == files.size


def test_batches_in_fixed_memory_read_no_part_ahead(tmp_path, reading_threads):
    write_mixed_parts(tmp_path, 12)
    assert sum(map(len, Source(tmp_path).batches({"p": Column("p", "number")}))) == 24
    assert reading_threads == {threading.current_thread()}


@pytest.mark.usefixtures("reading_threads")
def test_the_first_damaged_part_is_named_though_a_later_one_fails_sooner(tmp_path):
    write_mixed_parts(tmp_path, 12)
    long_text = b"y,p\n" + b"0,0.5\n" * 500_000
    (tmp_path / "04.csv.gz").write_bytes(gzip.compress(long_text, 1)[:-20])
    (tmp_path / "05.pq").write_bytes(b"PAR1")
    with pytest.raises(FileError, match=r"04\.csv\.gz.* is damaged or cut short"):
        Source(tmp_path).read({"p": Column("p", "number")})


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("rows", [2, 100_000], ids=["small", "read ahead"])
def test_a_small_part_takes_the_decimal_mark_of_the_part_before_it(tmp_path, rows, whole):
    for day, text in enumerate(["y;p\n", "y;p\n" + "1;0.5\n" * rows, "y;p\n1;1.758\n"]):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "part.csv").write_text(text)
    *_, last = Source(tmp_path).batches({"p": Column("p", "number")}, whole=whole)
    assert last.table["p"].to_pylist() == [1.758]


_AFTER_THE_MAIN_THREAD = """
import threading
from ctrmetrics.files.threads import map_in_order

def work():
    threading.main_thread().join()
    print(*map_in_order(abs, [-1, -2, -3]))

threading.Thread(target=work).start()
"""


def test_a_thread_can_read_after_the_main_thread_has_returned():
    command = [sys.executable, "-c", _AFTER_THE_MAIN_THREAD]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("1 2 3\n", "")
