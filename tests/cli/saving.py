"""Four rows with a known AUC, and ways to save them."""

from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

# Three of the four pairs are in order.
Y, P, AUC = [1, 0, 1, 0], [0.9, 0.5, 0.4, 0.1], 0.75
CSV = "y,p\n" + "".join(f"{y},{p}\n" for y, p in zip(Y, P, strict=True))
NAMES = "--label y --score p"


def write(files):
    """Save text, bytes, or a mapping of columns as Parquet, under each name."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            parquet.write_table(pa.table(content), name)
        else:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def lines(form):
    """The four rows, each written as ``form`` has its ``y``, ``p`` and ``row`` from 1."""
    rows = enumerate(zip(Y, P, strict=True), 1)
    return "".join(form.format(y=y, p=p, row=row) + "\n" for row, (y, p) in rows)


def rows_and_auc(report):
    (metrics,) = report["models"].values()
    return metrics["rows"], metrics["auc"]


def refusal(done):
    """The message of a run that must have refused its input."""
    assert (done.status, done.out) == (2, "")
    return done.err
