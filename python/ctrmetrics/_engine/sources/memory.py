"""Rows that are all in memory: one batch, ranked exactly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ctrmetrics import _kernels
from ctrmetrics._engine.estimate.ranks.exact import ExactRanks
from ctrmetrics._engine.estimate.source import Round, RowSource, Sums, Task, fold_batches
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import Batch, ColumnKey, SearchKey, SliceKey
from ctrmetrics._engine.rows.input_summary import CategoryValues, InputSummary
from ctrmetrics._engine.rows.labels import with_final_labels
from ctrmetrics._engine.rows.layout import Layout
from ctrmetrics._engine.rows.validation import validate
from ctrmetrics._inputs import as_ids
from ctrmetrics._inputs.dimensions import Dimension
from ctrmetrics._inputs.slicing import Slicing, narrowed
from ctrmetrics._kernels import Array
from ctrmetrics.errors import Fault


def id_keys(column: Any, key: str, rows: Array | None) -> Any:
    """The `IdReader` of rows in memory, which gives the keys that `Batch.grouped` takes."""
    ids = as_ids(column, key)
    return ids.keys if rows is None else _kernels.active().take(ids.group().codes(), rows)


def _row_number(run: str, row: int) -> str:
    """Where a score is, if the rows come from no file."""
    return f"row {row:,}"


def _category_values(slicings: Mapping[Any, Slicing]) -> dict[ColumnKey, CategoryValues]:
    """With one batch, that batch's codes are the final ones."""
    return {
        key: CategoryValues(slicing.values, slicing.sort_keys or slicing.values)
        for key, slicing in slicings.items()
    }


@dataclass(eq=False)
class InMemory(RowSource):
    """Every pass gets the same batch, which keeps its sorted copies and ranks between passes."""

    batch: Batch
    summary: InputSummary
    dimensions: Sequence[Dimension] = ()

    @classmethod
    def read(
        cls,
        columns: Mapping[str, Any],
        layout: Layout,
        place_of: Callable[[str, int], str] = _row_number,
    ) -> "InMemory":
        """Validate and group the user's columns. ``place_of(run, row)`` says where a score is."""
        rows = validate(columns, layout, id_keys)
        summary = InputSummary(_category_values(rows.categories))
        summary.add(rows.summary, place_of)
        # Codes move with their rows, so they are stored in the fewest bytes.
        counts = summary.code_counts.items()
        codes = {key: narrowed(rows.batch.columns[key], count) for key, count in counts}
        grouped = rows.batch.with_columns(codes).grouped(rows.ids)
        batch = replace(
            with_final_labels(grouped, are_numeric=summary.has_numeric_labels),
            code_counts=summary.code_counts,
            non_probability_runs=summary.non_probability_runs,
            is_kept=True,
        )
        dimensions = [
            dimension._replace(codes=batch.columns[SearchKey(number)])
            for number, dimension in enumerate(rows.dimensions)
        ]
        return cls(batch, summary, dimensions)

    def fold(self, tasks: Sequence[Task[Sums]], *, whole_groups: bool) -> list[Sums]:
        try:
            return fold_batches([self.batch] if len(self.batch) else [], tasks)
        except Fault:
            raise RuntimeError("an array changed while it was being read") from None

    def rounds(self, request: Request) -> list[Round]:
        """Passes are cheap here, so few slicings and models need working arrays at a time."""
        first, *others = ([model] for model in request.challengers)
        turns = [request.with_baseline(first), *others]
        return [Round([slicing], models) for slicing in request.layout.slicings for models in turns]

    def ranking_method(self, request: Request) -> ExactRanks:
        return ExactRanks()

    def in_memory(self) -> "InMemory":
        return self

    def sliced_by(self, slicings: Mapping[str, Slicing]) -> "InMemory":
        """The same rows with other slicings, whose codes are in the order of the batch's rows."""
        by_key = {SliceKey(by): slicing for by, slicing in slicings.items()}
        summary = replace(
            self.summary, categories={**self.summary.categories, **_category_values(by_key)}
        )
        batch = self.batch.with_columns({key: slicing.codes for key, slicing in by_key.items()})
        return InMemory(replace(batch, code_counts=summary.code_counts), summary)
