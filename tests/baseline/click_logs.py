"""Small generated logs, and scikit-learn's fit of them."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression as PeerRegression
from sklearn.preprocessing import OneHotEncoder


def draw_clicks(rng, logits):
    return (rng.random(len(logits)) < 1 / (1 + np.exp(-logits))).astype(np.int64)


def numbers_log(rows, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, draw_clicks(rng, X @ rng.normal(size=width) / 2 - 1)


def fields_log(rows, pages, seed=0):
    """Pages nest in sites, as ids in real logs do."""
    rng = np.random.default_rng(seed)
    page = rng.zipf(1.2, rows) % pages
    hour, price = rng.integers(0, 6, rows), rng.normal(size=rows)
    frame = pd.DataFrame(
        {
            "page": [f"p{each}" for each in page],
            "price": price,
            "site": pd.Categorical(page % 7),
            "hour": [f"h{each}" for each in hour],
        }
    )
    return frame, draw_clicks(rng, rng.normal(size=pages)[page] + hour / 5 + price / 2 - 1.5)


def peer_fit(frame, y, l2, weights=None):
    """The coefficients by name, the intercept and the predictions."""
    encoder = make_column_transformer(
        (OneHotEncoder(feature_name_combiner="{}={}".format), ["page", "site", "hour"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    matrix = encoder.fit_transform(frame)
    peer = PeerRegression(C=1 / l2, solver="newton-cholesky", tol=1e-12).fit(matrix, y, weights)
    coefficients = dict(zip(encoder.get_feature_names_out(), peer.coef_[0], strict=True))
    return coefficients, peer.intercept_, peer.predict_proba(matrix)
