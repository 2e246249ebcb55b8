"""Simulates the coverage of intervals, and the error rates and power of verdicts and gates."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import product

from simulations import (
    calibration,
    coverage,
    false_verdicts,
    other_noise,
    periods,
    power,
    searching,
    top_k,
)
from timing import release_process, table

import ctrmetrics


def percent(share):
    return "-" if share is None else f"{share:.1%}"


def by_metric(shares):
    return [percent(shares.get(metric)) for metric in false_verdicts.METRICS]


def few_rows(submit, runs):
    """A worse model that differs on few rows is "better", at the worst of seven amounts"""
    cases = product(false_verdicts.FEW_ROWS.items(), (False, True))
    jobs = {
        (name, "ranks" if is_ranked else "probabilities"): [
            submit(false_verdicts.better_on_few_rows, scenario, clicks, is_ranked, runs // 4)
            for clicks in false_verdicts.EXPECTED_CLICKS
        ]
        for (name, scenario), is_ranked in cases
    }
    yield ["data", "scores", *false_verdicts.METRICS]
    for case, amounts in jobs.items():
        shares = [job.result() for job in amounts]
        yield [*case, *by_metric({key: max(each[key] for each in shares) for key in shares[0]})]


def slices(submit, runs):
    """Some slice has a false verdict"""
    simulations = false_verdicts.worse_in_some_slice, false_verdicts.any_verdict_in_some_slice
    jobs = {
        size: [
            submit(simulate, *size, clustered, runs // 8)
            for simulate, clustered in product(simulations, (False, True))
        ]
        for size in false_verdicts.SLICE_SIZES
    }
    yield ["slices", "clicks", 'the truth is "worse"', "with users", "equal models", "with users"]
    for size, own in jobs.items():
        yield [*size, *(percent(job.result()) for job in own)]


def candidates(submit, runs):
    """One of many candidates, each as good as the baseline, is "better" """
    jobs = {n: submit(false_verdicts.better_among_candidates, n, runs // 4) for n in (5, 20)}
    yield ["candidates", *false_verdicts.METRICS[:3]]
    for count, job in jobs.items():
        yield [count, *by_metric(job.result())[:3]]


def margin(submit, runs):
    """`not-worse` passes a loss that equals its margin"""
    cases = false_verdicts.LOSSES.items()
    jobs = {name: submit(false_verdicts.passes_at_the_margin, *case, runs) for name, case in cases}
    yield ["data", *false_verdicts.METRICS]
    for name, job in jobs.items():
        yield [name, *by_metric(job.result())]


def intervals(submit, runs):
    """A 95% interval covers the truth"""
    scenarios = coverage.SCENARIOS | coverage.LIMITS
    jobs = {name: submit(coverage.coverage, each, runs) for name, each in scenarios.items()}
    yield ["data", "clicks", *coverage.QUANTITIES, "withheld"]
    for name, job in jobs.items():
        shares, withheld, clicks = job.result()
        covered = map(shares.get, coverage.QUANTITIES)
        yield [name, round(clicks), *map(percent, (*covered, withheld))]


def found(submit, runs, *others):
    """A real difference is found"""
    cases = {
        f"one bad slice among 24, {name}": (power.finds_the_bad_slice, *case, runs // 4)
        for name, case in power.BAD_SLICES.items()
    } | {name: (power.finds_the_gain, *case, runs // 2) for name, case in power.BROAD_GAINS.items()}
    jobs = {name: [each(*case) for each in (submit, *others)] for name, case in cases.items()}
    yield ["difference", "found", *("by the release" for _ in others)]
    for name, own in jobs.items():
        yield [name, *(percent(job.result()) for job in own)]


def queries(submit, runs):
    """Top-k metrics: coverage, then power, then "better" for damage to a few rows, at its worst"""
    jobs = {
        name: (
            submit(top_k.coverage_and_power, scenario, errors, runs // 4),
            [submit(top_k.better_on_few_rows, scenario, each, runs // 8) for each in (1, 3, 10)],
        )
        for name, (scenario, errors) in top_k.CASES.items()
    }
    yield ["data", *top_k.METRICS]
    for name, (first, amounts) in jobs.items():
        worst = {key: max(job.result()[key] for job in amounts) for key in top_k.METRICS}
        columns = *first.result(), worst
        yield [name, *(", ".join(percent(each[key]) for each in columns) for key in top_k.METRICS)]


def real_queries(submit, runs):
    """Top-k metrics on MovieLens: there is a verdict, by the noise in the two models"""
    cases = (0.2, 0.2), (0.5, 0.5), (0.5, 0.2)
    has_data = "CTRMETRICS_TEST_DATA" in os.environ
    jobs = {errors: submit(top_k.on_real_lists, errors, runs // 10) for errors in cases if has_data}
    yield ["noise", *top_k.METRICS]
    for (old, new), job in jobs.items():
        yield [f"{old} and {new}", *map(percent, job.result().values())]


def fields(submit, runs):
    """Field calibration, by true error: the root of the mean estimated square, coverage, power"""
    jobs = {
        name: [
            submit(calibration.field_estimates, traffic, error, runs // 8)
            for error in calibration.TRUE_ERRORS
        ]
        for name, traffic in calibration.TRAFFIC.items()
    }
    yield ["data", *calibration.TRUE_ERRORS]
    for name, own in jobs.items():
        results = (job.result() for job in own)
        yield [
            name,
            *(
                f"{root:.3f}, {percent(covered)}, {percent(power)}"
                for root, covered, power in results
            ),
        ]


def ratios(submit, runs):
    """A model, and some slice of 24, is said to be off"""
    cases = {"calibrated": (1, 1), "at 1.2, and one slice at 0.69 of that": (1.2, 0.69)}
    sizes = {30: runs // 2, 300: runs // 4, 3000: runs // 8, 30_000: runs // 20}
    jobs = {
        (name, case): [
            submit(calibration.called_off, traffic._replace(clicks=clicks), count, *cases[case])
            for clicks, count in sizes.items()
        ]
        for case, (name, traffic) in product(cases, calibration.TRAFFIC.items())
        if traffic.rate > 0.01
    }
    yield ["data", "model", *(f"{clicks:,} clicks" for clicks in sizes)]
    for case, own in jobs.items():
        yield [*case, *(", ".join(map(percent, job.result())) for job in own)]


def misled(submit, runs):
    """A worse model that differs on few rows is "better" on AUC, where its scores mislead"""
    jobs = {
        name: [
            submit(false_verdicts.better_when_misled, name, rows, runs // 4) for rows in (5, 10, 30)
        ]
        for name in false_verdicts.MISLEADING
    }
    yield ["scores", "at the worst of three amounts"]
    for name, own in jobs.items():
        yield [name, percent(max(job.result() for job in own))]


def search(submit, runs):
    """A search finds something in equal models, or lists a planted pair first"""
    jobs = {
        f"equal models, {name}": submit(searching.finds_something, *case, runs // 16)
        for name, case in searching.EQUAL_MODELS.items()
    } | {
        f"3 million rows, {harm} in 1% of them": submit(
            searching.planted_comes_first, harm, 150_000, runs // 100
        )
        for harm in searching.HARMS
    }
    yield ["data", "share of the runs"]
    for name, job in jobs.items():
        yield [name, percent(job.result())]


def search_gates(submit, runs):
    """With columns that predict clicks: a search lists a slice, and its gate fails"""
    runs //= 40
    jobs = {}
    for name in searching.DISTORTIONS:
        jobs[f"the true model, {name}"] = submit(searching.blames_the_true_model, runs, name)
        jobs[f"an equal model, {name}"] = submit(searching.blames_an_equal_model, runs, name)
    for error, damage in ((0.05, 0), (0.15, 0), (0.05, 1)):
        job = submit(searching.with_training_runs, runs, error, 3000, damage)
        jobs[f"three runs with errors of {error}, and a shift of {damage} in a slice"] = job
    for name, (size, where) in product(searching.CALIBRATIONS, searching.RANKS_WORSE.items()):
        jobs[f"{size} ranks worse, {name}"] = submit(searching.ranks_worse, runs, name, where)
    for name, has_baseline in (("two models", True), ("one model", False)):
        job = submit(searching.finds_the_top_percent, runs, has_baseline)
        jobs[f"{name}, a fault in the top 1% of prices"] = job
    for factor in (1, 0.5):
        job = submit(searching.blames_a_lone_model, runs, factor)
        jobs[f"one model, the truth times {factor}"] = job
    if "CTRMETRICS_TEST_DATA" in os.environ:
        for metric, only_ranks in (("auc", True), ("log_loss", False)):
            job = submit(searching.swapped_real_models, runs, metric, only_ranks)
            jobs[f"KuaiRand, two models swapped by user, {metric}"] = job
    yield ["data", "lists a slice", "the gate fails", "and does not name the cap"]
    for name, job in jobs.items():
        yield [name, *map(percent, job.result())]


def _with_and_without(simulate, submit, cases, runs, gap):
    jobs = {
        (name, case): [
            submit(simulate, other_noise.DATA[name], case, count, size)
            for count, size in ((runs, 0), (runs // 4, gap))
        ]
        for name, case in cases
    }
    yield ["data", "", "equal", "equal, not allowed for", "a real gain"]
    for case, (equal, unequal) in jobs.items():
        shares = *equal.result(), unequal.result()[0]
        yield [*case, *(", ".join(map(percent, each)) for each in shares)]


def recipes(submit, runs):
    """Two recipes of so many runs get a verdict on AUC, and on log loss"""
    cases = [*product(["users"], (2, 3, 5)), ("0.2% clicks", 3), ("Pareto sizes", 3)]
    return _with_and_without(other_noise.recipes_differ, submit, cases, runs // 10, 0.2)


def clusters(submit, runs):
    """Two models with a bias in each cluster get a verdict on AUC, and on log loss"""
    cases = [
        *product(["users"], other_noise.CLUSTERS),
        *product(list(other_noise.DATA)[1:], ["30 days"]),
    ]
    return _with_and_without(other_noise.clustered_models_differ, submit, cases, runs // 10, 0.4)


def clustered_lists(submit, runs):
    """Two models with a bias in each cluster get a verdict on GAUC, NDCG, MRR and the hit rate"""
    cases = {name: partial(other_noise.clustered_lists_differ, name) for name in other_noise.LISTS}
    if "CTRMETRICS_TEST_DATA" in os.environ:
        cases["KuaiRand, 100 sets of videos"] = other_noise.clustered_real_lists_differ
    jobs = {
        name: (submit(simulate, runs // 10), submit(simulate, runs // 80, 0.8))
        for name, simulate in cases.items()
    }
    yield ["data", "equal", "equal, without clusters", "a real gain"]
    for name, (equal, unequal) in jobs.items():
        shares = *equal.result(), unequal.result()[0]
        yield [name, *(", ".join(map(percent, by_metric)) for by_metric in shares)]


def days(submit, runs):
    """A day is flagged as unusual, and a gain is said to vary between days"""
    runs //= 20
    flags = {
        "7 days": (7, 8000),
        "14 days": (14, 8000),
        "60 days": (60, 2000),
        "60 heavy-tailed days": (60, 8000, (), 0.005, 3),
        "14 days, one at 0.68": (14, 8000, (0.68,)),
        "14 days, three at 0.68": (14, 8000, (0.68,) * 3),
        "14 days, one at 0.72": (14, 20_000, (0.72,)),
    }
    jobs = {name: submit(periods.flags_days, runs, *case) for name, case in flags.items()}
    gains = {error: submit(periods.gain_varies, runs, error) for error in (0, 0.03, 0.1)}
    yield ["data", "a good day is flagged", "the bad days are flagged", "the gain varies"]
    for name, job in jobs.items():
        yield [name, *map(percent, job.result()), "-"]
    for error, job in gains.items():
        yield [f"14 days with errors of {error}", "-", "-", percent(job.result())]
    if "CTRMETRICS_TEST_DATA" in os.environ:
        is_flagged, varies = submit(periods.shuffled_real_days, runs).result()
        yield ["KuaiRand with shuffled dates", percent(is_flagged), "-", percent(varies)]


TABLES = {
    each.__name__: each
    for each in (
        few_rows,
        slices,
        candidates,
        margin,
        intervals,
        found,
        queries,
        real_queries,
        fields,
        ratios,
        misled,
        search,
        search_gates,
        recipes,
        clusters,
        clustered_lists,
        days,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000, help="costly tables take a part of them")
    parser.add_argument("--table", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--release", help="a folder with another ctrmetrics, to compare power with")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    with ExitStack() as stack:
        pool = ProcessPoolExecutor(
            options.processes, initializer=ctrmetrics.set_num_threads, initargs=(1,)
        )
        submit = stack.enter_context(pool).submit
        for simulate in map(TABLES.get, options.table):
            others = []
            if options.release and simulate is found:
                others.append(stack.enter_context(release_process(options.release)).submit)
            header, *lines = simulate(submit, options.runs, *others)
            print(
                simulate.__doc__.strip(), table(header, lines), sep="\n\n", end="\n\n", flush=True
            )


if __name__ == "__main__":
    main()
