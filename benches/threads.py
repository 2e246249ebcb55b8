"""How much a second thread gains, and the share of the time in which only one thread has work.

That share is the time in which one of two cores is idle, so nothing else may run. It includes
Python's part, and the system's in mapping and freeing memory. Linux only.
"""

import os
import time
from pathlib import Path

import numpy as np
import timing
import workloads

import ctrmetrics

JOBS = {
    "auc": lambda log: ctrmetrics.auc(log["click"], log["new"]),
    "gauc": lambda log: ctrmetrics.gauc(log["click"], log["new"], log["user"]),
    "evaluate": lambda log: ctrmetrics.evaluate(
        log["click"],
        {"old": log["old"], "new": log["new"]},
        groups=log["user"],
        by={"slice": log["slice"]},
    ),
}
CORES = sorted(os.sched_getaffinity(0))[:2]
# The system counts idle time in hundredths of a second.
_MIN_SECONDS = 2
_ROUNDS = 3


def idle_seconds():
    lines = {each.split()[0]: each.split() for each in Path("/proc/stat").read_text().splitlines()}
    return sum(int(lines[f"cpu{core}"][4]) for core in CORES) / os.sysconf("SC_CLK_TCK")


def run(job, log, threads):
    """The best call's seconds, and the idle share of all the calls."""
    ctrmetrics.set_num_threads(threads)
    idle, ends = idle_seconds(), [time.perf_counter()]
    while ends[-1] - ends[0] < _MIN_SECONDS:
        job(log)
        ends.append(time.perf_counter())
    return np.diff(ends).min(), (idle_seconds() - idle) / (ends[-1] - ends[0])


def measure(job, log):
    rounds = [[run(job, log, threads) for threads in (1, 2)] for _ in range(_ROUNDS)]
    (alone, _), (together, share) = np.min(rounds, axis=0)
    return timing.duration(together), timing.ratio(alone, together), f"{share:.1%}"


def main():
    options = timing.command_line(__doc__, [10_000_000, 100_000_000], job=JOBS).parse_args()
    os.sched_setaffinity(0, CORES)
    lines = []
    for rows in options.rows:
        log = workloads.log(rows)
        lines += [[rows, name, *measure(JOBS[name], log)] for name in options.job]
    header = ["rows", "job", "on two threads", "gain over one", "one thread works"]
    print(timing.table(header, lines), timing.hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
