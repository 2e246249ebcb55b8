"""``--streaming``: a report from batches of rows, in fixed memory for each model and slice."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ctrmetrics import UndefinedMetricError, rela_impr
from ctrmetrics._inputs import as_ids, as_numbers, plain_values
from ctrmetrics._inputs.containers import Array
from ctrmetrics._text import as_text
from ctrmetrics.cli.faults import in_files
from ctrmetrics.cli.plan import LABELS, WEIGHTS, Model, Plan
from ctrmetrics.cli.progress import progress_bar
from ctrmetrics.cli.tally import Tally
from ctrmetrics.files import Rows
from ctrmetrics.report import Report
from ctrmetrics.results import Comparison, Curves, Difference, Interval, Metrics

# A state takes at most 4 MiB, so this many take at most 2 GiB.
MAX_STATES = 512

_NOT_STREAMED = "streaming gives no intervals, verdicts, average precision or calibration error"
_OVERLAP = "the bounds of the two AUCs overlap, so either may be the higher"

Tallies = dict[Model, Tally]


class _Slice(NamedTuple):
    value: object
    tallies: Tallies


def evaluate_streamed(plan: Plan, level: float) -> Report:
    """Read the plan's source once, a batch at a time."""
    whole = _new_tallies(plan, 1)
    # Slices go by the text of their values, since parts may store one column in different types.
    slices: dict[str, dict[str, _Slice]] = {by: {} for by in plan.slicings}
    with progress_bar("Evaluating", plan.source.size) as advance:
        for batch in plan.source.batches(plan.columns, advance):
            with in_files(batch):
                keys = [key for key in plan.columns if key not in plan.slicings.values()]
                columns = {key: as_numbers(batch.table[key], key) for key in keys}
            # The whole batch goes first, so that a bad value is found by its row in the batch.
            _update(whole, columns, batch)
            for by, key in plan.slicings.items():
                for value, rows in _slices_of(batch, key):
                    if (text := as_text(value)) not in slices[by]:
                        count = 2 + sum(map(len, slices.values()))
                        slices[by][text] = _Slice(value, _new_tallies(plan, count))
                    own = {name: column[rows] for name, column in columns.items()}
                    _update(slices[by][text].tallies, own, batch)

    def report(tallies: Tallies) -> Report:
        models = {
            model.name: tally.metrics(only_ranked=whole[model].only_ranked)
            for model, tally in tallies.items()
        }
        return Report(models, plan.baseline, _comparisons(models, plan.baseline), level=level)

    return replace(
        report(whole),
        notes=(_NOT_STREAMED,),
        slices={
            by: {value: report(tallies) for value, tallies in parts.values()}
            for by, parts in slices.items()
        },
        curves={model.name: Curves(tally.roc(), None, None) for model, tally in whole.items()},
    )


def _new_tallies(plan: Plan, count: int) -> Tallies:
    """The tallies of one more slice, which makes ``count`` with the whole and the others."""
    tallies = {model: Tally(model.logits, model.keep_rate) for model in plan.models}
    if count * sum(tally.states for tally in tallies.values()) > MAX_STATES:
        raise ValueError(
            f"--streaming keeps at most {MAX_STATES} states, one for each model in each slice; "
            "slice --by a column with fewer values, or leave out --streaming"
        )
    return tallies


def _update(tallies: Tallies, columns: Mapping[str, Array], batch: Rows) -> None:
    for model, tally in tallies.items():
        with in_files(batch, {"y_score": model.key, "y_prob": model.key}):
            tally.update(columns[LABELS], columns[model.key], columns.get(WEIGHTS))


def _slices_of(batch: Rows, key: str) -> Iterator[tuple[object, Array]]:
    """Each value of a column, and its rows."""
    with in_files(batch):
        ids = as_ids(batch.table[key], key)
    grouping = ids.group()
    values = plain_values(ids.values_at(grouping.first_rows()))
    for value, (start, stop) in zip(values, pairwise(grouping.offsets), strict=True):
        yield value, grouping.order[start:stop]


def _comparisons(models: Mapping[str, Metrics], baseline: str | None) -> dict[str, Comparison]:
    if baseline is None:
        return {}
    base = models[baseline]
    return {name: _compare(model, base) for name, model in models.items() if name != baseline}


def _compare(model: Metrics, base: Metrics) -> Comparison:
    notes = []
    gain = None
    if model.auc_bounds and base.auc_bounds:
        lows, highs = zip(model.auc_bounds, base.auc_bounds, strict=True)
        if lows != highs and max(lows) <= min(highs):
            notes.append(_OVERLAP)
    if model.auc is not None and base.auc is not None:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                gain = Interval(rela_impr(model.auc, base.auc))
            except UndefinedMetricError as error:
                notes.append(str(error))
        notes += [str(warning.message) for warning in caught]
    return Comparison(
        auc=_difference(model.auc, base.auc),
        log_loss=_difference(model.log_loss, base.log_loss),
        rela_impr=gain,
        notes=tuple(notes),
    )


def _difference(model: float | None, base: float | None) -> Difference | None:
    return None if model is None or base is None else Difference(model, base, model - base)
