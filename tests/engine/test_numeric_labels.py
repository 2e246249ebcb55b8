"""Reports on numeric labels and on thresholds: their values, variances, errors and notes."""

import json

import numpy as np
import pytest
from scipy import stats

import ctrmetrics
from ctrmetrics import InputError, compare, evaluate

NUMERIC = ["xauc", "gxauc", "mae", "rmse", "calibration_ratio", "ndcg@5"]
RANDOM = np.random.default_rng(28)
ROWS = 600
USERS = np.sort(RANDOM.integers(40, size=ROWS))
MEANS = RANDOM.lognormal(1, 0.6, ROWS)
WATCHED = np.round(MEANS * RANDOM.exponential(size=ROWS)) * (RANDOM.random(ROWS) < 0.7)
OLD, NEW = (MEANS * RANDOM.lognormal(-0.35, noise, ROWS) for noise in (0.9, 0.2))
MODELS = {"old": OLD, "new": NEW}
WEIGHTS = RANDOM.uniform(0.5, 2, ROWS)
CHANCES = RANDOM.beta(2, 4, ROWS)
CLICKS = RANDOM.random(ROWS) < CHANCES
NOISY = (CHANCES + RANDOM.normal(0, 0.1, ROWS)).clip(0.01, 0.99)


def note_texts(report):
    return json.dumps(report.to_dict())


def test_worked_example(backend):
    y, scores = [0, 0, 0, 5, 5, 30], [1, 1, 4, 4, 2, 9]
    expected = {"xauc": 19 / 22, "mae": 31 / 6, "rmse": 8.841191473, "calibration_ratio": 0.525}
    values = evaluate(y, scores, metrics=list(expected))["model"]
    assert {name: values[name] for name in expected} == pytest.approx(expected)
    weighted = evaluate(y, scores, metrics="xauc", sample_weight=[1, 2, 1, 1, 3, 1])
    assert weighted["model"]["xauc"] == pytest.approx(41 / 48)


@pytest.mark.parametrize(
    ("scores", "gain", "expected"),
    [
        ([0.1, 0.9, 0.7, 0.4], "linear", 0.525004989),
        ([0.1, 0.9, 0.7, 0.4], "exponential", 0.372626267),
        ([0.5, 0.9, 0.5, 0.1], "linear", 0.776250249),
        ([0.5, 0.9, 0.5, 0.1], "exponential", 0.740808076),
    ],
)
def test_graded_ndcg(scores, gain, expected, backend):
    report = evaluate([3, 2, 0, 1], scores, queries=[7] * 4, metrics="ndcg@3", gain=gain)
    assert report["model"]["ndcg@3"] == pytest.approx(expected)


@pytest.mark.parametrize(("if_no_click", "expected"), [(None, 1), (0, 0.25), (0.5, 0.625)])
def test_queries_without_a_click(if_no_click, expected, backend):
    y, scores, queries = [0, 0, 1, 0, 0, 0, 0, 0], [2, 1] * 4, np.arange(8) // 2
    options = {"queries": queries, "metrics": "hit_rate@2", "if_no_click": if_no_click}
    values = evaluate(y, scores, **options)["model"]
    assert values["hit_rate@2"] == expected
    assert (values["hit_rate@2_queries"], values["hit_rate@2_queries_without_click"]) == (1, 3)
    assert compare(y, scores, scores, **options)["hit_rate@2"].model == expected


def test_thresholds_count_a_probability_that_equals_the_threshold(backend):
    y, p = [1, 0, 1, 1, 0, 0, 1, 0], np.array([0.9, 0.8, 0.7, 0.5, 0.5, 0.3, 0.2, 0.1])
    expected = {"ppv@0.5": 3 / 5, "tpr@0.5": 3 / 4, "f1@0.5": 2 / 3}
    for scores, logits in ((p, False), (np.log(p / (1 - p)), True)):
        values = evaluate(y, scores, metrics=list(expected), logits=logits)["model"]
        assert {name: values[name] for name in expected} == pytest.approx(expected)


def test_a_float32_probability_reaches_the_threshold_that_it_was_rounded_from():
    scores = np.float32([0.7, 0.69, 0.1])
    assert evaluate([1, 1, 0], scores, metrics="tpr@0.7")["model"]["tpr@0.7"] == 0.5


def test_recall_has_the_variance_of_a_proportion():
    hits = CHANCES[CLICKS] >= 0.4
    interval = evaluate(CLICKS, CHANCES, metrics="tpr@0.4")["model"]["tpr@0.4_interval"]
    assert interval.stderr == pytest.approx(stats.sem(hits), rel=0.005)


def xauc_of(y, scores, weights):
    pairs = np.outer(weights, weights) * (y[:, None] > y)
    return (pairs * (np.sign(scores[:, None] - scores) + 1) / 2).sum() / pairs.sum()


DEFINITIONS = {
    "xauc": xauc_of,
    "mae": lambda y, scores, weights: np.average(abs(y - scores), weights=weights),
    "rmse": lambda y, scores, weights: np.average((y - scores) ** 2, weights=weights) ** 0.5,
    "calibration_ratio": lambda y, scores, weights: (weights @ scores) / (weights @ y),
}


def jackknife_stderr(statistic):
    without_one = np.array([statistic(user != USERS) for user in np.unique(USERS)])
    return np.sqrt((len(without_one) - 1) * without_one.var())


@pytest.mark.parametrize("name", DEFINITIONS)
def test_standard_errors_match_leaving_out_each_user(name, backend):
    def value(scores, kept):
        return DEFINITIONS[name](WATCHED[kept], scores[kept], WEIGHTS[kept])

    report = evaluate(WATCHED, MODELS, groups=USERS, sample_weight=WEIGHTS, metrics=name)
    assert report["new"][name] == pytest.approx(value(NEW, slice(None)))
    alone = jackknife_stderr(lambda kept: value(NEW, kept))
    assert report["new"][f"{name}_interval"].stderr == pytest.approx(alone, rel=0.03)
    if name != "calibration_ratio":
        paired = jackknife_stderr(lambda kept: value(NEW, kept) - value(OLD, kept))
        assert report.comparisons["new"][name].stderr == pytest.approx(paired, rel=0.03)


@pytest.mark.parametrize("weighting", ["impressions", "uniform"])
def test_means_over_groups_match_the_plain_functions(weighting, backend):
    report = evaluate(WATCHED, MODELS, groups=USERS, metrics=NUMERIC, weighting=weighting)
    expected = ctrmetrics.xauc(WATCHED, NEW, USERS, weighting=weighting)
    assert report["new"]["gxauc"] == pytest.approx(expected)
    assert report["new"]["ndcg@5"] == pytest.approx(ctrmetrics.ndcg(WATCHED, NEW, USERS, k=5))
    for name in ("xauc", "gxauc", "mae", "rmse"):
        assert report.comparisons["new"][name].verdict == "better"


@pytest.mark.parametrize("labels", [CLICKS, 1.0 * CLICKS, 2 * CLICKS - 1])
@pytest.mark.parametrize("weighting", ["impressions", "clicks"])
def test_binary_labels_give_the_binary_metrics(labels, weighting):
    models, options = {"old": NOISY, "new": CHANCES}, {"groups": USERS, "weighting": weighting}
    report = evaluate(labels, models, metrics=NUMERIC, **options)
    binary = evaluate(CLICKS, models, metrics=["auc", "gauc", "brier_score", "pcoc"], **options)
    for name, twin in (("xauc", "auc"), ("gxauc", "gauc"), ("calibration_ratio",) * 2):
        assert report["new"][name] == pytest.approx(binary["new"][twin])
        stderr = binary["new"][f"{twin}_interval"].stderr
        assert report["new"][f"{name}_interval"].stderr == pytest.approx(stderr, rel=0.04)
    assert report["new"]["rmse"] ** 2 == pytest.approx(binary["new"].brier_score)
    assert "numeric_labels" not in [note.code for note in report.notes]


def test_counts_equal_repeated_rows():
    counts = RANDOM.integers(1, 4, ROWS)
    names = ["xauc", "mae", "rmse"]
    counted = compare(WATCHED, NEW, OLD, counts=counts, metrics=names)
    repeated = compare(*(column.repeat(counts) for column in (WATCHED, NEW, OLD)), metrics=names)
    for name in names:
        for field in ("delta", "stderr", "low", "high"):
            expected = getattr(repeated[name], field)
            assert getattr(counted[name], field) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("shift", [1, -1000])
def test_labels_need_no_zeros_and_may_be_negative(shift, backend):
    options = {"groups": USERS, "by": USERS % 2, "clusters": np.arange(ROWS) % 7}
    shifted = {model: scores + shift for model, scores in MODELS.items()}
    report = evaluate(WATCHED + shift, shifted, metrics=NUMERIC[:4], **options)
    for name in NUMERIC[:4]:
        assert report.comparisons["new"][name].verdict == "better"
        assert report.slices["slice"][1]["new"][f"{name}_interval"].low is not None
    for words in ("negative", "both classes", "only ranking metrics"):
        assert words not in note_texts(report)


def test_notes_on_undefined_values_speak_of_numbers():
    slices = np.where(WATCHED == 0, "zeros", "others")
    report = evaluate(WATCHED, MODELS, by=slices, groups=USERS, metrics=NUMERIC)
    zeros = report.slices["slice"]["zeros"]["new"]
    assert zeros["mae"] == pytest.approx(NEW[WATCHED == 0].mean())
    assert {note.cause for note in zeros.notes} == {
        "all the labels are equal",
        "no group has two different labels",
        "there are no nonzero labels",
        "the sum of the labels is not above 0",
        "no query has a positive",
    }
    assert report["new"].positives == np.count_nonzero(WATCHED)
    assert "the labels are numeric" in report.to_text(details=True)


def test_a_biased_model_is_noted():
    report = evaluate(WATCHED, 2 * WATCHED, metrics="calibration_ratio")
    assert "its mean prediction is 100% too high" in report["model"].notes


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "xauc, gxauc, mae, rmse, calibration_ratio, ndcg"),
        ({"metrics": ["mae", "auc"]}, "xauc, gxauc, mae, rmse, calibration_ratio, ndcg"),
        ({"metrics": ["ndcg", "mrr"]}, "for numeric labels, choose"),
        ({"metrics": "mae", "require": "auc>0.5"}, "the condition 'auc>0.5' needs binary labels"),
        ({"metrics": "mae", "logits": True}, "cannot be used with logits or keep_rate"),
        ({"metrics": "mae", "keep_rate": 0.1}, "cannot be used with logits or keep_rate"),
        ({"metrics": "gxauc", "weighting": "clicks"}, "cannot be used with the weighting"),
    ],
)
def test_numeric_labels_need_every_metric_and_option_to_accept_them(options, words):
    with pytest.raises(InputError, match=words):
        evaluate([0, 1, 2.5], [0.1, 0.2, 0.3], groups=[1, 1, 1], **options)


@pytest.mark.parametrize(
    ("label", "options", "words"),
    [
        (np.nan, {"metrics": "mae"}, "is NaN"),
        (np.inf, {"metrics": "xauc"}, "must be finite"),
        (-2, {"metrics": ["mae", "ndcg"]}, "grades from 0"),
        (101, {"metrics": "ndcg", "gain": "exponential"}, "from 0 to 100"),
    ],
)
def test_bad_numeric_labels(label, options, words, backend):
    with pytest.raises(InputError, match=words) as raised:
        evaluate([0, 3, label], [0.1, 0.2, 0.3], groups=[1, 1, 1], **options)
    assert raised.value.row == 2


@pytest.mark.parametrize("options", [{"gain": "square"}, {"if_no_click": 2}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        evaluate([0, 1], [0.1, 0.2], groups=[1, 1], metrics="ndcg", **options)


def test_the_default_margin_of_an_error_is_one_percent():
    y = RANDOM.exponential(size=20_000)
    old = y + RANDOM.normal(size=len(y))

    def passes(factor, condition):
        models = {"old": old, "new": y + factor * (old - y)}
        return evaluate(y, models, metrics="mae", require=condition).passed

    assert passes(1, "mae:not-worse")
    assert not passes(1.02, "rmse:not-worse")
    assert passes(1.02, "rmse:not-worse=0.03")
    with pytest.raises(ValueError, match="no default margin"):
        passes(1, "f1@0.5:not-worse")


@pytest.mark.parametrize(
    "condition",
    [
        *(f"slices:{name}:not-worse" for name in ("xauc", "gxauc", "mae", "rmse", "ndcg@5")),
        "slices:calibration_ratio<1.5",
        "slices:xauc>0.55",
        "slices:mae<2.5",
    ],
)
def test_gates_find_a_damaged_slice(condition):
    random = np.random.default_rng(1)
    users = np.arange(8000) // 10
    means = random.lognormal(1, 0.6, len(users))
    y = random.poisson(means)
    options = {"groups": users, "by": users % 4, "metrics": NUMERIC, "require": condition}
    old, new = (means * random.lognormal(0, 0.1, len(users)) for _ in range(2))
    assert evaluate(y, {"old": old, "new": new}, **options).passed
    damaged = np.where(users % 4 == 3, 2 * random.permutation(new), new)
    assert not evaluate(y, {"old": old, "new": damaged}, **options).passed


def test_training_runs_are_averaged():
    models = {"old": OLD, "first": NEW, "second": 1.1 * NEW + 0.01 * OLD}
    runs = {"new": ["first", "second"]}
    report = evaluate(WATCHED, models, groups=USERS, runs=runs, metrics=NUMERIC)
    single = evaluate(WATCHED, models, groups=USERS, metrics=NUMERIC)
    for name in NUMERIC:
        mean = (single["first"][name] + single["second"][name]) / 2
        assert report["new"][name] == pytest.approx(mean)
        assert report["new"][f"{name}_interval"].low < mean


def test_kuairand(real_data):
    parquet = pytest.importorskip("pyarrow.parquet")
    table = parquet.read_table(real_data / "kuairand_tasks.parquet")
    log = {name: table[name].to_numpy() for name in table.column_names}
    # The XAUCs are those of lifelines and CatBoost.
    expected = {
        "xauc": 0.6390015369703451,
        "gxauc": 0.6050689510751381,
        "mae": 23.092553071998204,
        "rmse": 39.9856450785516,
        "calibration_ratio": 1.0269433151419896,
    }
    options = {"groups": log["user_id"], "intervals": False}
    values = evaluate(log["watch_s"], log["new_watch_s"], metrics=list(expected), **options)
    assert {name: values["model"][name] for name in expected} == pytest.approx(expected)

    grades = sum(log[task].astype(int) for task in ("click", "long_view", "like"))
    for gain, ndcg in (("linear", 0.7677455369909775), ("exponential", 0.756034559620061)):
        report = evaluate(grades, log["new_click"], metrics="ndcg@5", gain=gain, **options)
        assert report["model"]["ndcg@5"] == pytest.approx(ndcg)

    expected = {"ppv@0.5": 0.6102202230657, "tpr@0.5": 0.6143912992238, "f1@0.5": 0.6122986577181}
    values = evaluate(log["click"], log["new_click"], metrics=list(expected), **options)
    assert {name: values["model"][name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "condition",
    ["mae:not-worse", "rmse:not-worse", "mae<=7", "rmse<=11", "calibration_ratio<=1.2"],
)
@pytest.mark.parametrize("outlier", [2e3, 5e4, 1e9])
@pytest.mark.parametrize("has_groups", [False, True])
def test_one_extreme_prediction_does_not_hide_a_broken_slice(condition, outlier, has_groups):
    rng = np.random.default_rng(0)
    means, segment = rng.lognormal(2, 0.6, 12_000), rng.integers(6, size=12_000)
    broken = np.where(segment == 3, 3 * means, means)
    broken[np.flatnonzero(segment == 3)[0]] = outlier
    report = evaluate(
        rng.exponential(means),
        {"old": means, "new": broken},
        groups=rng.integers(2000, size=12_000) if has_groups else None,
        by=segment,
        metrics=["mae"],
        require=f"slices:{condition}",
    )
    assert report.checks[0].reason.startswith("it fails in 1 of 6 tested slices: slice=3")


@pytest.mark.parametrize("metric", ["mae", "rmse"])
@pytest.mark.parametrize("outlier", [3e3, 1e5])
def test_larger_labels_in_another_slice_do_not_hide_a_broken_slice(metric, outlier):
    rng = np.random.default_rng(0)
    segment = rng.integers(6, size=24_000)
    means = rng.lognormal(2, 0.6, 24_000) * np.where(segment == 0, 100, 1)
    broken = np.where(segment == 3, 3 * means, means)
    broken[np.flatnonzero(segment == 3)[0]] = outlier
    models, condition = {"old": means, "new": broken}, f"slices:{metric}:not-worse"
    report = evaluate(rng.exponential(means), models, by=segment, metrics="mae", require=condition)
    assert report.checks[0].reason.startswith("it fails in 1 of 6 tested slices: slice=3")


@pytest.mark.slow
@pytest.mark.parametrize("slice_count", [3, 24])
def test_equal_models_with_extreme_predictions_seldom_fail_a_slice_gate(slice_count):
    # The true values follow from the moments of the lognormal distributions below.
    ratio = 0.66 / 0.4
    rmse = np.exp(1 + 1.2**2) * np.sqrt((0.66**2 + 0.4) * np.e**2 - 2 * 0.66 * 0.4 * np.e)
    first, second = np.random.default_rng(0).lognormal(0, 1, (2, 1_000_000))
    mae = np.exp(1 + 1.2**2 / 2) * (
        0.6 * 0.66 * np.e**0.5 + 0.4 * abs(0.66 * first - second).mean()
    )
    limits = [f"mae<={mae}", f"rmse<={rmse}", f"calibration_ratio<={ratio}"]
    conditions = [f"slices:{text}" for text in ("mae:not-worse", "rmse:not-worse", *limits)]
    failures, runs = np.zeros(len(conditions)), 200
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        means = rng.lognormal(1, 1.2, 4000)
        report = evaluate(
            means * rng.lognormal(0, 1, 4000) * (rng.random(4000) < 0.4),
            {name: 0.66 * means * rng.lognormal(0, 1, 4000) for name in ("old", "new")},
            by=rng.integers(slice_count, size=4000),
            metrics=["mae", "rmse"],
            require=conditions,
        )
        failures += [not check.passed for check in report.checks]
    assert (failures / runs <= 0.07).all()
