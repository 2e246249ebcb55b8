"""Life inside a user's process: forks, threads, signals, memory limits and settings."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import workloads
from definitions import exact_auc
from metric_table import METRICS

import ctrmetrics as cm

needs_rust = pytest.mark.skipif(cm.backend() != "rust", reason="a promise of the Rust backend")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")

# Enough rows for every kernel to use threads.
LARGE = 400_000
# Only a hang takes this long.
HANG_SECONDS = 120
# Processor time in which two threads look for signals several times.
LONG_CALL_SECONDS = 0.8


def in_child(scenario, *arguments, start="spawn"):
    """Run a function where a crash or a hang fails only one test."""
    child = multiprocessing.get_context(start).Process(target=scenario, args=arguments)
    child.start()
    child.join(HANG_SECONDS)
    child.kill()
    assert child.exitcode == 0


def large_log(rows=LARGE):
    return *workloads.make("ctr", rows), workloads.groups("whale", rows), workloads.weights(rows)


def compute_then_fork(generations):
    labels, scores, ids, _ = large_log()
    cm.set_num_threads(2)
    assert cm.auc(labels, scores) == float(exact_auc(labels, scores))
    assert 0.7 < cm.gauc(labels, scores, ids) < 0.8
    if generations:
        in_child(compute_then_fork, generations - 1, start="fork")


@needs_rust
@needs_linux
def test_children_and_grandchildren_of_a_fork_compute():
    in_child(compute_then_fork, 2)


@contextlib.contextmanager
def meanwhile(action):
    """Repeat an action on another thread."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            action()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        repeating.result()


def fork_during_calls():
    labels, scores, *_ = large_log()
    expected = float(exact_auc(labels, scores))

    def compute():
        assert cm.auc(labels, scores) == expected

    with meanwhile(compute):
        for _ in range(20):
            in_child(compute, start="fork")


@needs_rust
@needs_linux
def test_fork_while_another_thread_computes():
    in_child(fork_during_calls)


def fork_during_updates():
    labels, scores, *_ = large_log()
    state = cm.StreamingAUC()

    def use():
        # A copy that was made halfway through an update cannot be trusted.
        with contextlib.suppress(RuntimeError):
            state.update(labels, scores)
            assert state.compute() == pytest.approx(float(exact_auc(labels, scores)), abs=1e-4)

    with meanwhile(partial(state.update, labels, scores)):
        for _ in range(10):
            in_child(use, start="fork")


@needs_rust
@needs_linux
def test_a_state_that_was_being_updated_does_not_hang_a_fork():
    in_child(fork_during_updates)


@needs_rust
def test_python_threads_at_once_while_the_thread_count_changes():
    logs = [workloads.make(name, LARGE) for name in ("ctr", "rare", "tied", "logits")]
    expected, threads = [float(exact_auc(*log)) for log in logs], cm.get_num_threads()

    def compute(turn):
        cm.set_num_threads(1 + turn % 3)
        return cm.auc(*logs[turn % 4])

    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(compute, range(40))) == expected * 10
    finally:
        cm.set_num_threads(threads)


def watch_for_the_gil():
    labels, scores, _, weights = large_log()
    cm.auc(labels, scores, sample_weight=weights)
    sys.setswitchinterval(HANG_SECONDS)  # from now on, only giving up the GIL lets another run
    turns = []
    with meanwhile(lambda: turns.append(time.sleep(0.0001))):
        turns.clear()
        for _ in range(20):
            cm.auc(labels, scores, sample_weight=weights)
        assert turns


@needs_rust
def test_other_threads_run_during_a_call():
    in_child(watch_for_the_gil)


def change_arrays_during_calls():
    labels, scores, ids, weights = log = large_log()
    originals, rng = [column.copy() for column in log], np.random.default_rng(0)

    def scribble():
        rows = slice(*np.sort(rng.integers(LARGE, size=2)))
        labels[rows], ids[rows], weights[rows] = rng.integers(2, size=3)
        scores[rows] = rng.choice([0, 1e-30, 0.5, 1, 1, 1, np.nan])
        for column, original in zip(log, originals, strict=True):
            np.copyto(column, original)

    with meanwhile(scribble):
        for metric in METRICS:
            for columns in (log, log[:3]) * 2:
                # Any number may come out. A panic is neither of these errors.
                with contextlib.suppress(ValueError, RuntimeError), np.errstate(all="ignore"):
                    metric(*columns)
    assert cm.auc(labels, scores) == float(exact_auc(labels, scores))


@needs_rust
def test_array_that_changes_during_a_call_cannot_crash_it():
    in_child(change_arrays_during_calls)


def interrupt_a_long_call():
    cm.set_num_threads(2)
    rows, whole = 20_000_000, 0
    while whole < LONG_CALL_SECONDS:
        scores = np.random.default_rng(0).random(rows)
        call = partial(cm.average_precision, scores > scores[::-1], scores, sample_weight=scores)
        start = time.process_time()
        call()
        rows, whole = 2 * rows, time.process_time() - start

    # Ctrl-C's own handler, set off by the processor's time, which a busy machine does not stretch.
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_PROF, whole / 20)
    with pytest.raises(KeyboardInterrupt):
        call()
    assert time.process_time() - start - whole < 0.6 * whole

    labels, scores, *_ = large_log()
    assert cm.auc(labels, scores) == float(exact_auc(labels, scores))


@needs_rust
@needs_linux
def test_ctrl_c_ends_a_call_early():
    in_child(interrupt_a_long_call)


def compute_under_a_limit(metric, log, spare):
    import resource

    pages = int(Path("/proc/self/statm").read_text().split()[0])
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + spare, before[1]))
    try:
        return metric(*log)
    except MemoryError:
        return None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def run_out_of_memory():
    log, refused = large_log(1_000_000), 0
    for function in (
        partial(cm.roc_curve, max_points=10**6),
        partial(cm.calibration_curve, bins=10**6),
    ):
        for mib in (8, 16, 24, 32):
            compute_under_a_limit(function, log[:2], mib << 20)
    for metric in METRICS:
        outcomes = [compute_under_a_limit(metric, log, mib << 20) for mib in (1, 4, 16, 32)]
        expected = metric(*log)
        for found in outcomes:
            if found is None:
                refused += 1
            else:
                np.testing.assert_array_equal(found, expected)
    assert refused


@needs_rust
@needs_linux
def test_lack_of_memory_is_a_memory_error(monkeypatch):
    # Keeps glibc from holding address space in reserve, where the limit would not reach it.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "65536")
    in_child(run_out_of_memory)


REPORT = (
    "import ctrmetrics as cm; print(cm.backend(), cm.get_num_threads(), cm.auc([0, 1], [1, 2]))"
)
WITHOUT_EXTENSION = "import sys; sys.modules['ctrmetrics._core'] = None; "


def python(program, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CTRMETRICS_", "OMP_"))}
    settings = {f"CTRMETRICS_{name}": value for name, value in settings.items()}
    command = [sys.executable, "-W", "always", "-c", program]
    return subprocess.run(command, env=inherited | settings, capture_output=True, text=True)


@needs_rust
def test_a_daemon_thread_in_a_long_call_ends_in_silence():
    done = python("""
import threading, time, numpy as np, ctrmetrics as cm
scores = np.random.default_rng(0).random(5_000_000)
def compute():
    while True:
        cm.average_precision(scores > scores[::-1], scores, sample_weight=scores)
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.5)
slow = SlowExit()
threading.Thread(target=compute, daemon=True).start()
time.sleep(0.1)
""")
    assert (done.returncode, done.stderr) == (0, "")


def test_extension_is_built():
    """Without it the library falls back, and the tests of the Rust backend would all be skipped."""
    assert cm.backend() == (os.environ.get("CTRMETRICS_BACKEND") or "rust")


def test_missing_extension_warns_once_and_falls_back():
    done = python(WITHOUT_EXTENSION + REPORT + "; cm.set_num_threads(2); cm.auc([0, 1], [1, 2])")
    assert (done.returncode, done.stdout) == (0, "numpy 1 1.0\n")
    assert done.stderr.count("slower numpy backend") == 1


def test_asking_for_rust_does_not_fall_back():
    assert "ModuleNotFoundError" in python(WITHOUT_EXTENSION + REPORT, BACKEND="rust").stderr


def test_asking_for_numpy_is_silent():
    done = python(WITHOUT_EXTENSION + REPORT, BACKEND="numpy")
    assert (done.stdout, done.stderr) == ("numpy 1 1.0\n", "")


@needs_rust
def test_thread_count_from_the_environment():
    assert python(REPORT, NUM_THREADS="3").stdout == "rust 3 1.0\n"


@needs_rust
@needs_linux
def test_default_thread_count_is_the_cores_that_the_process_may_use():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert python(pin + REPORT).stdout == "rust 1 1.0\n"


def threads_under_openmp(value, **settings):
    done = python(f"import os; os.environ['OMP_NUM_THREADS'] = {value!r}; {REPORT}", **settings)
    return int(done.stdout.split()[1])


@needs_rust
@pytest.mark.parametrize(("value", "threads"), [("1", 1), (" 5 ", 5), ("7,2", 7)])
def test_thread_count_follows_openmp(value, threads):
    assert threads_under_openmp(value) == threads


@needs_rust
def test_own_thread_count_wins_over_openmp():
    assert threads_under_openmp("1", NUM_THREADS="3") == 3


@needs_rust
def test_useless_openmp_count_is_ignored():
    found = {threads_under_openmp(value) for value in ("", "0", "-2", "many", ",2", "99999999")}
    assert found == {int(python(REPORT).stdout.split()[1])}


@pytest.mark.parametrize(
    ("name", "value"), [("BACKEND", "gpu"), ("NUM_THREADS", "0"), ("NUM_THREADS", "many")]
)
def test_bad_setting_is_named(name, value):
    assert f"ValueError: CTRMETRICS_{name} must be" in python(REPORT, **{name: value}).stderr


@pytest.mark.parametrize("count", [0, -1, 10**6])
def test_bad_thread_count_is_refused(count):
    with pytest.raises(ValueError, match="number of threads"):
        cm.set_num_threads(count)


@needs_rust
def test_thread_count_is_for_the_whole_process_whatever_the_backend():
    threads = cm.get_num_threads()
    with cm.use_backend("numpy"):
        cm.set_num_threads(threads + 1)
    found = cm.get_num_threads()
    cm.set_num_threads(threads)
    assert found == threads + 1


@needs_rust
def test_use_backend_holds_for_one_block_of_one_thread():
    with ThreadPoolExecutor(1) as other:
        other.submit(cm.backend).result()
        with contextlib.suppress(KeyError), cm.use_backend("numpy"):
            assert (cm.backend(), other.submit(cm.backend).result()) == ("numpy", "rust")
            raise KeyError
    assert cm.backend() == "rust"
