import json
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import workloads
from pyarrow import csv

from ctrmetrics.cli import main

ROWS = 3000


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words = [word for each in arguments for word in _words(each)]
        status = main(words)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


def _words(argument):
    """Text is split as a shell would; a path or a list of words is taken as it is."""
    if isinstance(argument, str):
        return argument.split()
    return argument if isinstance(argument, list) else [str(argument)]


@pytest.fixture
def report_of(run):
    """Runs ``ctrmetrics eval`` and returns its JSON."""

    def report_of(*arguments):
        done = run("eval", *arguments, "--format json")
        assert (done.status, done.err) == (0, "")
        return json.loads(done.out)

    return report_of


@pytest.fixture
def log(tmp_path):
    """Writes ``log.csv``, in which ``new`` is clearly the better model, and returns its columns."""
    rng = np.random.default_rng(1)
    labels, scores = workloads.make("ctr", ROWS, np.float64)
    logits = np.log(scores / (1 - scores))
    columns = {
        "label": labels.astype(int),
        "old": workloads.sigmoid(logits + rng.standard_normal(ROWS)),
        "new": scores,
        "logit": logits,
        "user": np.char.add("u", rng.integers(100, size=ROWS).astype(str)),
        "site": rng.choice(["a", "b", "c"], ROWS),
        "weight": workloads.weights(ROWS),
    }
    csv.write_csv(pa.table(columns), tmp_path / "log.csv")
    return columns
