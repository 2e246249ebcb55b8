"""The classic first CTR model, and how much better all of Avazu's fields do.

    zcat train.gz | head -n 10000 > avazu_head.csv
    python avazu_tutorial.py avazu_head.csv

Without a file it runs on a made-up log with the same columns. It draws roc.png.
"""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import ctrmetrics
from ctrmetrics import plot
from ctrmetrics.baseline import LogisticRegression
from ctrmetrics.datasets import load_avazu
from ctrmetrics.datasets.avazu import FIELDS

FOUR = ["device_type", "C1", "C15", "C16"]


def made_up_log(rows=10_000):
    rng = np.random.default_rng(0)
    columns = {name: rng.zipf(1.5, rows) % (4 if name in FOUR else 200) for name in FIELDS}
    logits = (
        sum(rng.normal(0, 0.3, 200)[values] for values in columns.values()) + columns["C16"] / 3
    )
    columns["click"] = rng.logistic(size=rows) < logits - logits.mean() - 1.8
    columns["hour"] = np.full(rows, 14102100)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.csv")
        cells = np.column_stack(list(columns.values()))
        np.savetxt(path, cells, "%d", ",", header=",".join(columns), comments="")
        return load_avazu(path)


def four_numbers(part):
    """The loader gives categories. The tutorial takes these four as the numbers they look like."""
    return {name: part.features[name].cast("float64") for name in FOUR}


train, test = split = (load_avazu(sys.argv[1]) if sys.argv[1:] else made_up_log()).split()
print(split)

four = LogisticRegression(l2=0).fit(four_numbers(train), train.labels)
for name, estimate, error in zip(four.feature_names_, four.coef_[0], four.stderr_[0], strict=True):
    print(f"{name:>12} {estimate:9.5f}  (standard error {error:.5f})")

everything = LogisticRegression(l2=10).fit(train.features, train.labels)
predictions = {
    "four columns": four.predict_proba(four_numbers(test))[:, 1],
    "all fields": everything.predict_proba(test.features)[:, 1],
}
aucs = {name: ctrmetrics.auc(test.labels, predicted) for name, predicted in predictions.items()}
for name, predicted in predictions.items():
    print(
        f"{name}: log loss {ctrmetrics.log_loss(test.labels, predicted):.4f}, AUC {aucs[name]:.4f}"
    )
print(f"RelaImpr: {ctrmetrics.rela_impr(aucs['all fields'], aucs['four columns']):+.0f}%\n")

# A base this near to 0.5 makes RelaImpr very uncertain, which the report's interval shows.
report = ctrmetrics.evaluate(test.labels, predictions, groups=test.groups)
print(report)
plot.roc(report)
plt.savefig("roc.png")
