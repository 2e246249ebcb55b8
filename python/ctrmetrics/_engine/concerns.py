"""The slices that a reader must see: worse ones, outliers, and those that fail a condition."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctrmetrics._engine.conditions import Condition
from ctrmetrics._engine.inference import Inferred
from ctrmetrics._engine.measured import Measured
from ctrmetrics._engine.request import Request
from ctrmetrics._kernels import Array
from ctrmetrics._metrics.metric import Metric
from ctrmetrics._stats.noise import Noise, family_level
from ctrmetrics._stats.outliers import mean_of_others
from ctrmetrics.results import Floats, Note

# A slice stands far below the others once it has lost this share of their lead over chance.
_LOST_LEAD = 1 / 3
# The unit of harm, as a share of a metric's overall value, where it has no larger margin.
_LEAST_UNIT = 0.002


class Concern(NamedTuple):
    """One reason to look at some slices of one slicing."""

    #: ``None`` for a verdict, which speaks for itself.
    note: Note | None
    is_raised: Array
    #: In default margins, so that the worst of all metrics can come first.
    severity: Floats
    #: Where there was enough data to tell.
    is_judged: Array


def _unit(metric: Metric | None, whole: Measured, model: str, baseline: str | None) -> float:
    if not metric or (model, metric.name) not in whole.estimates:
        return 1.0
    own = whole.estimates[model, metric.name]
    base = whole.estimates.get((baseline or model, metric.name), own).values
    margin = metric.margin(base, whole.sizes.click_rates) if metric.margin else 0
    return float(np.nan_to_num(np.fmax(margin, _LEAST_UNIT * np.abs(base)))[0]) or 1.0


def worse_slices(part: Inferred, whole: Measured, request: Request, model: str) -> list[Concern]:
    return [
        Concern(
            None,
            found.is_worse,
            -found.gain / _unit(found.metric, whole, model, request.baseline),
            ~np.isnan(found.stderr),
        )
        for (name, _), found in part.compared.items()
        if name == model
    ]


def outlying_slices(
    parts: Sequence[Inferred], whole: Measured, request: Request, model: str
) -> list[Concern]:
    """For each slicing, by the first metric that has an interval and a level of chance, if any."""
    metric = next((each for each in request.with_interval if each.chance is not None), None)
    if metric is None or (model, metric.name) not in whole.noise:
        return []
    assert metric.chance is not None
    key, unit = (model, metric.name), _unit(metric, whole, model, request.baseline)
    level = _level_for(
        [part.measured.noise[key] for part in parts], request.level, len(request.challengers)
    )
    note = Note("far_below", f"{metric.title} far below the others")
    concerns = []
    for part in parts:
        values, noise = part.measured.estimates[key].values, part.measured.noise[key]
        others, variance = mean_of_others(values, noise)
        is_far = (others > metric.chance) & (
            others - values > _LOST_LEAD * (others - metric.chance)
        )
        # The others' noise goes into this slice's interval.
        both = Noise(*(each[is_far] for each in noise._replace(variance=noise.variance + variance)))
        is_far[is_far] = metric.statistic.interval(values[is_far], both, level)[1] < others[is_far]
        concerns.append(Concern(note, is_far, (others - values) / unit, ~np.isnan(others)))
    return concerns


def failing_slices(
    condition: Condition, parts: Sequence[Inferred], whole: Measured, request: Request, model: str
) -> list[Concern]:
    """For each slicing, the slices that are shown to break a condition."""
    key, metric = condition.subject
    note = Note("fails_condition", f"fails {condition.text}")
    unit = _unit(metric, whole, model, request.baseline)
    if condition.needs_verdict:
        return [_fails_verdict(part, condition, model, note, unit) for part in parts]

    is_lower_limit, concerns = condition.test.startswith(">"), []
    noises = (
        [part.measured.noise[model, key] for part in parts] if condition.subject.is_value else []
    )
    level = _level_for(noises, request.level, 1)
    for part in parts:
        values = kindest = part.measured.figures(model, metric)[key]
        if metric and noises:
            kindest = metric.statistic.interval(values, part.measured.noise[model, key], level)[
                is_lower_limit
            ]
        # An infinite loss has no interval, and needs none.
        kindest = np.where(np.isinf(values), values, kindest)
        is_judged = ~np.isnan(kindest)
        fails = is_judged & ~condition.holds_at(kindest)
        concerns.append(Concern(note, fails, np.abs(values - condition.number) / unit, is_judged))
    return concerns


def _fails_verdict(
    part: Inferred, condition: Condition, model: str, note: Note, unit: float
) -> Concern:
    found = part.compared[model, condition.subject.key]
    is_beyond = found.gain + found.test.half_width < -(condition.number or 0)
    fails = (found.is_worse & is_beyond) | np.isneginf(found.gain)
    return Concern(note, fails, -found.gain / unit, fails | ~np.isnan(found.stderr))


def _level_for(noises: Sequence[Noise], level: float, models: int) -> float:
    tests = sum(int(np.count_nonzero(~np.isnan(noise.stderr))) for noise in noises)
    return family_level(level, tests * models)
