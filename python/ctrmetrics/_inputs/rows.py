"""Labels, scores and weights side by side, and the error messages for bad values among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs.grouping import Grouping, group_rows
from ctrmetrics._inputs.numbers import as_numbers
from ctrmetrics._inputs.pairing import check_pairing
from ctrmetrics._kernels.interface import Array, LabelKind, is_probability
from ctrmetrics._kernels.sums import ClassTotals
from ctrmetrics.errors import Fault, InputError

Options = ParamSpec("Options")
Result = TypeVar("Result")

# A bug can put a probability this far outside [0, 1]. Logits go further.
_PROBABILITY_BUG_MARGIN = 0.05
# The number of rows that are inspected to see whether labels and scores were swapped.
_SWAP_CHECK_ROWS = 1000
# If a row has more bytes than this, narrowing the labels before grouping saves time.
_NARROW_ROW_BYTES = 16

# For each kind of fault that a kernel reports: the `InputError`'s kind, and its message.
_PROBLEMS = {
    "missing": ("missing", "is NaN"),
    "label": ("label", "is {}, but labels must be 0/1, -1/+1 or booleans"),
    "mixed_labels": ("mixed_labels", "is {}, but non-clicks must be all 0 or all -1, not both"),
    "real": ("label", "is {}, but labels must be finite"),
    "grade": ("label", "is {}, but labels must be grades from 0 to 1e280, or all be -1 or +1"),
    "exponent": (
        "label",
        "is {}, but with exponential gain, labels must be grades from 0 to 100, or all be -1 or +1",
    ),
    "probability": ("probability", "is {}, outside [0, 1]"),
    "weight": ("weight", "is {}, but a weight must be finite, from 0 to 1e280"),
    "inexact": ("inexact", "is {}, which a float64 cannot hold"),
}


@dataclass(eq=False, slots=True)
class Rows:
    """Arrays of one length that the kernels can read. Their values are not checked yet."""

    labels: Array
    scores: Array
    weights: Array | None
    #: The name of the scores' argument, for error messages.
    score_name: str = "y_score"
    label_kind: LabelKind = "binary"
    #: The same rows in the user's order, if these rows were reordered.
    original: "Rows | None" = None

    def __len__(self) -> int:
        return len(self.labels)

    def run(
        self,
        kernel: Callable[Concatenate[Array, Array, Array | None, Options], Result],
        *arguments: Options.args,
        **options: Options.kwargs,
    ) -> Result:
        """Call a kernel on the three columns. A bad value raises an `InputError`."""
        try:
            return kernel(self.labels, self.scores, self.weights, *arguments, **options)
        except Fault as fault:
            error = self.explain(*fault.args)
        if self.original is not None:
            self.original.check()
        raise error

    def check(self) -> None:
        """Raise an `InputError` for the first bad value, if there is one."""
        if self.label_kind == "binary":
            self.run(_kernels.active().survey)
        else:
            self.run(_kernels.active().check_numeric, self.label_kind)

    def grouped(self, keys: Any, *, with_order: bool = False) -> tuple["Rows", Grouping]:
        """Bring each group's rows together. Errors in the result name the original rows."""
        columns = [self.labels, self.scores]
        if self.weights is not None:
            columns.append(self.weights)
        is_wide = sum(column.itemsize for column in columns) > _NARROW_ROW_BYTES
        if is_wide and self.label_kind == "binary" and self.labels.itemsize > 1:
            self.check()
            columns[0] = self.labels > 0
        grouping = group_rows(keys, columns, with_order=with_order)
        labels, scores = grouping.columns[:2]
        weights = None if self.weights is None else grouping.columns[2]
        return Rows(labels, scores, weights, self.score_name, self.label_kind, self), grouping

    def with_clipped_probabilities(self) -> "Rows":
        """Move probabilities that are just outside [0, 1] onto 0 or 1, so that they rank as ties.

        The kernels that read probabilities do this themselves, but the ranking kernels do not.
        """
        # The kernel reads on all threads, and most scores are strictly between 0 and 1.
        if not ClassTotals.of(replace(self, weights=None).run(_kernels.active().survey)).not_inside:
            return self
        extremes = np.array([self.scores.min(initial=0), self.scores.max(initial=1)])
        if extremes.tolist() == [0, 1] or not is_probability(extremes).all():
            return self
        return replace(self, scores=self.scores.clip(0, 1))

    def explain(self, column: str, kind: str, row: int) -> InputError:
        """Turn the arguments of a kernel's `Fault` into an error for the user."""
        argument = {"labels": "y_true", "scores": self.score_name, "weights": "sample_weight"}
        value = getattr(self, column)[row]
        error = bad_value(argument[column], kind, row, value)
        if error.kind == "label" and self._look_swapped():
            hint = "; the labels and scores look swapped, and labels come first"
            return InputError(error.argument, error.kind, row, error.problem + hint)
        return error

    def _look_swapped(self) -> bool:
        """Whether the scores look like labels, and the labels do not."""
        labels, scores = self.labels[:_SWAP_CHECK_ROWS], self.scores[:_SWAP_CHECK_ROWS]
        return bool(np.isin(scores, (-1, 0, 1)).all() and not np.isin(labels, (0, 1, 2)).all())


def could_be_logit(value: float) -> bool:
    """Whether a score is so far outside [0, 1] that it is more likely a logit than a bug."""
    return not -_PROBABILITY_BUG_MARGIN <= value <= 1 + _PROBABILITY_BUG_MARGIN


def bad_value(argument: str, kind: str, row: int, value: Any) -> InputError:
    """Build the error for a bad value. ``kind`` is the kind of the kernel's `Fault`."""
    error_kind, template = _PROBLEMS[kind]
    problem = template.format(str(value))
    if kind == "probability" and could_be_logit(value):
        problem += "; if the scores are logits, pass logits=True"
    return InputError(argument, error_kind, row, problem)


def read_rows(
    y_true: Any,
    y_score: Any,
    sample_weight: Any,
    score_name: str = "y_score",
    label_kind: LabelKind = "binary",
) -> Rows:
    """Convert one model's arguments to arrays, and check that their rows pair up."""
    labels = as_numbers(y_true, "y_true")
    scores = as_numbers(y_score, score_name)
    weights = None if sample_weight is None else as_numbers(sample_weight, "sample_weight")
    is_plain = labels is y_true and weights is sample_weight and len(labels) == len(scores)
    if not is_plain or (weights is not None and len(weights) != len(labels)):
        given = {"y_true": y_true, score_name: y_score, "sample_weight": sample_weight}
        check_pairing(given, dict(zip(given, (labels, scores, weights), strict=True)))
    return Rows(labels, scores, weights, score_name, label_kind)
