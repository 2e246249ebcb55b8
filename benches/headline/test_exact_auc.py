"""Exact AUC beside every peer, on one large log. `make bench` runs it."""

import numpy as np
import peers
import pytest
import workloads

AUC = peers.JOBS["auc"]
CASES = {"float32": np.float32, "float64": np.float64, "weighted": np.float32}
# A slow peer is timed twice, and a fast one for about this many seconds.
pytestmark = pytest.mark.benchmark(min_rounds=2, max_time=1.0, disable_gc=True, warmup=False)
_TAKE_NO_WEIGHTS = ("numpy recipe", "packed sort and numba", "ClickHouse")
CONTENDERS = (
    AUC.contenders()
    | peers.AUC_RECIPES
    | peers.AUC_EVALUATORS
    | {
        "ctrmetrics, numpy backend": peers.on_numpy_backend(AUC.ours),
        "np.sort of the scores": peers.sort_scores,
    }
)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def log(case, pytestconfig):
    rows = pytestconfig.option.rows
    weights = workloads.weights(rows, CASES[case]) if case == "weighted" else None
    return *workloads.make("ctr", rows, CASES[case]), weights, None


@pytest.mark.parametrize("name", CONTENDERS)
def test_auc(benchmark, best_times, case, log, name):
    if case == "weighted" and name in _TAKE_NO_WEIGHTS:
        pytest.skip(f"{name} takes no weights")
    benchmark.group = case
    if name in peers.AUC_EVALUATORS:
        answer = benchmark(CONTENDERS[name](*log[:3]))
    else:
        answer = benchmark(CONTENDERS[name], *log)
    if answer is not None:
        AUC.check({peers.OURS: AUC.ours(*log), name: answer})
    best_times.setdefault(case, {})[name] = benchmark.stats.stats.min
