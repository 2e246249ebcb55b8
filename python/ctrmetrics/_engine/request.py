"""What the user asks for, checked before any row is read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctrmetrics._engine.conditions import Condition, parse_condition
from ctrmetrics._inputs import as_flag
from ctrmetrics._metrics.batch import Scale
from ctrmetrics._metrics.grouped import Weighting, check_weighting
from ctrmetrics._metrics.metric import Metric
from ctrmetrics._metrics.probability import check_keep_rate
from ctrmetrics._metrics.statistics import CalibrationRatio, GroupMean
from ctrmetrics._metrics.table import all_metrics, find_metric
from ctrmetrics._stats.noise import check_level

# Each column is read under the name that an `InputError` gives it.
LABELS, GROUPS, QUERIES, WHERE = "y_true", "groups", "queries", "where"
WEIGHTS, COUNTS, IMPRESSIONS = "sample_weight", "counts", "impressions"


@dataclass(frozen=True)
class Layout:
    """The keys of the columns. Those in ``others`` are among the names above."""

    scores: Mapping[str, str]
    #: Each slicing's columns, of which there are several if they are crossed.
    by: Mapping[str, Sequence[str]]
    others: Collection[str]
    #: Each row is then a query, whose labels and scores are lists.
    has_lists: bool = False

    @property
    def ids(self) -> list[str]:
        """The key of the clusters' ids, and then that of any queries within those."""
        return [key for key in (GROUPS, QUERIES) if key in self.others]

    def without(self, *keys: str) -> "Layout":
        return replace(self, others={*self.others} - {*keys})


@dataclass(frozen=True)
class Request:
    layout: Layout
    scales: Mapping[str, Scale]
    #: ``None`` with one model.
    baseline: str | None
    metrics: tuple[Metric, ...]
    #: Those of them on which models are compared, and those whose values get an interval.
    compared: tuple[Metric, ...]
    with_interval: tuple[Metric, ...]
    #: Each condition, with each model that it applies to.
    gates: tuple[tuple[Condition, str], ...]
    intervals: bool
    weighting: str
    level: float
    curves: bool = True

    @property
    def challengers(self) -> list[str]:
        return [name for name in self.scales if name != self.baseline]

    @property
    def metric_names(self) -> tuple[str, ...]:
        return tuple(metric.name for metric in self.metrics)

    @property
    def has_groups(self) -> bool:
        """Whether rows are clustered, by group or else by query."""
        return bool(self.layout.ids)

    @property
    def independent(self) -> str:
        return "users" if GROUPS in self.layout.others else next(iter(self.layout.ids), "rows")

    @property
    def calibration(self) -> Metric | None:
        """The calibration ratio, if it is computed. The rest of calibration goes with it."""
        return next((m for m in self.metrics if isinstance(m.statistic, CalibrationRatio)), None)

    @property
    def ranks_queries(self) -> bool:
        return any(metric.needs == "queries" for metric in self.metrics)

    @property
    def is_weighted(self) -> bool:
        return WEIGHTS in self.layout.others

    def within_groups(self) -> "Request":
        """What the means over groups need to know of the rows of one group."""

        def inner(metrics: Iterable[Metric]) -> tuple[Metric, ...]:
            means = (each for each in metrics if isinstance(each.statistic, GroupMean))
            return tuple(dict.fromkeys(find_metric(each.within) for each in means))

        layout = self.layout.without(GROUPS, QUERIES)
        chosen = {"metrics": inner(self.metrics), "compared": inner(self.compared)}
        return replace(self, layout=layout, with_interval=(), gates=(), curves=False, **chosen)  # type: ignore[arg-type]


def make_request(
    layout: Layout,
    *,
    baseline: str | None = None,
    metrics: str | Sequence[str] | None = None,
    require: str | Sequence[str | Condition] = (),
    intervals: bool = True,
    weighting: Weighting = "impressions",
    level: float = 0.95,
    logits: bool | Mapping[str, bool] = False,
    keep_rate: float | Mapping[str, float | None] | None = None,
) -> Request:
    models = list(layout.scores)
    level = check_level(level)
    check_weighting(weighting)
    if not models:
        raise ValueError("scores must hold at least one model")
    if COUNTS in layout.others and IMPRESSIONS in layout.others:
        raise ValueError("a row has a count or a number of impressions, so give only one of them")
    baseline = models[0] if baseline is None else baseline
    _check_names([baseline], models, "baseline")
    are_logits = _by_model(logits, False, models, "logits")
    keep_rates = _by_model(keep_rate, None, models, "keep_rate")
    scales = {name: _scale(are_logits[name], keep_rates[name]) for name in models}

    against, intervals = baseline if len(models) > 1 else None, as_flag(intervals, "intervals")
    conditions = [
        each if isinstance(each, Condition) else parse_condition(each) for each in _listed(require)
    ]
    gates = tuple(gate for each in conditions for gate in _gates(each, layout, against, intervals))
    chosen, tested = _choose_metrics(metrics, conditions, layout)
    if GROUPS in layout.others and all(metric.needs != "queries" for metric in chosen):
        layout = layout.without(QUERIES)
    bounded = [
        each.subject.metric for each in conditions if each.on_slices and not each.needs_verdict
    ]
    with_interval = [
        m for m in chosen if intervals and m.has_noise and (m.shows_interval or m in bounded)
    ]
    compared = tuple(
        each for each in chosen if against is not None and each.margin and each in tested
    )
    return Request(
        layout,
        scales,
        against,
        chosen,
        compared,
        tuple(with_interval),
        gates,
        intervals,
        weighting,
        level,
    )


def _listed(names: Any) -> list[Any]:
    return [names] if isinstance(names, str) else list(names)


def _choose_metrics(
    names: str | Sequence[str] | None, conditions: Sequence[Condition], layout: Layout
) -> tuple[tuple[Metric, ...], set[Metric]]:
    """The metrics to compute, and those of them to test if they can be."""
    has_groups = GROUPS in layout.others
    if names is None:
        usable = (each for each in all_metrics().values() if has_groups or each.needs != "groups")
        chosen = [each for each in usable if each.default]
        tested = {each for each in chosen if each.default == "tested"}
    else:
        tested = set(chosen := list(map(find_metric, _listed(names))))
    for condition in conditions:
        if (metric := condition.subject.metric) and (
            metric not in chosen or condition.needs_baseline
        ):
            chosen.append(metric)
            tested.add(metric)
    if not chosen:
        raise ValueError("metrics must name at least one metric")
    for metric in chosen:
        if metric.needs == "groups" and not has_groups:
            raise ValueError(f"{metric.name} needs each row's group (groups=, group= or --group)")
        if metric.needs == "queries" and not layout.ids:
            raise ValueError(f"{metric.name} needs each row's query (queries=, query= or --query)")
        if metric.needs == "queries" and {COUNTS, IMPRESSIONS} & {*layout.others}:
            raise ValueError(f"{metric.name} ranks single rows, so it cannot go with counts")
    return tuple(dict.fromkeys(chosen)), tested


def _gates(
    condition: Condition, layout: Layout, baseline: str | None, intervals: bool
) -> list[tuple[Condition, str]]:
    """A condition applies to the model that it names, or else to all but the baseline."""
    subject = f"the condition {condition.text!r}"
    if condition.model is not None:
        _check_names([condition.model], layout.scores, subject)
    if condition.needs_baseline and baseline in (None, condition.model):
        raise ValueError(f"{subject} needs another model as the baseline")
    if condition.on_slices and not layout.by:
        raise ValueError(f"{subject} needs a column to slice by (by= or --by)")
    if condition.needs_intervals and not intervals:
        raise ValueError(f"{subject} needs intervals, which are turned off")
    others = (name for name in layout.scores if name != baseline)
    return [
        (condition, name) for name in (others if condition.model is None else [condition.model])
    ]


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


def _scale(logits: object, keep_rate: Any) -> Scale:
    if isinstance(keep_rate, Mapping) or np.ndim(keep_rate):
        raise TypeError(
            "keep_rate must be one number for each model; for a rate that differs by row, pass "
            "the probabilities from correct_downsampling()"
        )
    return Scale(
        as_flag(logits, "logits"), 1.0 if keep_rate is None else check_keep_rate(keep_rate)
    )
