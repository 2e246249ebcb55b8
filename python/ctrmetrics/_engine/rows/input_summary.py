"""Statistics about the input, collected during validation."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np

from ctrmetrics._engine.rows.batch import ColumnKey
from ctrmetrics._engine.rows.roles import LABELS
from ctrmetrics._inputs import bad_value
from ctrmetrics._inputs.fingerprints import id_text, refuse_twins
from ctrmetrics._inputs.lists import list_of
from ctrmetrics._inputs.rows import could_be_logit
from ctrmetrics._inputs.selection import SelectionCounts
from ctrmetrics._inputs.slicing import Slicing, narrowed, sorted_slices
from ctrmetrics._kernels import Array, is_probability
from ctrmetrics._kernels.interface import LabelKind

# A search for a value tries this many rows first, which most often spares a whole pass.
_PREFIX_ROWS = 1000
# Above this, a float64 does not hold every integer.
_MAX_COUNT = 2**53

#: Takes an array, and tells which of its values match.
_Test = Callable[[Array], Array]


def are_counts(values: Array, most: Array | int = _MAX_COUNT) -> Array:
    """Which values are whole numbers from 0 to ``most``."""
    numbers = values.astype(np.float64, copy=False)
    return np.asarray((numbers >= 0) & (numbers <= most) & (numbers == np.floor(numbers)))


class RowValue(NamedTuple):
    """A value, and its row among the user's rows of one batch, ignored rows included."""

    row: int
    value: Any


class NonProbabilities(NamedTuple):
    """Evidence that one run's scores are not probabilities."""

    first: RowValue
    lowest: float


class RowOrigins(NamedTuple):
    """Traces a validated row back to the user's row."""

    #: Which of the user's rows were kept, unless all were.
    kept: Array | None = None
    #: If the kept rows held lists, their lengths.
    lengths: Array | None = None

    def first(self, values: Array, test: _Test) -> RowValue | None:
        """The first value that passes the test."""
        for stop in (_PREFIX_ROWS, None):
            matches = test(values[:stop])
            if matches.any():
                position = int(matches.argmax())
                row = position if self.lengths is None else list_of(self.lengths, position)[0]
                row = row if self.kept is None else int(np.flatnonzero(self.kept)[row])
                return RowValue(row, values[position])
        return None


def _any(values: Array | None, test: _Test) -> bool:
    """Whether any value passes the test."""
    return values is not None and any(test(values[:stop]).any() for stop in (_PREFIX_ROWS, None))


@dataclass(frozen=True)
class BatchSummary:
    """What one batch shows about its labels, scores and weights."""

    #: The validated rows. An aggregated row may become two.
    rows: int
    #: The first label other than 1. Negatives may be labelled 0 or -1, but not both.
    first_negative: RowValue | None
    #: The sum of the sample weights, or else the number of rows.
    weight: float = 0.0
    #: The labels that the request accepts, and whether this batch's are other than binary.
    label_kind: LabelKind = "binary"
    has_numeric_labels: bool = False
    runs: Collection[str] = ()
    #: By run.
    non_probabilities: Mapping[str, NonProbabilities] = field(default_factory=dict)
    #: The runs that have a score other than 0 and 1.
    soft_runs: Collection[str] = ()
    #: The runs that have a score of exactly 0 or 1, and no score beyond those.
    certain_runs: Collection[str] = ()
    has_fractional_weights: bool = False
    has_weights_above_one: bool = False
    selection: SelectionCounts = field(default_factory=SelectionCounts)
    #: The names of the time zones that the periods follow.
    time_zones: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        labels: Array,
        scores: Mapping[str, Array],
        non_probability_runs: Collection[str],
        weights: Array | None,
        origins: RowOrigins,
    ) -> "BatchSummary":
        """Look at columns that are known to be valid."""
        non_probabilities = {}
        for run in non_probability_runs:
            first = origins.first(scores[run], lambda values: ~is_probability(values))
            if first is not None:
                non_probabilities[run] = NonProbabilities(first, float(scores[run].min()))
        return cls(
            rows=len(labels),
            first_negative=origins.first(labels, lambda values: values != 1),
            runs=list(scores),
            non_probabilities=non_probabilities,
            soft_runs=[run for run in scores if _any(scores[run], lambda s: (s != 0) & (s != 1))],
            has_fractional_weights=_any(weights, lambda values: ~are_counts(values)),
            has_weights_above_one=_any(weights, lambda values: values > 1),
        )


@dataclass
class CategoryValues:
    """The values of one slicing, or of the clusters, by their codes."""

    values: list[Any] = field(default_factory=list)
    sort_keys: list[Any] = field(default_factory=list)
    _code_of_value: dict[Any, int] = field(default_factory=dict)
    _code_of_text: dict[str | None, int] = field(default_factory=dict)

    def add(self, batch: Slicing) -> Array:
        """Register the values of one batch, and return their codes among all batches.

        Values are matched by their text, because the parts of a table may differ in type.
        """
        codes = np.fromiter(map(self._code_of_value.get, batch.values, repeat(-1)), np.int64)
        for position in np.flatnonzero(codes < 0).tolist():
            value = batch.values[position]
            text = None if value is None else id_text(value)
            code = self._code_of_text.setdefault(text, len(self.values))
            codes[position] = self._code_of_value[value] = code
            if code == len(self.values):
                self.values.append(value)
                self.sort_keys.append((batch.sort_keys or batch.values)[position])
        if len(np.unique(codes)) < len(codes):
            refuse_twins(batch.values)
        return narrowed(codes, len(self.values))

    def listing_order(self) -> Array:
        """The codes, in the order in which results list their values."""
        return sorted_slices(self.sort_keys)


@dataclass
class InputSummary:
    """What all the batches so far have shown."""

    categories: Mapping[ColumnKey, CategoryValues] = field(default_factory=dict)
    rows: int = 0
    weight: float = 0.0
    #: By run: where its first score outside [0, 1] is, and that score, in words.
    non_probabilities: dict[str, str] = field(default_factory=dict)
    #: Those of these runs whose scores could be logits.
    logit_like_runs: set[str] = field(default_factory=set)
    soft_runs: set[str] = field(default_factory=set)
    certain_runs: set[str] = field(default_factory=set)
    selection: SelectionCounts = field(default_factory=SelectionCounts)
    time_zones: frozenset[str] = frozenset()
    _runs: set[str] = field(default_factory=set)
    #: How the batches write their labels: as 0 and 1, as -1 and +1, or as other numbers.
    _label_forms: set[Literal["bits", "signs", "numbers"]] = field(default_factory=set)
    _has_fractional_weights: bool = False
    _has_weights_above_one: bool = False

    def add(self, batch: BatchSummary, place_of: Callable[[str, int], str]) -> None:
        """Add the next batch. ``place_of(run, row)`` says in words where one of its scores is."""
        self._add_labels(batch)
        self._runs.update(batch.runs)
        for run, (first, lowest) in batch.non_probabilities.items():
            self.non_probabilities.setdefault(run, f"{place_of(run, first.row)} is {first.value!s}")
            # Any model of clicks has logits below 0.
            if lowest < 0 and could_be_logit(lowest):
                self.logit_like_runs.add(run)
        self.rows += batch.rows
        self.weight += batch.weight
        self.selection += batch.selection
        self.time_zones |= batch.time_zones
        self.soft_runs.update(batch.soft_runs)
        self.certain_runs.update(batch.certain_runs)
        self._has_fractional_weights |= batch.has_fractional_weights
        self._has_weights_above_one |= batch.has_weights_above_one

    def _add_labels(self, batch: BatchSummary) -> None:
        """Only real numbers may have -1 beside a label other than +1."""
        if batch.first_negative is None:
            return
        (row, label), forms = batch.first_negative, self._label_forms
        forms.add("numbers" if batch.has_numeric_labels else "signs" if label == -1 else "bits")
        if "signs" in forms and len(forms) > 1 and batch.label_kind != "real":
            kind = batch.label_kind if "numbers" in forms else "mixed_labels"
            raise bad_value(LABELS, kind, row, label)

    @property
    def has_numeric_labels(self) -> bool:
        """Whether the labels are neither all 0 or 1, nor all -1 or +1."""
        return "numbers" in self._label_forms or len(self._label_forms) > 1

    @property
    def has_sign_labels(self) -> bool:
        """Whether the labels are binary, and -1 stands for a negative."""
        return self._label_forms == {"signs"}

    @property
    def non_probability_runs(self) -> frozenset[str]:
        """The runs that have a score outside [0, 1]. No prediction of a number is a probability."""
        return frozenset(self._runs if self.has_numeric_labels else self.non_probabilities)

    @property
    def code_counts(self) -> dict[ColumnKey, int]:
        """How many values each column of codes has."""
        return {key: len(category.values) for key, category in self.categories.items()}

    @property
    def weights_look_like_counts(self) -> bool:
        """Whether the sample weights are all whole numbers, and not all 1."""
        return self._has_weights_above_one and not self._has_fractional_weights
