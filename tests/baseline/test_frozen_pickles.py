"""Models that version 0.1.0 pickled open whole. The files are never written again."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression as Peer

VERSION_1 = Path(__file__).parent / "version1"


def frozen_rows():
    """Rows from exact arithmetic alone, so that they are the same everywhere and for good."""
    row = np.arange(600)
    features = {"price": row * 37 % 101 / 10, "site": np.array(list("abc"))[row * 7 % 11 % 3]}
    return features, row * 7919 % 101 < 15 + 4 * features["price"] + 10 * (features["site"] == "b")


@pytest.mark.parametrize(("name", "l2", "sites"), [("plain", 0, "bc"), ("penalised", 2, "abc")])
def test_a_fitted_model_opens_whole(name, l2, sites):
    model = pickle.loads((VERSION_1 / f"{name}.pickle").read_bytes())
    features, clicks = frozen_rows()
    matrix = np.column_stack([features["price"], *(features["site"] == site for site in sites)])
    peer = Peer(C=1 / l2 if l2 else np.inf, solver="newton-cholesky", tol=1e-12).fit(matrix, clicks)

    assert model.get_params()["l2"] == l2
    assert list(model.feature_names_) == ["price", *(f"site={site}" for site in sites)]
    assert (model.stderr_ is None) == bool(l2)
    np.testing.assert_allclose(np.ravel(model.coef_), peer.coef_[0], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(features), peer.predict_proba(matrix), atol=1e-7)
