"""Worker processes each score a shard in batches, and the parent merges what they saw.

python examples/streaming_workers.py --rows 100000000
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import reduce

import numpy as np

from ctrmetrics import StreamingMetrics

SHARDS = 4
BATCH_ROWS = 65_536


def batches(shard, rows):
    """Stands for reading a shard of a log and running the model on it."""
    rng = np.random.default_rng(shard)
    for start in range(0, rows, BATCH_ROWS):
        logits = rng.standard_normal(min(BATCH_ROWS, rows - start), np.float32) - 1.8
        predicted = 1 / (1 + np.exp(-logits))
        yield rng.random(len(predicted)) < predicted, predicted


def evaluate_shard(shard, rows):
    state = StreamingMetrics()
    for clicks, predicted in batches(shard, rows):
        state.update(clicks, predicted)
    return state  # travels to the parent as state.to_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=4_000_000)
    rows = parser.parse_args().rows

    with ProcessPoolExecutor() as pool:
        states = pool.map(evaluate_shard, range(SHARDS), [rows // SHARDS] * SHARDS)
        total = reduce(StreamingMetrics.merge, states)

    metrics = total.compute()
    low, high = metrics.auc_bounds
    print(f"{metrics.rows:,} rows in a state of {len(total.to_bytes()):,} bytes")
    print(
        f"AUC       {metrics.auc:.6f}, certainly within {(high - low) / 2:.1e} of the exact value"
    )
    print(f"log loss  {metrics.log_loss:.6f}")


if __name__ == "__main__":
    main()
