"""GAUC and the top-k metrics beside ClickHouse, LightGBM and the release, by the groups' shape."""

from contextlib import nullcontext
from functools import lru_cache, partial
from itertools import product

import lightgbm
import numpy as np
import timing
import workloads
from chdb.session import Session
from clickhouse import first_value, load

import ctrmetrics

K = 10
_GAUC = """
select sum(n * auc) / sum(n) from (
    select arrayAUC(groupArray(s), groupArray(y)) auc, count() n from t group by g
) where isFinite(auc)"""
# Three of the six metrics, with ties in any order, and only their means come back.
_TOP_K = f"""
select avg(gain / best), avg(if(first > 0, 1 / first, 0)), avg(arraySum(top) / clicks) from (
    select sum(y) clicks, indexOf(top, 1) first,
        arrayPartialReverseSort((y, s) -> s, {K}, groupArray(y), groupArray(s)) ranked,
        arraySlice(ranked, 1, {K}) top,
        arraySum((y, rank) -> y / log2(rank + 1), top, arrayEnumerate(top)) gain,
        arraySum(rank -> 1 / log2(rank + 2), range(least(clicks, {K}))) best
    from t group by g
) where clicks > 0"""
# LightGBM refuses a longer query.
_LONGEST_FOR_LIGHTGBM = 10_000

#: The mean size of a group, or else what sets the case apart from groups of 20.
CASES = ("2", "5", "20", "100", "1000", "1000000", "power law", "text ids", "heavy ties")


@lru_cache(1)
def make(case, rows, is_grouped):
    rng = np.random.default_rng(rows)
    count = max(rows // (int(case) if case.isdigit() else 20), 1)
    codes = (count * rng.random(rows) ** (6 if case == "power law" else 1)).astype(int)
    ids = rng.integers(2**62, size=count)[np.sort(codes) if is_grouped else codes]
    clicks, scores = workloads.make("tied" if case == "heavy ties" else "ctr", rows)
    return clicks, scores, workloads.as_text(ids) if case == "text ids" else ids


def gauc(*job):
    return ctrmetrics.gauc(*make(*job))


def ndcg(*job):
    return ctrmetrics.ndcg(*make(*job), k=K)


def top_k_by_query(*job):
    return ctrmetrics.top_k_by_query(*make(*job), k=K)


def lightgbm_ndcg(clicks, scores, ids):
    """A call with its set-up done, or ``None``. Its value counts a query with no click as 1."""
    ids = np.asarray(ids)
    sizes = np.diff(np.flatnonzero(np.r_[True, ids[1:] != ids[:-1], True]))
    if sizes.max() > _LONGEST_FOR_LIGHTGBM:
        return None
    rows = lightgbm.Dataset(scores[:, None], clicks, group=sizes, init_score=scores)
    options = {"objective": "lambdarank", "metric": "ndcg", "eval_at": K, "verbose": -1}
    booster = lightgbm.Booster(options, rows)
    return lambda *_: booster.eval_train()[0][2]


def measure(session, release, job):
    case, _, is_grouped = job
    load(session, *(columns := make(*job)))
    calls = {each.__name__: each for each in (gauc, ndcg, top_k_by_query)}
    calls["ClickHouse's GAUC"] = partial(first_value, session, _GAUC)
    calls["ClickHouse's top-k"] = partial(first_value, session, _TOP_K)
    if is_grouped and (peer := lightgbm_ndcg(*columns)):
        calls["LightGBM"] = peer
    seconds, answers = timing.best_times(calls, [job], rounds=7, budget=3)
    if release:
        # In its own process, since asking that for each call would outlast a small one.
        seconds |= release.submit(timing.best_times, {"release": gauc}, [job], budget=3).result()[0]

    timing.check_agreement({name: answers[name] for name in ("gauc", "ClickHouse's GAUC")})
    if case != "heavy ties":
        timing.check_agreement(
            {each: answers[each] for each in ("ndcg", "ClickHouse's top-k")}, 1e-5
        )
        if "LightGBM" in calls:
            ours = ctrmetrics.ndcg(*columns, k=K, if_no_click=1)
            timing.check_agreement({"ours": ours, "LightGBM": answers["LightGBM"]}, 1e-5)
    for ours, peers in [
        ("gauc", ["ClickHouse's GAUC", "release"]),
        ("ndcg", ["ClickHouse's top-k", "LightGBM"]),
        ("top_k_by_query", ["ClickHouse's top-k", "release"]),
    ]:
        yield timing.duration(seconds[ours])
        yield from (timing.ratio(seconds[p], seconds[ours]) if p in seconds else "-" for p in peers)


def main():
    orders = {"grouped": True, "shuffled": False}
    parser = timing.command_line(__doc__, [10_000_000], case=CASES, order=orders)
    parser.add_argument("--release", help="a folder with another ctrmetrics, to time its gauc")
    options, lines = parser.parse_args(), []
    with (
        Session() as session,
        timing.release_process(options.release) if options.release else nullcontext() as release,
    ):
        for rows, case, order in product(options.rows, options.case, options.order):
            timing.progress(rows, case, order)
            lines.append(
                [rows, case, order, *measure(session, release, (case, rows, orders[order]))]
            )
    header = ["rows", "groups", "order", "gauc", "ClickHouse", "the release"]
    header += ["ndcg", "ClickHouse", "LightGBM", "by query", "ClickHouse", "the release's gauc"]
    print(timing.table(header, lines), timing.hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
