"""Turns the columns that the user typed into what to read and which models to judge."""

from dataclasses import dataclass
from typing import Literal

from ctrmetrics.cli.conditions import Condition
from ctrmetrics.cli.eval import Options
from ctrmetrics.files import Column, Pair, Source
from ctrmetrics.files.names import named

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

    source: Source | Pair
    columns: dict[str, Column]
    models: list[Model]
    baseline: str | None
    slicings: dict[str, str]
    gates: list[tuple[Condition, str]]


def make_plan(options: Options) -> Plan:
    """Open the files, and refuse whatever is wrong with the request before a row is read."""
    source = _open(options)
    label = source.find(options.label)
    names = _model_names(source, options)
    if label in names:
        raise ValueError(f"column {names[label]!r} cannot be both the label and a score")

    def model_of(column: str, option: str) -> str:
        if column in names.values():
            return column
        if (position := source.find(column)) not in names:
            raise ValueError(f"{option} names {column!r}, which is not a --score")
        return names[position]

    logits = {model_of(column, "--logits") for column in options.logits}
    rates = {model_of(column, "--keep-rate"): rate for column, rate in options.keep_rates}
    if len(rates) < len(options.keep_rates):
        raise ValueError("--keep-rate is given twice for one model")
    models = {at: Model(name, name in logits, rates.get(name)) for at, name in names.items()}
    first = options.scores[0] if options.baseline is None else options.baseline
    baseline = names[source.find(first)] if len(names) > 1 else None

    columns = {LABELS: Column(label, "label")}
    columns |= {model.key: Column(position, "number") for position, model in models.items()}
    optional: list[tuple[str, str | None, Literal["number", "text"]]]
    optional = [(WEIGHTS, options.weight, "number"), (GROUPS, options.group, "text")]
    slicings = {}
    for position, name in _titles(source, options.by).items():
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


def _open(options: Options) -> Source | Pair:
    typed = [options.label, options.baseline, options.group, options.weight]
    typed += [*options.scores, *options.by, *options.ids]
    expect = {name for each in typed if each for name in (each, each.partition(":")[2]) if name}
    predictions = Source(options.files, expect=expect, header=not options.no_header)
    if options.labels_from is None:
        return predictions
    labels = Source(options.labels_from, expect=expect, header=not options.no_header)
    return Pair(predictions, labels, options.ids)


def _model_names(source: Source | Pair, options: Options) -> dict[int, str]:
    """Each model's name, by its column's position. A baseline need not be a --score too."""
    columns = list(options.scores)
    positions = [source.find(column) for column in columns]
    if len(set(positions)) < len(positions):
        raise ValueError("--score names the same column twice")
    if options.baseline is not None and source.find(options.baseline) not in positions:
        columns.insert(0, options.baseline)
    return _titles(source, tuple(columns))


def _titles(source: Source | Pair, columns: tuple[str, ...]) -> dict[int, str]:
    """What the report calls these columns: what the user did, or better than a bare position."""
    typed = {source.find(column): column for column in columns}
    titles = {
        position: source.names[position - 1] or f"column {column}"
        if column.isdigit() and not named(column, source.names)
        else column
        for position, column in typed.items()
    }
    return titles if len(set(titles.values())) == len(titles) else typed
