"""`evaluate`: reads its arguments, judges each sample, and puts the `Report` together."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from ctrmetrics._inputs import as_ids, table_columns
from ctrmetrics._metrics.grouped import Weighting, check_weighting
from ctrmetrics.evaluation.measuring import measure, prepare
from ctrmetrics.evaluation.slicing import slices
from ctrmetrics.report import Report
from ctrmetrics.results import Comparison, Curves, Metrics
from ctrmetrics.uncertainty.comparison import Contest
from ctrmetrics.uncertainty.holm import holm
from ctrmetrics.uncertainty.model import Scale, read_scale
from ctrmetrics.uncertainty.sample import Sample, read_sample
from ctrmetrics.uncertainty.significance import check_level


def evaluate(
    y_true: ArrayLike,
    scores: ArrayLike | Mapping[str, ArrayLike],
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    by: ArrayLike | Mapping[str, ArrayLike] | None = None,
    baseline: str | None = None,
    weighting: Weighting = "impressions",
    level: float = 0.95,
    logits: bool | Mapping[str, bool] = False,
    keep_rate: float | Mapping[str, float | None] | None = None,
) -> Report:
    """Measure one or more models and compare them with a baseline, overall and in every slice.

    Parameters
    ----------
    y_true : array-like
        Booleans, 0/1 or -1/+1.
    scores : array-like, a mapping of name to array-like, or a data frame
        A lone array is named ``"model"``. A model whose scores leave [0, 1], and are not logits,
        is only ranked.
    by : array-like, a mapping of name to array-like, or a data frame, optional
        Columns to slice on. A lone array keeps its name if it is a Series, or is ``"slice"``.
    baseline : str, optional
        The model that the others are compared with: by default, the first.
    logits : bool, or a mapping by model name
        The scores are log odds.
    keep_rate : float, or a mapping by model name, optional
        The share of non-clicks that training kept. It corrects the metrics of probabilities.

    The other arguments are those of `compare`.

    Returns
    -------
    Report
        The tests in its slices are Holm-adjusted as one family, over all columns, models and
        metrics.

    Examples
    --------
    >>> old, new = [0.8, 0.2, 0.4, 0.5, 0.3, 0.1], [0.9, 0.6, 0.3, 0.5, 0.2, 0.1]
    >>> report = evaluate([1, 1, 1, 0, 0, 0], {"old": old, "new": new}, by=list("ababab"))
    >>> round(report["new"].auc, 3), report.comparisons["new"].auc.verdict
    (0.889, 'inconclusive')
    >>> report.slices["slice"]["b"]["new"].auc
    1.0
    """
    level = check_level(level)
    check_weighting(weighting)
    models = _named(scores, "scores", "model", "y_score")
    if not models:
        raise ValueError("scores must hold at least one model")
    if baseline is None:
        baseline = next(iter(models))
    _check_names([baseline], models, "baseline")
    are_logits = _by_model(logits, False, models, "logits")
    keep_rates = _by_model(keep_rate, None, models, "keep_rate")
    scales = {name: read_scale(are_logits[name], keep_rates[name]) for name in models}
    columns = {} if by is None else _named(by, "by", _series_name(by) or "slice", "by")
    ids = {name: as_ids(values, argument) for name, (argument, values) in columns.items()}

    sample, in_unit_range, origin = read_sample(
        y_true, models, sample_weight, groups, weighting, dict(columns.values())
    )
    usable = {name: each for name, each in scales.items() if each.logits or name in in_unit_range}
    whole = _judge(sample, usable, baseline, level, curves=True)
    parts = {
        name: {
            value: _judge(part, usable, baseline, level, curves=False)
            for value, part in slices(sample, origin, column)
        }
        for name, column in ids.items()
    }
    _adjust([judged for column in parts.values() for judged in column.values()], level)

    against = baseline if len(models) > 1 else None
    reports = {
        name: {
            value: Report(judged.metrics, against, judged.comparisons(), level=level)
            for value, judged in column.items()
        }
        for name, column in parts.items()
    }
    return Report(whole.metrics, against, whole.comparisons(), reports, whole.curves, level)


def _named(
    columns: Any, argument: str, lone_name: str, lone_argument: str
) -> dict[str, tuple[str, Any]]:
    """Each column by name, with what an error calls it."""
    pairs = list(columns.items()) if isinstance(columns, Mapping) else table_columns(columns)
    if pairs is None or (not isinstance(columns, Mapping) and _is_nameless(pairs)):
        return {lone_name: (lone_argument, columns)}
    named = {}
    for name, values in pairs:
        if not isinstance(name, str):
            raise TypeError(f"the names in {argument} must be text, not {name!r}")
        if name in named:
            raise ValueError(f"{argument} has two columns named {name!r}")
        named[str(name)] = f"{argument}[{str(name)!r}]", values
    return named


def _is_nameless(pairs: list[tuple[Any, Any]]) -> bool:
    """pandas numbers the columns of a bare matrix, which may be both classes' probabilities."""
    return bool(pairs) and not any(isinstance(name, str) for name, _ in pairs)


def _series_name(column: Any) -> str | None:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) else None


def _check_names(names: Iterable[str], models: Collection[str], argument: str) -> None:
    for name in names:
        if name not in models:
            known = ", ".join(map(repr, models))
            raise ValueError(f"{argument} names {name!r}, but the models are {known}")


def _by_model(option: Any, default: Any, models: Collection[str], argument: str) -> dict[str, Any]:
    if not isinstance(option, Mapping):
        return dict.fromkeys(models, option)
    _check_names(option, models, argument)
    return {name: option.get(name, default) for name in models}


class _Judged(NamedTuple):
    metrics: dict[str, Metrics]
    curves: dict[str, Curves]
    contests: dict[str, Contest]

    def comparisons(self) -> dict[str, Comparison]:
        return {name: contest.comparison() for name, contest in self.contests.items()}


def _judge(
    sample: Sample, scales: Mapping[str, Scale], baseline: str, level: float, *, curves: bool
) -> _Judged:
    """Only the baseline and one other model are in memory at a time."""
    judged = _Judged({}, {}, {})
    base = prepare(sample, baseline, scales.get(baseline), curves=curves)
    for name in sample.scores:
        model = base if name == baseline else prepare(sample, name, scales.get(name), curves=curves)
        if model is not base:
            judged.contests[name] = Contest(model, base, level)
        judged.metrics[name], drawn = measure(model, level)
        if curves:
            judged.curves[name] = drawn
    return judged


def _adjust(parts: Iterable[_Judged], level: float) -> None:
    tests = [
        (contest, metric)
        for judged in parts
        for contest in judged.contests.values()
        for metric in contest.cautious_p
    ]
    adjusted = holm([contest.cautious_p[metric] for contest, metric in tests])
    # Holm's method stops at a threshold that the tests without a verdict share.
    undecided = sum(p_value >= 1 - level for p_value in adjusted)
    for (contest, metric), p_value in zip(tests, adjusted, strict=True):
        contest.adjust(metric, p_value, undecided)
