"""Judge a new click model against the one in production, on a large generated log."""

import argparse
import time

import numpy as np

from ctrmetrics import auc, backend, get_num_threads, rela_impr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=10_000_000)
rows = parser.parse_args().rows


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


# Clicks depend on the ad and on the user's taste. Only the new model knows the taste.
rng = np.random.default_rng(0)
ad = 0.9 * rng.standard_normal(rows, dtype=np.float32) - 1.8
taste = 0.4 * rng.standard_normal(rows, dtype=np.float32)
clicked = rng.random(rows) < sigmoid(ad + taste)
predictions = {"production": sigmoid(ad), "new": sigmoid(ad + taste)}

print(f"{rows:,} impressions, {clicked.mean():.1%} clicked")
print(f"{backend()} backend, {get_num_threads()} threads\n")

aucs = {}
for model, scores in predictions.items():
    start = time.perf_counter()
    aucs[model] = auc(clicked, scores)
    milliseconds = 1000 * (time.perf_counter() - start)
    print(f"{model:<10}  exact AUC {aucs[model]:.6f}  in {milliseconds:,.1f} ms")

print(f"\nRelaImpr {rela_impr(aucs['new'], aucs['production']):+.2f}%")
