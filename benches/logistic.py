"""Logistic regression beside scikit-learn's fastest solver for each case, to the same objective.

Encoding is timed on both sides. The peer gets the loosest tolerance, in powers of ten, at which
its objective comes within 1e-8 of ours. `--rows` is for the fields; the numbers get twice as many.
"""

import warnings

import numpy as np
import pandas as pd
import timing
from avazu_scale import SHAPE, Population
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression as PeerRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ctrmetrics.baseline import LogisticRegression

SAME_OBJECTIVE = 1e-8
FIELD_PENALTY = 10
# With these sizes a million rows hold about 470,000 values.
SIZES = {name: size for name, (size, _) in SHAPE.items()}
SIZES |= {"hour": 24, "device_id": 500_000, "device_ip": 2_000_000}


def numbers(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * rows, 20))
    y = rng.logistic(size=len(X)) < X @ rng.normal(0, 0.3, 20) - 1.8
    return X, y, 0, lambda tol: make_pipeline(PeerRegression(C=np.inf, tol=tol, max_iter=1000))


def fields(rows, nested=False):
    parents = {name: parent for name, (_, parent) in SHAPE.items() if nested}
    shape = {name: (size, parents.get(name)) for name, size in SIZES.items()}
    codes, y = Population(shape).draw(np.random.default_rng(1), rows)

    def peer(tol):
        solver = PeerRegression(C=1 / FIELD_PENALTY, solver="newton-cg", tol=tol, max_iter=1000)
        return make_pipeline(OneHotEncoder(), solver)

    return pd.DataFrame(codes).astype(np.int64), y, FIELD_PENALTY, peer


CASES = {"numbers": numbers, "fields": fields, "nested": lambda rows: fields(rows, nested=True)}


def objective(model, coefficients, X, y, l2):
    logits = model.decision_function(X)
    return np.logaddexp(0, np.where(y, -logits, logits)).sum() + l2 / 2 * (coefficients**2).sum()


def compare(case, rows):
    X, y, l2, make_peer = CASES[case](rows)
    model = LogisticRegression(l2=l2, categorical=list(X.columns) if l2 else None)
    model.fit(X, y)
    best = objective(model, model.coef_, X, y, l2)
    for tol in 10.0 ** -np.arange(4, 13):
        timing.progress(case, f"scikit-learn at tol={tol:g}")
        peer = make_peer(tol).fit(X, y)
        gap = objective(peer, peer[-1].coef_, X, y, l2) / best - 1
        if gap <= SAME_OBJECTIVE:
            break
    assert abs(gap) <= SAME_OBJECTIVE, f"the objectives differ by {gap:.1e}"

    times, _ = timing.best_times({"ours": model.fit, "peer": peer.fit}, [(X, y)], budget=5)
    return [
        case,
        len(y),
        model.coef_.size,
        timing.duration(times["ours"]),
        timing.duration(times["peer"]),
        timing.ratio(times["peer"], times["ours"]),
        f"{peer[-1].solver}, tol={tol:g}",
        f"{gap:+.0e}",
    ]


def main():
    arguments = timing.command_line(__doc__, [1_000_000], case=CASES).parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    lines = [compare(case, rows) for rows in arguments.rows for case in arguments.case]
    header = ["case", "rows", "coefficients", "ctrmetrics", "scikit-learn", "speed-up"]
    print(timing.hardware(), end="\n\n")
    print(timing.table([*header, "its solver", "its objective, relative"], lines))


if __name__ == "__main__":
    main()
