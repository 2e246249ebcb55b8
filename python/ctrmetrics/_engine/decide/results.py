"""`Results`: the one table that every view, gate, flag, plot and export reads.

Each array has one entry for all rows together, and then one for each slice. NaN marks whatever is
undefined or unknown.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics._engine.estimate.slice_index import SLICES, SliceIndex
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.request.conditions import Condition
from ctrmetrics._kernels import Array
from ctrmetrics._stats.intervals import Bounds
from ctrmetrics.results import Curves, FieldCalibration, Floats, FoundSlice, Note


class VerdictCode(IntEnum):
    """A verdict as a number in a column."""

    NONE = 0
    INCONCLUSIVE = 1
    BETTER = 2
    WORSE = 3


class NoteColumn(NamedTuple):
    """A note, and the entries that it applies to."""

    note: Note
    applies: Array


class IntervalColumns(NamedTuple):
    """The fields of an `Interval`."""

    value: Floats
    stderr: Floats
    low: Floats
    high: Floats
    notes: tuple[NoteColumn, ...] = ()


class DifferenceColumns(NamedTuple):
    """The fields of a `Difference`. ``verdict`` holds `VerdictCode` numbers."""

    model: Floats
    base: Floats
    delta: Floats
    stderr: Floats
    low: Floats
    high: Floats
    p_value: Floats
    verdict: Array
    level: Floats
    detectable: Floats


class MetricColumns(NamedTuple):
    """One metric of one model. A part that was not computed is ``None``."""

    value: Floats
    #: By the suffix of their keys.
    details: Mapping[str, Array]
    #: With approximate ranks, guaranteed bounds on the exact value.
    bounds: Bounds | None = None
    interval: IntervalColumns | None = None
    #: Against the baseline. RelaImpr is in percent.
    difference: DifferenceColumns | None = None
    rela_impr: IntervalColumns | None = None
    #: With several training runs, the lowest and the highest value of any of them.
    run_range: Bounds | None = None
    #: Each slice against its reference slice, which takes the place of the baseline.
    against_reference: DifferenceColumns | None = None


class Flag(NamedTuple):
    """One reason for a reader to look at some slices."""

    #: ``None`` for a verdict of "worse", which needs no note.
    note: Note | None
    #: The metric whose value or difference caused the flag, unless a size did.
    metric: Metric | None
    is_raised: Array
    #: In default margins, so that the worst slices of all metrics can be listed first.
    severity: Floats


@dataclass(frozen=True, eq=False)
class ModelColumns:
    """All that is known about one model."""

    #: By the name of the metric. A model that only ranks lacks the metrics of probabilities.
    metrics: Mapping[str, MetricColumns]
    notes: tuple[NoteColumn, ...] = ()
    comparison_notes: tuple[NoteColumn, ...] = ()
    flags: tuple[Flag, ...] = ()

    @property
    def differences(self) -> dict[str, DifferenceColumns]:
        """The model's differences from the baseline, by the name of the metric."""
        by_name = {name: columns.difference for name, columns in self.metrics.items()}
        return {name: difference for name, difference in by_name.items() if difference is not None}


class SizeColumns(NamedTuple):
    """The size of each slice. Without sample weights, the first three are integers."""

    rows: Array
    weight: Array
    positives: Array
    ctr: Floats
    effective_groups: Floats


class SliceCaveats(NamedTuple):
    """Where the test of a slice meets one of its limits, which the gate's reason must name."""

    #: Where the slice fails only because its harm exceeds the cap.
    fails_by_cap: Array
    #: The effective number of groups, or NaN if the rows were not grouped.
    effective_groups: Floats
    #: Where a few heavily weighted rows leave the slice untested.
    has_heavy_rows: Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the rows say about one condition, at each entry of one table.

    The quantity is the condition's subject or, for a verdict, the gain over the baseline. All rows
    together must prove that the condition holds, so there ``bound`` is the quantity's least
    favourable plausible value. A slice must prove that the condition fails, so there ``bound`` is
    its most favourable plausible value.
    """

    slices: SliceIndex
    value: Floats
    threshold: Floats
    #: NaN where the condition could not be tested.
    bound: Floats
    fails: Array
    severity: Floats
    caveats: SliceCaveats
    #: The number of slices behind each entry. A search pools the slices that are too small.
    slice_counts: Array | int = 1

    @property
    def is_tested(self) -> Array:
        """Where the condition could be tested."""
        return np.asarray(~np.isnan(self.bound))

    @property
    def untested_slices(self) -> int:
        """The number of slices in which the condition could not be tested."""
        return int((~self.is_tested * self.slice_counts)[SLICES].sum())


class GateResult(NamedTuple):
    """Whether one model meets one condition."""

    condition: Condition
    model: str
    passed: bool
    #: For the results' own table, and then for any searched slices. It is empty if the model has
    #: no value of the condition's subject.
    evidence: tuple[Evidence, ...]


class References(NamedTuple):
    """Which slices are compared with a reference slice."""

    #: The entry of each entry's reference. An entry that has none names itself.
    entries: Array

    @property
    def is_compared(self) -> Array:
        """Where an entry has a reference."""
        return np.asarray(self.entries != np.arange(len(self.entries)))


class Lead(NamedTuple):
    """The best model against the rival from which it differs least significantly."""

    best: str
    rival: str
    metric: Metric
    #: Each column has one entry.
    difference: DifferenceColumns


@dataclass(frozen=True, eq=False)
class Results:
    """Everything that an evaluation found. It holds no rows."""

    slices: SliceIndex
    sizes: SizeColumns
    models: Mapping[str, ModelColumns]
    metrics: tuple[Metric, ...]
    baseline: str | None
    level: float
    #: What the confidence intervals take to be independent.
    independent: tuple[str, ...] = ("rows",)
    #: The models that have several training runs, with those runs.
    runs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: About the evaluation as a whole.
    notes: tuple[str, ...] = ()
    gates: tuple[GateResult, ...] = ()
    lead: Lead | None = None
    references: References | None = None
    found: tuple[FoundSlice, ...] = ()
    #: By model: how many slices a search tested, or ``None`` if the model could not be searched.
    searched: Mapping[str, int | None] = field(default_factory=dict)
    curves: Mapping[str, Curves] = field(default_factory=dict)
    field_calibration: Mapping[str, Mapping[str, FieldCalibration]] = field(default_factory=dict)
    made_with: dict[str, Any] = field(default_factory=dict)
    #: If so, ``positives`` and ``ctr`` describe the rows whose label is not 0.
    has_numeric_labels: bool = False

    @property
    def compared_models(self) -> list[str]:
        """The models that have a comparison with the baseline."""
        return [] if self.baseline is None else [m for m in self.models if m != self.baseline]

    @property
    def has_intervals(self) -> bool:
        """Whether confidence intervals were asked for, and some metric can have one."""
        by_metric = [
            columns for model in self.models.values() for columns in model.metrics.values()
        ]
        is_wanted = self.made_with.get("options", {}).get("intervals", True)
        return is_wanted and any(columns.interval or columns.difference for columns in by_metric)

    def standings(self) -> tuple[Metric, list[str]]:
        """The metric that ranks the models, and the models that have its value, the best first."""
        metric = next((metric for metric in self.metrics if metric.has_direction), self.metrics[0])
        merits = {
            model: metric.merit(columns.metrics[metric.name].value)[0]
            for model, columns in self.models.items()
            if metric.name in columns.metrics
        }
        ranked = [model for model, merit in merits.items() if not np.isnan(merit)]
        return metric, sorted(ranked, key=lambda model: -merits[model])
