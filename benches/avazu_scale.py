"""Loads and fits a generated file of Avazu's shape, and reports the time and the peak memory.

The file takes 150 bytes a row, in a temporary folder that is removed at the end.
"""

import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import timing

import ctrmetrics
from ctrmetrics.baseline import LogisticRegression
from ctrmetrics.datasets import load_avazu
from ctrmetrics.datasets.avazu import FIELDS

# How many values each field can take. Where a second field is named, it decides this one.
SHAPE = {
    "C1": (7, None),
    "banner_pos": (7, None),
    "site_id": (4_700, None),
    "site_domain": (3_000, "site_id"),
    "site_category": (26, "site_domain"),
    "app_id": (8_500, None),
    "app_domain": (560, "app_id"),
    "app_category": (36, "app_domain"),
    "device_id": (6_000_000, None),
    "device_ip": (12_000_000, None),
    "device_model": (8_200, None),
    "device_type": (5, "device_model"),
    "device_conn_type": (4, None),
    "C14": (2_600, None),
    "C15": (8, "C14"),
    "C16": (9, "C14"),
    "C17": (435, "C14"),
    "C18": (4, "C17"),
    "C19": (68, "C17"),
    "C20": (172, None),
    "C21": (60, "C17"),
}
HOURS = 240
ANONYMOUS_SHARE = 0.82
BATCH_ROWS = 200_000
BYTES_PER_ROW = 150
GIGABYTE = 1e9


def skewed(rng, values, rows):
    """Zipf's law: value k, from 0, comes up about as often as 1 / (k + 1)."""
    return np.exp(rng.random(rows) * np.log(values + 1)).astype(np.uint32) - 1


class Population:
    """The fields' effects on a click, and how some fields follow from others."""

    def __init__(self, shape):
        rng = np.random.default_rng(0)
        self.shape = shape
        self.effects = {name: rng.normal(0, 0.25, size) for name, (size, _) in shape.items()}
        self.follows = {
            name: skewed(rng, size, shape[parent][0])
            for name, (size, parent) in shape.items()
            if parent
        }

    def draw(self, rng, rows):
        """Each field's codes, and the clicks: about one row in six."""
        codes = {}
        for name, (size, parent) in self.shape.items():
            codes[name] = self.follows[name][codes[parent]] if parent else skewed(rng, size, rows)
        logits = sum(self.effects[name][own] for name, own in codes.items())
        return codes, rng.logistic(size=rows) < logits - logits.mean() - 1.9


def as_hex(ids):
    """A row of eight hexadecimal digits for each id."""
    digits = ids.astype(">u4").tobytes().hex().encode()
    return np.frombuffer(digits, np.uint8).reshape(-1, 8)


def write_log(path, rows):
    population, rng = Population(SHAPE), np.random.default_rng(1)
    hours = [b"1410%02d%02d" % (21 + hour // 24, hour % 24) for hour in range(HOURS)]
    hours = np.frombuffer(b"".join(hours), np.uint8).reshape(HOURS, -1)
    with open(path, "wb") as file:
        file.write(",".join(["id", "click", *FIELDS]).encode() + b"\n")
        for start in range(0, rows, BATCH_ROWS):
            numbers = np.arange(start, min(rows, start + BATCH_ROWS))
            codes, clicks = population.draw(rng, len(numbers))
            codes["device_id"][rng.random(len(numbers)) < ANONYMOUS_SHARE] = 0
            cells = [np.tile(as_hex(numbers), 2), as_hex(clicks)[:, -1:]]
            cells.append(hours[numbers * HOURS // rows])
            for name in FIELDS[1:]:
                # Multiplying by an odd number scatters ids, and keeps their last digits apart.
                text = as_hex(codes[name] * np.uint32(0x9E3779B1) + np.uint32(0xA99F214A))
                is_hashed = name.startswith(("site", "app")) or SHAPE[name][0] > 4096
                cells.append(text if is_hashed else text[:, -1 - 2 * (SHAPE[name][0] > 16) :])
            comma = np.full((len(numbers), 1), ord(","), np.uint8)
            lines = np.hstack([part for cell in cells for part in (cell, comma)])
            lines[:, -1] = ord("\n")
            file.write(lines)


def measure(path):
    """Runs in a new process, so that the peak is not the generator's."""
    stages, last = [], time.perf_counter()

    def finished(stage, detail):
        nonlocal last
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / GIGABYTE
        stages.append(
            [stage, timing.duration(time.perf_counter() - last), f"{peak:.1f} GB", detail]
        )
        timing.progress(*stages[-1])
        last = time.perf_counter()

    data = load_avazu(path)
    values = sum(len(column.chunk(0).dictionary) for column in data.features)
    finished("load", f"{len(data):,} rows, {values:,} distinct values")
    train, test = split = data.split()
    finished("split", str(split))
    model = LogisticRegression(l2=10).fit(train.features, train.labels)
    assert model.converged_
    finished("fit", f"{model.n_iter_} Newton steps")
    predicted = model.predict_proba(test.features)[:, 1]
    finished("predict", "")
    metrics = ctrmetrics.evaluate(test.labels, {"base": predicted}, groups=test.groups)["base"]
    finished("evaluate", f"AUC {metrics.auc:.4f}, calibration {metrics.calibration_ratio:.3f}")
    return stages


def main():
    parser = timing.command_line(__doc__, [40_000_000])
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="where the file goes")
    arguments = parser.parse_args()
    print(timing.hardware())
    for rows in arguments.rows:
        needed, free = rows * BYTES_PER_ROW, shutil.disk_usage(arguments.folder).free
        if free < 1.2 * needed:
            sys.exit(
                f"{needed / GIGABYTE:.1f} GB of disk is needed, and {free / GIGABYTE:.1f} free"
            )
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            path = Path(folder, "train.csv")
            timing.progress("writing", path)
            write_log(path, rows)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                stages = pool.submit(measure, path).result()
            print(f"\nGenerated data, {path.stat().st_size / GIGABYTE:.2f} GB of CSV\n")
        print(timing.table(["stage", "time", "peak memory so far", "detail"], stages))


if __name__ == "__main__":
    main()
