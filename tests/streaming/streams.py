"""Seeded streams of awkward scores, and ways to feed them to an accumulator."""

import numpy as np
import workloads

from ctrmetrics import StreamingAUC

#: One more distinct score than a state keeps exactly.
TOO_MANY = 16_385
SHAPES = (*workloads.NAMES, *workloads.UNTUNED_NAMES)


def filled(*batch, make=StreamingAUC):
    accumulator = make()
    accumulator.update(*batch)
    return accumulator


def _any_bits(rng, rows):
    scores = rng.integers(-(2**63), 2**63 - 1, rows).view(np.float64)
    return np.where(np.isnan(scores), np.inf, scores)


def _around_edges(rng, rows):
    """Floats on both sides of the scores at which the keys change their rule."""
    edges = rng.choice([0.0, 0.5, 1.0, np.inf], rng.integers(1, 4))
    bits = rng.choice(edges, rows).view(np.int64) + rng.integers(-rows, rows, rows)
    sizes = np.abs(bits).clip(0, np.array(np.inf).view(np.int64)).view(np.float64)
    return sizes * rng.choice([1, 1, 1, -1], rows)


def _single_bits(rng, rows):
    scores = rng.integers(0, 2**32, rows, np.uint32).view(np.float32)
    return np.where(np.isnan(scores), np.float32(1), scores)


def _cluster(rng, rows):
    centre = rng.choice([-1e9, -1, 1e-40, 0.3, 0.5, 0.999, 1, 3e30])
    scores = centre * (1 + 10 ** rng.uniform(-11, 0) * rng.standard_normal(rows))
    return scores.astype(rng.choice([np.float32, np.float64]))


def _workload(rng, rows):
    dtype = rng.choice([np.float32, np.float64])
    return workloads.make(rng.choice(SHAPES), rows, dtype, rng.integers(1000))[1]


def _integers(rng, rows):
    return rng.integers(-(2 ** rng.integers(1, 53)), 2 ** rng.integers(1, 53), rows)


def _constant(rng, rows):
    return np.full(rows, rng.choice([0.0, -0.0, 0.1, 1.0, -np.inf]), np.float32)


_PARTS = (_any_bits, _around_edges, _single_bits, _cluster, _cluster, _workload, _workload)
_PARTS += (_integers, _constant)


def awkward(seed, rows=30_000):
    """Return labels and scores that mix up to three kinds of trouble, the scores in any order."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(_PARTS, rng.integers(1, 4))
    scores = np.concatenate([kind(rng, rows // len(kinds)) for kind in kinds])
    if rng.random() < 0.5:
        rng.shuffle(scores)
    # Clicks that come in long runs of the order would hide a wrong bucket.
    order = np.argsort(np.argsort(scores))
    labels = rng.random(len(scores)) < np.where(order % 2, 0.7, 0.1) * (0.3 + order / len(scores))
    return labels, scores


def awkward_weights(seed, rows):
    rng = np.random.default_rng([seed, 1])
    weights = rng.lognormal(0, rng.choice([0.1, 3, 20]), rows) * rng.choice([1e-200, 1, 1e200])
    return weights * (rng.random(rows) >= rng.choice([0, 0.3]))


def in_pieces(seed, *columns, make=StreamingAUC):
    """Feed the rows in a random order, in random batches, to a random tree of merges."""
    rng = np.random.default_rng([seed, 2])
    order = rng.permutation(len(columns[0])) if rng.random() < 0.5 else np.argsort(columns[1])
    batches = np.split(order, np.sort(rng.integers(0, len(order) + 1, 7)))
    parts = [make() for _ in range(rng.integers(1, 5))]
    for index in rng.permutation(len(batches)):
        parts[rng.integers(len(parts))].update(*(column[batches[index]] for column in columns))
    while len(parts) > 1:
        leaving = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(type(leaving).from_bytes(leaving.to_bytes()))
    return parts[0]
