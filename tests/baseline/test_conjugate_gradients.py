"""The solver for many coefficients, and the flat directions that its preconditioner knows."""

import numpy as np
import pytest
from click_logs import draw_clicks, fields_log
from scipy.special import expit

from ctrmetrics.baseline import ConvergenceWarning, LogisticRegression
from ctrmetrics.baseline.columns import Columns
from ctrmetrics.baseline.encoding import learn_encoding
from ctrmetrics.baseline.nesting import find_trades


def nested_log(rows, strays):
    """A site decides its domain, but for a share of stray rows. The device is independent."""
    rng = np.random.default_rng(0)
    site = rng.integers(0, 600, rows)
    domain = np.where(rng.random(rows) < strays, rng.integers(0, 200, rows), site // 3)
    X = {"domain": domain, "device": rng.integers(0, 900, rows), "site": site}
    return X, draw_clicks(rng, rng.normal(size=600)[site] - 1)


@pytest.mark.parametrize("strays", [0, 0.01])
def test_a_trade_moves_the_logits_of_its_exceptions_alone(strays):
    X, _ = nested_log(5000, strays)
    encoding, design = learn_encoding(Columns(X), list(X), 1.0, None)
    field_of_values = encoding.field_of_values()
    trades = find_trades(design.codes, field_of_values, head=50)
    assert set(field_of_values[trades.parents]) == {0}
    assert set(field_of_values[trades.children]) == {2}
    assert trades.exceptions.any() == bool(strays)
    for trade, parent in enumerate(trades.parents):
        direction = np.zeros(1 + len(field_of_values))
        direction[1 + parent], direction[1 + trades.children[trades.owners == trade]] = 1, -1
        assert np.count_nonzero(direction) == trades.sizes[trade]
        assert np.count_nonzero(design.margins(direction)) == trades.exceptions[trade]


@pytest.mark.parametrize(("rows", "l2"), [(5000, 0.01), (210_000, 1)], ids=["whole", "sampled"])
@pytest.mark.parametrize("strays", [0, 0.01])
def test_the_gradient_vanishes_on_nested_fields(rows, l2, strays):
    X, y = nested_log(rows, strays)
    model = LogisticRegression(l2=l2, categorical=list(X)).fit(X, y)
    errors = expit(model.decision_function(X)) - y
    slopes = [np.bincount(np.unique(ids, return_inverse=True)[1], errors) for ids in X.values()]
    assert abs(errors.sum()) < 1e-7 * rows
    assert abs(np.concatenate(slopes) + l2 * model.coef_[0]).max() < 1e-7 * rows


def test_a_penalty_below_rounding_does_not_pass_for_convergence():
    frame, y = fields_log(1000, 900)
    weights = np.random.default_rng(0).lognormal(0, 4, len(y))
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(l2=1e-300, max_iter=10).fit(frame, y, weights)
    assert model.objective_ < np.log(2) * weights.sum()
