"""Checks the user's options, and builds the `Request`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ctrmetrics._engine.metrics.label_kinds import with_label_kind
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.metrics.model_rows import MetricOptions, Scale
from ctrmetrics._engine.metrics.table import all_metrics, find_metric
from ctrmetrics._engine.request.conditions import Condition, parse_condition
from ctrmetrics._engine.request.request import Gate, Request
from ctrmetrics._engine.rows.layout import Layout
from ctrmetrics._engine.rows.roles import CLUSTERS, GROUPS, QUERIES
from ctrmetrics._inputs import as_flag
from ctrmetrics._metrics.grouped import Weighting
from ctrmetrics._metrics.probability import check_keep_rate
from ctrmetrics._stats.variance import check_level


def as_list(names: Any) -> list[Any]:
    """Accept one name or position, several, or ``None`` for none."""
    if names is None:
        return []
    return [names] if isinstance(names, str | int) else list(names)


def make_request(
    layout: Layout,
    *,
    baseline: str | None = None,
    runs: Mapping[str, Sequence[str]] | None = None,
    reference: Mapping[str, Any] | None = None,
    metrics: str | Sequence[str] | None = None,
    require: str | Sequence[str | Condition] | None = (),
    intervals: bool = True,
    weighting: Weighting = "impressions",
    gain: str = "linear",
    if_no_click: float | None = None,
    level: float = 0.95,
    logits: bool | Mapping[str, bool] = False,
    keep_rate: float | Mapping[str, float | None] | None = None,
) -> Request:
    """Raise an error for any option that no rows could satisfy. The options are `evaluate`'s."""
    models = _models_with_runs(list(layout.scores), runs or {})
    level, intervals = check_level(level), as_flag(intervals, "intervals")
    options = MetricOptions.checked(weighting, gain, if_no_click)
    if not models:
        raise ValueError("scores must hold at least one model")
    if len(layout.of_kind("count")) > 1:
        raise ValueError("a row has a count or a number of impressions, so give only one of them")
    if layout.search and not intervals:
        raise ValueError("a search needs intervals, which are turned off")
    if baseline is not None:
        _check_names([baseline], models, "baseline")
    if len(models) == 1:
        baseline = None
    elif baseline is None:
        baseline = next(iter(models))
    are_logits = _by_run(logits, False, models, "logits")
    keep_rates = _by_run(keep_rate, None, models, "keep_rate")

    conditions = [
        condition if isinstance(condition, Condition) else parse_condition(condition)
        for condition in as_list(require or ())
    ]
    reference = _checked_reference({} if reference is None else reference, layout, conditions)
    for condition in conditions:
        _check_condition(condition, layout, models, baseline, intervals)
    chosen, tested = _choose_metrics(metrics, conditions, layout)
    if GROUPS in layout.roles and all(metric.needs != "queries" for metric in chosen):
        layout = layout.without(QUERIES)
    scales = {run: _scale(are_logits[run], keep_rates[run]) for run in layout.scores}
    required = [(condition.text, condition.subject.metric) for condition in conditions]
    layout = with_label_kind(layout, chosen, options, scales.values(), required)
    has_own_variance = bool(reference) or metrics is not None
    return Request(
        layout=layout if intervals else layout.without(CLUSTERS),
        runs=models,
        scales=scales,
        baseline=baseline,
        metrics=chosen,
        compared=() if baseline is None else tested,
        with_interval=_with_interval(chosen, conditions, has_own_variance) if intervals else (),
        gates=tuple(_gates(conditions, models, baseline)),
        intervals=intervals,
        weighting=weighting,
        level=level,
        gain=gain,
        if_no_click=options.if_no_click,
        reference=reference,
    )


def _models_with_runs(
    scores: list[str], runs: Mapping[str, Sequence[str]]
) -> dict[str, tuple[str, ...]]:
    """Each model with its runs. A model with several runs takes the place of its first."""
    if not isinstance(runs, Mapping) or not all(isinstance(model, str) for model in runs):
        raise TypeError("runs must map each model's name to the scores of its training runs")
    model_of_run: dict[str, str] = {}
    for model, given_runs in runs.items():
        names = as_list(given_runs)
        _check_names(names, scores, f"runs[{model!r}]")
        if model in scores:
            raise ValueError(f"{model!r} is a name in both runs and scores; rename one of them")
        if len(set(names)) < max(len(names), 2) or model_of_run.keys() & names:
            raise ValueError(f"runs[{model!r}] needs two runs or more, each named only once")
        model_of_run |= dict.fromkeys(names, model)
    models = (model_of_run.get(run, run) for run in scores)
    return {model: tuple(runs.get(model, [model])) for model in models}


def _choose_metrics(
    names: str | Sequence[str] | None, conditions: Sequence[Condition], layout: Layout
) -> tuple[tuple[Metric, ...], tuple[Metric, ...]]:
    """The metrics to compute, and those of them that get a paired test."""
    if names is None:
        chosen = [
            metric
            for metric in all_metrics().values()
            if metric.default and (GROUPS in layout.roles or metric.needs != "groups")
        ]
        tested = {metric for metric in chosen if metric.default == "tested"}
    else:
        chosen = list(map(find_metric, as_list(names)))
        tested = set(chosen)
    for condition in conditions:
        metric = condition.subject.metric
        if metric is not None and (metric not in chosen or condition.needs_baseline):
            chosen.append(metric)
            tested.add(metric)
    if not chosen:
        raise ValueError("metrics must name at least one metric")
    for metric in chosen:
        _check_columns(metric, layout)
    distinct = tuple(dict.fromkeys(chosen))
    return distinct, tuple(m for m in distinct if m in tested and m.has_paired_test)


def _check_columns(metric: Metric, layout: Layout) -> None:
    """Raise an error unless the metric can be computed from these columns."""
    if metric.needs == "groups" and GROUPS not in layout.roles:
        raise ValueError(f"{metric.name} needs each row's group (groups=, group= or --group)")
    if metric.needs == "queries" and not layout.ids:
        raise ValueError(f"{metric.name} needs each row's query (queries=, query= or --query)")
    if metric.needs == "queries" and layout.of_kind("count"):
        raise ValueError(f"{metric.name} ranks single rows, so it cannot be used with counts")


def _with_interval(
    metrics: Sequence[Metric], conditions: Sequence[Condition], all_tested: bool
) -> tuple[Metric, ...]:
    """The metrics that always show a confidence interval, and those with a limit on slices.

    With ``all_tested``, every metric that has a paired test is among them.
    """
    limited = [c.subject.metric for c in conditions if c.on_slices and not c.needs_verdict]
    return tuple(
        metric
        for metric in metrics
        if metric.statistic.has_variance
        and (metric.shows_interval or metric in limited or (all_tested and metric.has_paired_test))
    )


def _checked_reference(
    reference: Mapping[str, Any], layout: Layout, conditions: Sequence[Condition]
) -> dict[str, Any]:
    """The reference slices, which must belong to slicings of the request."""
    if not isinstance(reference, Mapping):
        raise TypeError(
            "reference must map a column to one of its values, as in {'arm': 'control'}"
        )
    for by in reference:
        if by not in layout.by:
            raise ValueError(f"reference names {by!r}, but the columns of by are {list(layout.by)}")
    for condition in conditions:
        if condition.on_reference and not reference:
            raise ValueError(f"the condition {condition.text!r} needs reference= or --reference")
    return dict(reference)


def _check_condition(
    condition: Condition,
    layout: Layout,
    models: Collection[str],
    baseline: str | None,
    intervals: bool,
) -> None:
    """Raise an error if the other options make the condition impossible to evaluate."""
    subject = f"the condition {condition.text!r}"
    if condition.model is not None:
        _check_names([condition.model], models, subject)
    if condition.needs_baseline and baseline in (None, condition.model):
        raise ValueError(f"{subject} needs another model as the baseline")
    if condition.on_slices and not (layout.by or (layout.search and condition.needs_intervals)):
        searching = ", or to search in" if condition.needs_intervals else ""
        raise ValueError(f"{subject} needs a column to slice by (by= or --by){searching}")
    if condition.needs_intervals and not intervals:
        raise ValueError(f"{subject} needs intervals, which are turned off")


def _gates(
    conditions: Sequence[Condition], models: Collection[str], baseline: str | None
) -> Iterable[Gate]:
    """A condition applies to the model that it names, or else to all but the baseline.

    A condition on the reference slice does not involve the baseline, so it applies to that too.
    """
    for condition in conditions:
        if condition.model is not None:
            yield Gate(condition, condition.model)
        else:
            exempt = None if condition.on_reference else baseline
            yield from (Gate(condition, model) for model in models if model != exempt)


def _check_names(names: Iterable[str], models: Collection[str], argument: str) -> None:
    """Raise an error for a name that is not among the models."""
    for name in names:
        if name not in models:
            choices = ", ".join(map(repr, models))
            raise ValueError(f"{argument} names {name!r}, but the models are {choices}")


def _by_run(
    option: Any, default: Any, models: Mapping[str, Sequence[str]], argument: str
) -> dict[str, Any]:
    """An option's value for each run. It may be given once for all, for a model, or for a run."""
    model_of_run = {run: model for model, runs in models.items() for run in runs}
    if not isinstance(option, Mapping):
        return dict.fromkeys(model_of_run, option)
    _check_names(option, {**models, **model_of_run}, argument)
    return {run: option.get(run, option.get(model, default)) for run, model in model_of_run.items()}


def _scale(logits: object, keep_rate: Any) -> Scale:
    """Check one run's ``logits`` and ``keep_rate``."""
    if isinstance(keep_rate, Mapping) or np.ndim(keep_rate):
        raise TypeError(
            "keep_rate must be one number for each model; for a rate that differs by row, pass "
            "the probabilities from correct_downsampling()"
        )
    rate = 1.0 if keep_rate is None else check_keep_rate(keep_rate)
    return Scale(as_flag(logits, "logits"), rate)
