"""Scores made to break a radix sort's choice of buckets."""

import numpy as np


def _limits(dtype):
    return np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)


def _from_bits(bits, dtype):
    scores = bits.astype(f"u{dtype.itemsize}").view(dtype)
    scores[np.isnan(scores)] = 0
    return scores


def _random_bits(rng, count, dtype):
    return rng.integers(2 ** (8 * dtype.itemsize), size=count, dtype=np.uint64)


def any_bits(rng, rows, dtype):
    return _from_bits(_random_bits(rng, rows, dtype), dtype)


def extremes(rng, rows, dtype):
    low, high = _limits(dtype).min, _limits(dtype).max
    edges = [-np.inf, np.inf, -0.0] if dtype.kind == "f" else [low + 1, high - 1, high // 2 + 1]
    return rng.choice(np.array([low, high, 0, 1, *edges], dtype), rows)


def denormals(rng, rows, dtype):
    """The smallest patterns, with and without the sign bit."""
    signs = rng.integers(2, size=rows, dtype=np.uint64) << np.uint64(8 * dtype.itemsize - 1)
    return _from_bits(signs | rng.integers(100, size=rows, dtype=np.uint64), dtype)


def far_clusters(rng, rows, dtype):
    centres = rng.choice(_random_bits(rng, 300, dtype), rows)
    return _from_bits(centres ^ rng.integers(64, size=rows, dtype=np.uint64), dtype)


def nested_clusters(rng, rows, dtype):
    """Whichever bits are split on, most rows stay together."""
    shifts = rng.integers(8 * dtype.itemsize, size=rows, dtype=np.uint64)
    return _from_bits(_random_bits(rng, rows, dtype) >> shifts, dtype)


def heavy_neighbours(rng, rows, dtype):
    """Two adjacent values hold nearly every row."""
    heavy = np.uint64(40) + rng.integers(2, size=rows, dtype=np.uint64)
    bits = np.where(rng.random(rows) < 0.98, heavy, _random_bits(rng, rows, dtype))
    return _from_bits(bits, dtype)


def strays(rng, rows, dtype):
    """A sample of the rows sees one value, and misses the two others."""
    scores = np.ones(rows, dtype)
    scores[rng.integers(rows, size=2)] = np.array([_limits(dtype).min, _limits(dtype).max], dtype)
    return scores


def periodic(rng, rows, dtype):
    """Evenly spaced samples see only one value."""
    scores = any_bits(rng, rows, dtype)
    scores[::2] = 1
    return scores


def constant(rng, rows, dtype):
    return np.full(rows, _limits(dtype).max, dtype)


SHAPES = {
    shape.__name__: shape
    for shape in (
        any_bits,
        extremes,
        denormals,
        far_clusters,
        nested_clusters,
        heavy_neighbours,
        strays,
        periodic,
        constant,
    )
}


def make(name, rows, dtype, click_rate=0.3):
    """Return labels with both classes, and scores."""
    rng = np.random.default_rng(rows)
    labels = rng.random(rows) < click_rate
    labels[[0, -1]] = True, False
    return labels, SHAPES[name](rng, rows, np.dtype(dtype))
