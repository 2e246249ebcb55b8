"""The kernels against a one-hot matrix, and the fit's independence of the thread count."""

import numpy as np
import pytest
from click_logs import fields_log, numbers_log
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit

import ctrmetrics as cm
from ctrmetrics import _kernels
from ctrmetrics.baseline import LogisticRegression
from ctrmetrics.baseline.design import NOTHING, Design

VALUES_PER_FIELD = 4


@pytest.mark.parametrize("rows", [1, 127, 9001])
@pytest.mark.parametrize(("widths", "fields"), [((5,), 0), ((), 3), ((1, 2, 1), 2)])
def test_kernels_match_the_full_matrix(backend, rows, widths, fields):
    rng = np.random.default_rng(rows)
    panels = [rng.normal(size=(rows, w)).astype("fd"[at % 2]) for at, w in enumerate(widths)]
    centres, scales = rng.normal(size=(2, sum(widths)))
    values, head = VALUES_PER_FIELD * fields, fields + fields // 2
    codes = rng.integers(0, VALUES_PER_FIELD, (rows, fields)) * fields + np.arange(fields)
    codes = np.where(rng.random(codes.shape) < 0.1, NOTHING, codes).astype(np.uint32)
    design = Design(panels, centres, scales, codes)
    numbers = (np.hstack([np.empty((rows, 0)), *panels]) - centres) * scales
    X = np.c_[np.ones(rows), numbers, (codes[:, :, None] == np.arange(values)).any(axis=1)]
    clicks, weights = rng.integers(0, 2, rows, np.uint8), rng.random(rows)
    at, vector = rng.normal(size=(2, X.shape[1]))
    logits = X @ at
    curvature = weights * expit(logits) * expit(-logits)

    active, close = _kernels.active(), {"rtol": 1e-11, "atol": 1e-11}
    loss, gradient, diagonal, hessian, by_row = active.logistic_derivatives(
        design, clicks, weights, at, head, True
    )
    assert_allclose(active.margins(design, at), logits, **close)
    assert_allclose(loss, -weights @ log_expit(np.where(clicks, logits, -logits)), **close)
    assert_allclose(gradient, X.T @ (weights * (expit(logits) - clicks)), **close)
    assert_allclose(diagonal, curvature @ X[:, design.dense_width :], **close)
    assert_allclose(by_row, curvature, **close)
    coarse = np.c_[X[:, : design.dense_width + head], codes >= head]
    assert_allclose(hessian, coarse.T * curvature @ coarse, **close)
    product = active.hessian_product(design, by_row, vector)
    assert_allclose(product, X.T @ (curvature * (X @ vector)), **close)


@pytest.mark.parametrize("log", [numbers_log, lambda rows: fields_log(rows, 5000)])
def test_threads_change_no_bit(log):
    if cm.backend() != "rust":
        pytest.skip("the numpy backend has one thread")
    X, y = log(100_000)
    threads, fits = cm.get_num_threads(), []
    try:
        for count in (1, 3):
            cm.set_num_threads(count)
            fits.append(LogisticRegression().fit(X, y).coef_)
    finally:
        cm.set_num_threads(threads)
    assert_array_equal(*fits)
