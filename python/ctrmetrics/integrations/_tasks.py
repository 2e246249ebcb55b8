"""The rows that one rank has brought to the host: an `Epoch` for each task."""

from collections.abc import Mapping, Sequence

from ctrmetrics._engine.request import GROUPS, LABELS, QUERIES, WEIGHTS
from ctrmetrics._engine.survey import Survey
from ctrmetrics._kernels import Array
from ctrmetrics.errors import InputError
from ctrmetrics.integrations import _values
from ctrmetrics.integrations._epoch import MetricValues, Settings
from ctrmetrics.integrations._values import SCORES

#: What torchmetrics calls each column.
ARGUMENTS = {SCORES: "preds", LABELS: "target", WEIGHTS: "weight", GROUPS: GROUPS, QUERIES: QUERIES}


class Tasks:
    def __init__(self, settings: Settings, names: Sequence[str] | None) -> None:
        self._settings, self._names = settings, names
        self._epochs = [settings.new_epoch() for _ in range(len(names) if names else 1)]
        # They remember whether non-clicks are labelled 0 or -1.
        self._surveys = [Survey([]) for _ in self._epochs]
        self._rows = 0
        self._id_keys: set[str] = set()

    def add(self, columns: Mapping[str, Array]) -> None:
        """After a bad value, no task has any of these rows."""
        self._check_ids(columns.keys() & {GROUPS, QUERIES})
        settings, read = self._settings, []
        probabilities = _values.needs_probabilities(settings.metrics) and not settings.logits
        for task, survey in enumerate(self._surveys):
            own = {key: each[:, task] if each.ndim > 1 else each for key, each in columns.items()}
            try:
                read.append(_values.read(own, probabilities=probabilities))
                survey.add(read[-1].facts, lambda *_: "")
            except InputError as error:
                of_task = f" (in the task {self._names[task]!r})" if self._names else ""
                argument, row = ARGUMENTS[error.argument], self._rows + error.row
                raise InputError(argument, error.kind, row, error.problem + of_task) from None
        for epoch, rows in zip(self._epochs, read, strict=True):
            if len(rows.clicks):
                epoch.add(rows)
        self._rows += len(columns[LABELS])

    def merge(self, other: "Tasks") -> None:
        if (other._settings, other._names) != (self._settings, self._names):
            raise ValueError("cannot merge states whose metrics, tasks or options differ")
        self._check_ids(other._id_keys)
        for ours, theirs in zip(self._epochs, other._epochs, strict=True):
            ours.merge(theirs)

    def values(self) -> MetricValues:
        """Each metric of the first task, and then of the next."""
        return [value for epoch in self._epochs for value in epoch.values()]

    def _check_ids(self, keys: set[str]) -> None:
        if keys and self._id_keys and keys != self._id_keys:
            raise ValueError("groups and queries must each be given in every batch, or in none")
        self._id_keys |= keys
