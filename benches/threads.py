"""How much a second thread gains, and the share of the time in which only one thread has work.

An idle thread sleeps, so on two threads that share is 2 minus processor time over wall time.
It includes Python's part, and the system's in mapping and freeing memory.
"""

import time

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
_BUDGET_SECONDS = 5
_MIN_ROUNDS = 2


def clocks(job, log, threads):
    ctrmetrics.set_num_threads(threads)
    wall, processor = time.perf_counter(), time.process_time()
    job(log)
    return time.perf_counter() - wall, time.process_time() - processor


def measure(job, log):
    rounds, start = [], time.perf_counter()
    while len(rounds) < _MIN_ROUNDS or time.perf_counter() - start < _BUDGET_SECONDS:
        rounds.append([clocks(job, log, threads) for threads in (1, 2)])
    (alone, _), (wall, processor) = map(min, zip(*rounds, strict=True))
    return timing.duration(wall), timing.ratio(alone, wall), f"{2 - processor / wall:.1%}"


def main():
    options = timing.command_line(__doc__, [10_000_000, 100_000_000], job=JOBS).parse_args()
    lines = []
    for rows in options.rows:
        log = workloads.log(rows)
        lines += [[rows, name, *measure(JOBS[name], log)] for name in options.job]
    header = ["rows", "job", "on two threads", "gain over one", "one thread works"]
    print(timing.table(header, lines), timing.hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
