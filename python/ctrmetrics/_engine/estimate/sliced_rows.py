"""Sorts a batch by slice, and keeps the models' working arrays for the next task that asks."""

from dataclasses import replace

from ctrmetrics._engine.metrics.model_rows import MetricOptions, ModelRows, RunMeans
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import Batch, SliceKey


class SlicedRows:
    """A batch in the order of one slicing's slices, with each model's view of it."""

    def __init__(
        self, batch: Batch, request: Request, slicing: SliceKey, options: MetricOptions
    ) -> None:
        self.batch = batch.by_slices(slicing)
        self._request, self._options = request, options
        self._runs: dict[str, list[ModelRows]] = {}

    @classmethod
    def of(
        cls, batch: Batch, request: Request, slicing: SliceKey, *, is_first_pass: bool
    ) -> "SlicedRows":
        """Sort the batch, unless the last task on it asked for the same."""
        options = request.metric_options
        if is_first_pass and not batch.is_kept:
            options = replace(options, with_effects=False)
        return batch.latest((request, slicing), lambda: cls(batch, request, slicing, options))

    def runs(self, model: str) -> list[ModelRows]:
        """One view for each of the model's training runs.

        To bound memory, only the baseline and one other model keep their working arrays.
        """
        if model not in self._runs:
            baseline = self._request.baseline
            self._runs = {name: runs for name, runs in self._runs.items() if name == baseline}
            means = RunMeans()
            self._runs[model] = [self._view(run, means) for run in self._request.runs[model]]
        return self._runs[model]

    def _view(self, run: str, means: RunMeans) -> ModelRows:
        scale = self._request.scale_of(run, self.batch.non_probability_runs)
        return ModelRows(self.batch, self.batch.scores(run), scale, self._options, means)
