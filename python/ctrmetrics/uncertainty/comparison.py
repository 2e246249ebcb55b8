"""Paired tests of one model against another on the same rows."""

import math
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from ctrmetrics._metrics.grouped import NO_MIXED_GROUP, Weighting, check_weighting
from ctrmetrics._metrics.undefined import NO_ROWS, missing_class
from ctrmetrics.results import Comparison, Difference, Interval
from ctrmetrics.uncertainty.fieller import ratio_bounds, ratio_stderr
from ctrmetrics.uncertainty.intervals import OVERFLOW, OVERTURNED, WIDENED, unknown_noise
from ctrmetrics.uncertainty.model import Model, only_ranked, read_scale
from ctrmetrics.uncertainty.sample import read_sample
from ctrmetrics.uncertainty.significance import (
    Tested,
    check_level,
    overturned,
    tested,
    untested,
    verdict,
)
from ctrmetrics.uncertainty.variances import Covariance

_CHANCE = 0.5
_PERCENT = 100


def compare(
    y_true: ArrayLike,
    model: ArrayLike,
    base: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    weighting: Weighting = "impressions",
    level: float = 0.95,
    logits: bool | tuple[bool, bool] = False,
    keep_rate: float | tuple[float | None, float | None] | None = None,
) -> Comparison:
    """Test whether ``model`` is better than ``base`` on AUC, GAUC and log loss.

    Parameters
    ----------
    y_true : array-like
        Booleans, 0/1 or -1/+1.
    model, base : array-like
        Two models' scores for the same rows. Log loss is compared when both are probabilities.
    sample_weight : array-like, optional
        Sampling weights: scaling them changes nothing, and a weight of 2 is not two rows.
    groups : array-like, optional
        Each row's user. It adds GAUC, and every variance is then clustered by group.
    weighting : {"impressions", "clicks", "uniform"}
        As for `gauc`.
    level : float
        The confidence level of the intervals and verdicts.
    logits : bool, or a pair for model and base
        The scores are log odds.
    keep_rate : float, or a pair for model and base, optional
        The share of non-clicks that training kept. It corrects the log loss alone.

    Returns
    -------
    Comparison
        What these rows cannot give is ``None``, and its ``notes`` say why.

    Examples
    --------
    >>> clicks = [1, 1, 1, 0, 0, 0]
    >>> found = compare(clicks, [0.9, 0.6, 0.3, 0.5, 0.2, 0.1], [0.8, 0.2, 0.4, 0.5, 0.3, 0.1])
    >>> round(found.auc.delta, 3), round(found.auc.p_value, 3), found.auc.verdict
    (0.222, 0.371, 'inconclusive')
    """
    level = check_level(level)
    check_weighting(weighting)
    scales = list(map(read_scale, _as_pair(logits, "logits"), _as_pair(keep_rate, "keep_rate")))
    scores = {"model": ("model", model), "base": ("base", base)}
    sample, in_unit_range = read_sample(y_true, scores, sample_weight, groups, weighting)[:2]
    new, old = (
        Model(sample, name, scale if scale.logits or name in in_unit_range else None, once=True)
        for name, scale in zip(scores, scales, strict=True)
    )
    return Contest(new, old, level).comparison()


def _as_pair(option: Any, argument: str) -> tuple[Any, ...]:
    if not isinstance(option, tuple | list):
        return option, option
    if len(option) != 2:
        raise ValueError(
            f"{argument} must be one value, or a pair for model and base, not {len(option):,}"
        )
    return tuple(option)


class Contest:
    """Runs the tests of two models on one sample, and keeps their results but not the rows."""

    def __init__(self, model: Model, base: Model, level: float) -> None:
        self._level = level
        self._parts: dict[str, Any] = {}
        self._notes: list[str] = []
        #: By field of `Comparison`. They stay sound far into the tail, where Holm's method looks.
        self.cautious_p: dict[str, float] = {}
        self._tests: dict[str, tuple[Covariance, float, Tested]] = {}
        if not len(model.sample.clicks):
            self._notes.append(NO_ROWS)
            return
        # The AUC comes last, so that its placements never share the memory with other work.
        self._log_loss(model, base)
        if model.sample.offsets is not None:
            self._gauc(model, base)
        self._auc(model, base)

    def comparison(self) -> Comparison:
        return Comparison(**self._parts, notes=tuple(dict.fromkeys(self._notes)))

    def adjust(self, metric: str, p_value: float, undecided: int) -> None:
        """Take Holm's p-value and verdict. ``undecided`` tests of the family got no verdict."""
        covariance, evidence, found = self._tests[metric]
        old, is_auc = found.difference, metric != "log_loss"
        outcome = verdict(old.delta if is_auc else -old.delta, p_value, self._level)
        if outcome != old.verdict:
            found = overturned(found, evidence, 1 - (1 - self._level) / undecided, is_auc=is_auc)
            if is_auc:
                self._rela_impr(metric, (covariance, found))
            self._notes.append(OVERTURNED)
        self._parts[metric] = replace(found.difference, p_value=p_value, verdict=outcome)

    def _log_loss(self, model: Model, base: Model) -> None:
        if not (model.scale and base.scale):
            whose = "the base's" if model.scale else "the model's" if base.scale else "both models'"
            self._notes.append(only_ranked(f"{whose} scores"))
            return
        loss, base_loss = model.sums.log_loss(), base.sums.log_loss()
        assert loss is not None
        assert base_loss is not None
        if math.isinf(loss) and math.isinf(base_loss):
            self._notes.append("both log losses are infinite, so they have no difference")
            return
        self._parts["log_loss"] = untested(loss, base_loss)
        clusters = model.sample.clusters
        if clusters.obstacle:
            self._notes.append(unknown_noise(clusters.obstacle))
            return
        covariance = clusters.mean_covariance(model.losses(), loss, base.losses(), base_loss)
        if math.isfinite(covariance.gap):
            self._test("log_loss", covariance, clusters.evidence)
        else:
            self._notes.append(f"for log loss, {unknown_noise(OVERFLOW)}")

    def _auc(self, model: Model, base: Model) -> None:
        if reason := missing_class(*model.sample.totals):
            self._notes.append(f"AUC is undefined: {reason}")
            return
        new, old, clusters = model.ranking, base.ranking, model.sample.clusters
        self._parts["auc"] = untested(new.auc, old.auc)
        if new.placements is None:
            self._rela_impr("auc", None)
            self._notes.append(unknown_noise(str(clusters.obstacle)))
            return
        covariance = clusters.auc_covariance(new.placements, new.auc, old.placements, old.auc)
        self._rela_impr("auc", (covariance, self._test("auc", covariance, clusters.evidence)))

    def _gauc(self, model: Model, base: Model) -> None:
        groups = model.sample.by_group
        if groups is None:
            self._notes.append(f"GAUC is undefined: {NO_MIXED_GROUP}")
            return
        new, old = groups.gauc[model.name], groups.gauc[base.name]
        self._parts["gauc"] = untested(new, old)
        spread = groups.clusters.rows
        if model.sample.clusters.obstacle:  # which the AUC notes
            self._rela_impr("gauc", None)
        elif shortage := spread.shortage("groups with both classes"):
            self._notes.append(f"for GAUC, {unknown_noise(shortage)}")
            self._rela_impr("gauc", None)
        else:
            covariance = groups.clusters.mean_covariance(
                groups.aucs[model.name], new, groups.aucs[base.name], old
            )
            self._rela_impr("gauc", (covariance, self._test("gauc", covariance, spread.effective)))

    def _test(self, metric: str, covariance: Covariance, evidence: float) -> Tested:
        plain = self._parts[metric]
        found = tested(plain, covariance.gap, evidence, self._level, is_auc=metric != "log_loss")
        self._parts[metric] = found.difference
        self.cautious_p[metric] = found.cautious_p
        self._tests[metric] = covariance, evidence, found
        if found.widened:
            self._notes.append(WIDENED)
        return found

    def _rela_impr(self, metric: str, noise: tuple[Covariance, Tested] | None) -> None:
        """The gap over the base's lead on chance."""
        field, name = ("rela_impr", "AUC") if metric == "auc" else ("gauc_rela_impr", "GAUC")
        difference: Difference = self._parts[metric]
        lead = untested(difference.base, _CHANCE).delta
        if lead <= 0:
            self._notes.append(f"RelaImpr is undefined: the base's {name} is no better than chance")
            return
        ratio = difference.delta / lead
        if noise is None:
            self._parts[field] = Interval(_PERCENT * ratio)
            return
        covariance, found = noise
        low, high = ratio_bounds(ratio, lead, covariance, found.reach)
        low, high = min(low, ratio - found.least / lead), max(high, ratio + found.least / lead)
        if math.isinf(high):
            self._notes.append(f"RelaImpr is unbounded: the base's {name} cannot be told from 0.5")
        figures = ratio, ratio_stderr(ratio, lead, covariance), low, high
        value, stderr, low, high = (_PERCENT * figure for figure in figures)
        self._parts[field] = Interval(value, stderr, low, high)
