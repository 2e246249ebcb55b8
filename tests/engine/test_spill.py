"""The temporary file of a streamed report: what it stores, how large it is and how it is read."""

import os
import subprocess
import sys

import numpy as np
import pytest

import ctrmetrics
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._engine.rows.roles import LABELS
from ctrmetrics._engine.sources.spill import Spill

BATCH_ROWS = 2000


def random_batch(rng, rows):
    columns = {LABELS: rng.random(rows) < 0.5}
    return Batch(columns | {kind: rng.integers(100, size=rows).astype(kind) for kind in "Bfq"})


def test_batches_come_back_whole_when_their_space_is_used_again():
    rng, spill, held = np.random.default_rng(0), Spill(), []
    for _ in range(300):
        if held and rng.random() < 0.6:
            stored, expected = held.pop(rng.integers(len(held)))
            np.testing.assert_equal(spill.take([stored]).result().columns, expected.columns)
        else:
            batch = random_batch(rng, rng.integers(200))
            cut = int(rng.integers(len(batch) + 1))
            parts = batch.rows(0, cut), batch.rows(cut)
            held += zip(spill.write(batch, [0, cut, len(batch)]), parts, strict=True)
    for stored, expected in held:
        np.testing.assert_equal(spill.read([stored]).result().columns, expected.columns)
    spill.close()


@pytest.fixture
def streamed(monkeypatch):
    """Stream so many batches. Return the reads of the file, its bytes and the largest batch."""
    monkeypatch.setattr("ctrmetrics._engine.rows.packing.BATCH_ROWS", BATCH_ROWS)
    monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", BATCH_ROWS)
    monkeypatch.setattr("ctrmetrics._engine.sources.streamed._BUCKETS", 8)
    read, reads = Spill.read, []

    def logged_read(spill, pieces):
        spill.wait()
        size = os.fstat(spill._file.fileno()).st_size
        reads.extend((len(piece.extents), size, piece.rows) for piece in pieces)
        return read(spill, pieces)

    monkeypatch.setattr(Spill, "read", logged_read)

    def run(batches):
        rng, rows = np.random.default_rng(0), batches * BATCH_ROWS
        log = {"y": rng.random(rows) < 0.2, "p": rng.random(rows, np.float32)}
        log["user"] = rng.integers(rows // 10, size=rows)
        reads.clear()
        options = {"label": "y", "scores": "p", "group": "user", "metrics": "gauc"}
        report = ctrmetrics.evaluate_table(log, streaming=True, **options)
        assert report["p"].gauc == pytest.approx(ctrmetrics.gauc(*log.values()), abs=1e-12)
        extents, sizes, batch_rows = np.transpose(reads)
        return extents.sum(), sizes.max(), batch_rows.max()

    return run


def test_the_reads_grow_in_proportion_to_the_rows(streamed):
    # Both sizes split each bucket once more. Quadratic growth would give 16 times the reads.
    (few, _, _), (many, _, _) = streamed(12), streamed(48)
    assert many < 5 * few


def test_the_file_holds_each_row_once_and_no_batch_exceeds_its_limit(streamed):
    _, size, largest_batch = streamed(80)
    assert size == 80 * BATCH_ROWS * (1 + 4 + 8)
    assert largest_batch <= BATCH_ROWS


def small_log(rows=3 * BATCH_ROWS):
    rng = np.random.default_rng(0)
    return {"y": (rng.random(rows) < 0.2).astype(np.int8), "p": rng.random(rows)}


def test_the_file_is_read_with_the_callers_backend(monkeypatch):
    backends = []
    monkeypatch.setattr(
        "ctrmetrics._engine.sources.spill.concatenate",
        lambda batches: backends.append(ctrmetrics.backend()) or batches[0],
    )
    with ctrmetrics.use_backend("numpy"):
        ctrmetrics.evaluate_table(small_log(), label="y", scores="p", streaming=True)
    assert set(backends) == {"numpy"}


_AFTER_THE_MAIN_THREAD = """
import threading
import ctrmetrics

def stream():
    log = {"y": [1, 0, 1, 0], "p": [0.9, 0.2, 0.4, 0.5]}
    print(ctrmetrics.evaluate_table(log, label="y", scores="p", streaming=True)["p"].auc)

stream()
threading.Thread(target=lambda: (threading.main_thread().join(), stream())).start()
"""


def test_a_thread_can_stream_after_the_main_thread_has_returned():
    command = [sys.executable, "-c", _AFTER_THE_MAIN_THREAD]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == (["0.75", "0.75"], "")
