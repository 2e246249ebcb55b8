"""Turns the columns that the user typed into what to read and which models to judge."""

from dataclasses import dataclass
from typing import Literal

from ctrmetrics.cli.conditions import Condition
from ctrmetrics.cli.eval import Options
from ctrmetrics.cli.sources import open_inputs, titles
from ctrmetrics.files import Column, ModelFiles, Pair, Source

# Columns are read under the names that an `InputError` gives them, so it leads to their cell.
LABELS = "y_true"
WEIGHTS = "sample_weight"
GROUPS = "groups"


@dataclass(frozen=True)
class Model:
    """One column of scores."""

    name: str
    logits: bool
    keep_rate: float | None

    @property
    def key(self) -> str:
        return f"scores[{self.name!r}]"


@dataclass(frozen=True)
class Plan:
    """A checked request. ``slicings`` maps the name of each ``--by`` to its key in ``columns``."""

    source: Source | Pair | ModelFiles
    columns: dict[str, Column]
    models: list[Model]
    baseline: str | None
    slicings: dict[str, str]
    gates: list[tuple[Condition, str]]


def make_plan(options: Options) -> Plan:
    """Open the files, and refuse whatever is wrong with the request before a row is read."""
    others = [options.label, options.group, options.weight, *options.by]
    inputs = open_inputs(options.sources, options.scores, options.baseline, others)
    source, model_of = inputs.files, inputs.model
    label = source.find(options.label)
    names = {position: name for name, position in inputs.scores.items()}
    if label in names:
        raise ValueError(f"column {names[label]!r} cannot be both the label and a score")

    logits = {model_of(column, "--logits") for column in options.logits}
    rates = {model_of(column, "--keep-rate"): rate for column, rate in options.keep_rates}
    if len(rates) < len(options.keep_rates):
        raise ValueError("--keep-rate is given twice for one model")
    models = {at: Model(name, name in logits, rates.get(name)) for at, name in names.items()}
    first = next(iter(inputs.scores)) if options.baseline is None else options.baseline
    baseline = model_of(first, "--baseline") if len(names) > 1 else None

    columns = {LABELS: Column(label, "label")}
    columns |= {model.key: Column(position, "number") for position, model in models.items()}
    optional: list[tuple[str, str | None, Literal["number", "id"]]]
    optional = [(WEIGHTS, options.weight, "number"), (GROUPS, options.group, "id")]
    slicings = {}
    for position, name in titles(source, options.by).items():
        slicings[name] = f"by[{name!r}]"
        columns[slicings[name]] = Column(position, "text")
    for key, column, kind in optional:
        if column is not None:
            columns[key] = Column(source.find(column), kind)

    challengers = [name for name in names.values() if name != baseline]
    gates = [
        (condition, name)
        for condition in options.conditions
        for name in ([model_of(condition.model, "--require")] if condition.model else challengers)
    ]
    for condition, name in gates:
        if condition.needs_baseline and baseline in (None, name):
            raise ValueError(f"--require {condition.text!r} needs another model as the --baseline")
    return Plan(source, columns, list(models.values()), baseline, slicings, gates)
