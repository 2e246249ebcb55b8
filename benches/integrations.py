"""Times the adapters beside each library's own metric, on the same rows."""

import time
from functools import partial

import numpy as np
import timing
import workloads

ROUNDS, TIMED_ROUNDS, TRAINING_ROWS, FEATURES = 30, 5, 100_000, 4
BATCH_ROWS = 4096
# torchmetrics' retrieval metrics loop over the groups in Python, at a steady cost for each.
RETRIEVAL_ROWS = 500_000


def features_and_clicks(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, FEATURES), np.float32)
    return X, rng.random(rows) < workloads.sigmoid(X.sum(axis=1) / 2 - 1.8)


def time_rounds(boost, calls):
    """Each call's best seconds just after a new tree, and its last answer."""
    best, answers = dict.fromkeys(calls, np.inf), {}
    for step in range(ROUNDS):
        boost(step)
        for name, call in calls.items() if step >= ROUNDS - TIMED_ROUNDS else ():
            start = time.perf_counter()
            answers[name] = call()
            best[name] = min(best[name], time.perf_counter() - start)
    return best, answers


def lightgbm_rounds(rows):
    import lightgbm

    from ctrmetrics.integrations.lightgbm import metric

    # A booster keeps a round's predictions for its next metric, so each call has its own booster.
    train = lightgbm.Dataset(*features_and_clicks(TRAINING_ROWS, 0), params={"verbose": -1})
    valid = train.create_valid(*features_and_clicks(rows, 1), params={"verbose": -1})
    fevals = {"theirs": None, "ours": metric("auc"), "idle": lambda *_: ("idle", 0.0, True)}
    boosters = {
        name: lightgbm.Booster(
            {"objective": "binary", "metric": "None" if feval else "auc", "verbose": -1}, train
        ).add_valid(valid, "valid")
        for name, feval in fevals.items()
    }
    return time_rounds(
        lambda _: [booster.update() for booster in boosters.values()],
        {name: lambda n=name: boosters[n].eval_valid(fevals[n])[0][2] for name in fevals},
    )


def xgboost_rounds(rows):
    import xgboost

    from ctrmetrics.integrations.xgboost import metric

    train = xgboost.DMatrix(*features_and_clicks(TRAINING_ROWS, 0))
    valid = xgboost.DMatrix(*features_and_clicks(rows, 1))
    params = {"objective": "binary:logistic", "learning_rate": 0.1}
    own, plain = (
        xgboost.Booster(params | more, [train, valid])
        for more in ({"eval_metric": "auc"}, {"disable_default_eval_metric": True})
    )

    def boost(step):
        for booster in (own, plain):
            booster.update(train, step)
            if step >= ROUNDS - TIMED_ROUNDS:
                booster.predict(valid)  # runs the rows down the new tree, whatever the metric

    def evaluate(booster, feval):
        return float(booster.eval_set([(valid, "valid")], 0, feval, False).rpartition(":")[2])

    calls = {
        "theirs": partial(evaluate, own, None),
        "ours": partial(evaluate, plain, metric("auc")),
        "idle": partial(evaluate, plain, lambda *_: ("idle", 0.0)),
    }
    return time_rounds(boost, calls)


def boosting_table(rows):
    lines = []
    for library, run in (("LightGBM", lightgbm_rounds), ("XGBoost", xgboost_rounds)):
        timing.progress(library)
        best, answers = run(rows)
        timing.check_agreement({name: answers[name] for name in ("theirs", "ours")}, 1e-5)
        times = (timing.duration(best[name]) for name in ("theirs", "ours", "idle"))
        lines.append([library, rows, *times, timing.ratio(best["theirs"], best["ours"])])
    header = ["a round's AUC", "rows", "its own", "ctrmetrics", "an empty metric", "speed-up"]
    return timing.table(header, lines)


def torch_table(rows, device):
    import torch
    from torchmetrics.classification import BinaryAUROC
    from torchmetrics.retrieval import RetrievalAUROC, RetrievalNormalizedDCG

    from ctrmetrics.integrations.torchmetrics import CTRMetrics

    def batches(count):
        clicks, scores = workloads.make("ctr", count)
        columns = scores, clicks.astype(np.int64), workloads.groups("users", count)
        parts = (torch.from_numpy(each).to(device).split(BATCH_ROWS) for each in columns)
        return list(zip(*parts, strict=True))

    def epoch(make, has_ids, steps):
        metric = make().to(device)
        for step in steps:
            metric.update(*(step if has_ids else step[:2]))
        return metric.compute().item()

    # RetrievalAUROC gives 0 to a user whose rows are all clicks, where GAUC leaves the user out.
    jobs = [
        ("auc", BinaryAUROC, {}, 1e-5),
        ("gauc", partial(RetrievalAUROC, "skip"), {"weighting": "uniform"}, 1e-3),
        ("ndcg@10", partial(RetrievalNormalizedDCG, "skip", top_k=10), {}, 1e-5),
    ]
    lines, whole, few = [], batches(rows), batches(min(rows, RETRIEVAL_ROWS))
    for name, peer, options, tolerance in jobs:
        timing.progress(name)
        has_ids = peer is not BinaryAUROC
        ours = partial(epoch, partial(CTRMetrics, name, **options), has_ids)
        steps, their_rows = (few, min(rows, RETRIEVAL_ROWS)) if has_ids else (whole, rows)
        calls = {"ours": partial(ours, whole), "theirs": partial(epoch, peer, has_ids, steps)}
        best, answers = timing.best_times(calls, budget=4.0)
        timing.check_agreement({"theirs": answers["theirs"], "ours": ours(steps)}, tolerance)
        by_row = 1e9 * best["theirs"] / their_rows, 1e9 * best["ours"] / rows
        figures = *map(timing.figure, by_row), timing.ratio(*by_row)
        lines.append([f"`{name}`", f"`{type(peer()).__name__}`", their_rows, *figures])
    header = [f"{rows:,} rows", "peer", "its rows", "its ns a row", "ours", "speed-up"]
    return timing.table(header, lines)


def main():
    parser = timing.command_line(__doc__, [10_000_000], parts=("boosting", "torch"))
    parser.add_argument("--validation-rows", type=timing.row_count, default=5_000_000)
    parser.add_argument("--device", default="cpu", help="where the tensors lie, such as cuda")
    options = parser.parse_args()
    print(timing.hardware())
    if "boosting" in options.parts:
        print("", boosting_table(options.validation_rows), sep="\n", flush=True)
    for rows in options.rows if "torch" in options.parts else ():
        print("", torch_table(rows, options.device), sep="\n")


if __name__ == "__main__":
    main()
