"""Timing, memory and tables for the benchmarks."""

import argparse
import ctypes
import gc
import math
import multiprocessing
import os
import platform
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import ctrmetrics

# Long enough that the clock's own cost and resolution do not count.
_SAMPLE_SECONDS = 0.005
# More rows than a branch predictor can learn: on one repeated small array, it halves a sort's time.
_ROTATED_ROWS = 500_000
_MAX_ROTATED_INPUTS = 512


def rotation(make, rows):
    """Return ``make(seed)`` for as many seeds as keep an input of this size from being learnt."""
    count = min(math.ceil(_ROTATED_ROWS / max(rows, 1)), _MAX_ROTATED_INPUTS)
    return [make(seed) for seed in range(count)]


def best_times(calls, inputs=((),), *, rounds=5, budget=1.0):
    """Return each named call's best seconds, and its answer on the first input.

    ``inputs`` holds tuples of arguments, which are used in turn. The calls take turns too, so that
    a drift in the machine's speed touches them alike. One that has used ``budget`` seconds stops.
    """
    best, answers, spent, turn = {}, {}, {}, dict.fromkeys(calls, 1)
    for name, call in calls.items():
        start = time.perf_counter()
        answers[name] = call(*inputs[0])
        best[name] = spent[name] = time.perf_counter() - start
    for _ in range(rounds):
        for name, call in calls.items():
            if spent[name] < budget:
                count = math.ceil(_SAMPLE_SECONDS / best[name])
                batch = [inputs[(turn[name] + step) % len(inputs)] for step in range(count)]
                seconds = _time_batch(call, batch)
                best[name] = min(best[name], seconds / count)
                spent[name] += seconds
                turn[name] += count
    return best, answers


def _time_batch(call, batch):
    gc.disable()
    try:
        start = time.perf_counter()
        for arguments in batch:
            call(*arguments)
        return time.perf_counter() - start
    finally:
        gc.enable()


def extra_memory(call, *arguments):
    """Return the bytes that a call adds at its peak, measured in a forked child. Linux only.

    A block that ctrmetrics kept from an earlier call counts in full, used or not.
    """
    kept = _status_bytes("LazyFree", "smaps_rollup")
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def measure():
        ctypes.CDLL(None).malloc_trim(0)  # freed but resident memory would be used again unseen
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        before = _status_bytes("RssAnon") - kept
        call(*arguments)
        code = _status_bytes("RssFile")  # which a child maps anew as it runs
        sender.send(max(_status_bytes("VmHWM") - code - before, 0))

    child = context.Process(target=measure)
    child.start()
    sender.close()
    try:
        return receiver.recv()
    finally:
        child.join()


def _status_bytes(field, file="status"):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self", file).read_text())[1])


def check_agreement(answers, tolerance=1e-9):
    """Stop the benchmark unless every named answer is close to the first."""
    (first, expected), *others = answers.items()
    for name, found in others:
        np.testing.assert_allclose(
            found, expected, rtol=tolerance, atol=tolerance, err_msg=f"{name} against {first}"
        )


def duration(seconds):
    unit, size = next(
        (pair for pair in (("s", 1), ("ms", 1e-3)) if seconds >= pair[1]), ("µs", 1e-6)
    )
    return f"{figure(seconds / size)} {unit}"


def ratio(theirs, ours):
    return f"{figure(theirs / ours)}x"


def figure(value):
    """Three significant digits, without an exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def table(header, rows):
    """Return a Markdown table. Columns of numbers align to the right."""
    lines = [[f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in (header, *rows)]
    columns = []
    for title, *cells in zip(*lines, strict=True):
        width = max(3, *map(len, (title, *cells)))
        numeric = all(re.match(r"[-+]?\d|-?$", cell) for cell in cells)
        title, *cells = (c.rjust(width) if numeric else c.ljust(width) for c in (title, *cells))
        columns.append([title, "-" * (width - 1) + (":" if numeric else "-"), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def processor():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.machine()


def hardware():
    """One line on the machine and the software."""
    return (
        f"{processor()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}, numpy {np.__version__}, "
        f"{ctrmetrics.backend()} backend on {ctrmetrics.get_num_threads()} threads"
    )


def row_count(text):
    """Read ``1e7`` or ``10_000_000`` from a command line."""
    return int(float(text))


@contextmanager
def release_process(folder):
    """A process that imports ctrmetrics from a folder, as ``pip install --target`` leaves it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with mock.patch.object(sys, "path", [str(folder), *sys.path]):
            imported = process.submit(_imported_from).result()
        if not imported.is_relative_to(Path(folder).resolve()):
            sys.exit(f"{folder} holds no ctrmetrics")
        yield process


def _imported_from():
    return Path(ctrmetrics.__file__).resolve()


def command_line(description, rows, **filters):
    """Return a parser of ``--rows``, and of an option for each filter, to pick among its values."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rows", type=row_count, nargs="+", default=rows)
    for name, values in filters.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(values), default=list(values))
    return parser


def progress(*words):
    """Show a terminal what is being timed."""
    if sys.stderr.isatty():
        print("\x1b[K", *words, end="\r", file=sys.stderr, flush=True)
