"""Assertions that the Rust ranking kernels agree with the numpy reference."""

import math

import numpy as np

from ctrmetrics import _core
from ctrmetrics._kernels import reference
from ctrmetrics._kernels.placements import unpack_placements

EVERYTHING = {
    "precision": True,
    "max_fpr": 0.3,
    "resolution": math.inf,
    "bins": 10,
}


def assert_close(found, expected, name=""):
    # The reference's running sums lose more digits than the kernels do.
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12, err_msg=name)


def assert_ranked_alike(labels, scores, weights):
    expected = reference.rank(labels, scores, weights, **EVERYTHING)
    found = _core.rank(labels, scores, weights, **EVERYTHING)
    assert found.keys() == expected.keys()
    for field in expected:
        assert_close(found[field], expected[field], field)
    np.testing.assert_array_equal(found["steps"][0], expected["steps"][0])
    np.testing.assert_array_equal(found["edges"], expected["edges"])
    pairs = [module.count_pairs(labels, scores, weights) for module in (_core, reference)]
    assert_close(*pairs)
    assert weights is not None or pairs[0] == pairs[1]
    kept = slice(None) if weights is None else weights > 0
    assert_slices_ranked_alike(
        labels[kept], scores[kept], weights if weights is None else weights[kept]
    )


def assert_slices_ranked_alike(labels, scores, weights, offsets=None):
    offsets = np.array([0, len(labels)] if offsets is None else offsets)
    (found, words, _), (expected, their_words, _) = (
        module.rank_slices(
            labels, scores, weights, offsets, precision=True, placements=True, bins=4
        )
        for module in (_core, reference)
    )
    assert_close(found, expected)
    (placements, below), (their_placements, their_below) = map(
        unpack_placements, (words, their_words)
    )
    is_defined = np.repeat(~np.isnan(expected[:, 0]), np.diff(offsets))
    np.testing.assert_allclose(placements[is_defined], their_placements[is_defined], atol=1e-10)
    # Between two of many clicks, the non-clicks need not be told apart.
    is_exact = is_defined & (labels | (labels.sum() < 4096))
    np.testing.assert_allclose(below[is_exact], their_below[is_exact], atol=2e-7)
