"""Compare two models per user and per device. The new one wins overall, but loses on tablets."""

import argparse

import numpy as np

import ctrmetrics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=1_000_000)
rows = parser.parse_args().rows


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


rng = np.random.default_rng(0)
users = rows // 20
user = rng.integers(users, size=rows)
device = rng.choice(["phone", "desktop", "tablet"], size=users, p=[0.6, 0.3, 0.1])[user]
truth = rng.normal(-2, 1, rows) + rng.normal(0, 0.7, users)[user]
clicked = rng.random(rows) < sigmoid(truth)

old = sigmoid(truth + rng.normal(0, 0.6, rows))
new = sigmoid(truth + rng.normal(0, np.where(device == "tablet", 0.9, 0.4)))

report = ctrmetrics.evaluate(clicked, {"old": old, "new": new}, groups=user, by={"device": device})
print(report)

print("\nGAUC, device by device:")
for name, part in report.slices["device"].items():
    gauc = part.comparisons["new"].gauc
    print(f"{name:<8} {gauc.delta:+.4f}  {gauc.verdict or 'too few users to say'}")
