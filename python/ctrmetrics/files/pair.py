"""Predictions in one source and labels in another."""

from collections.abc import Sequence

from ctrmetrics.files.combined import LABELS, ColumnsBySide, Combined
from ctrmetrics.files.position import doubt_of_order, shared_ids
from ctrmetrics.files.source import Columns, Source


class Pair(Combined):
    """A source of predictions and one of labels, read as one table in the order of the first.

    A column may come from either. One that both have must be written ``predictions:COLUMN`` or
    ``labels:COLUMN``, unless it is an id, on which they are known to agree. An integer is a
    position in `names`: the predictions' columns, then the labels'.

    Parameters
    ----------
    predictions : Source
        The scores. Its order is that of the rows.
    labels : Source
        The test set. It must hold the same rows.
    ids : sequence of str, optional
        Columns of both that together identify a row. Without them rows pair by position, which
        is refused if a column that both have shows them to be in different orders.
    by_position : bool, default False
        Pair by position whatever those columns show.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from ctrmetrics import evaluate_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     scores, test = pathlib.Path(folder, "p.csv"), pathlib.Path(folder, "test.csv")
    ...     _ = scores.write_text("id,p\\nb,0.2\\na,0.9\\n")
    ...     _ = test.write_text("id,click\\na,1\\nb,0\\n")
    ...     pair = Pair(Source(scores), Source(test), ["id"])
    ...     evaluate_table(pair, label="click", scores="p")["p"].auc
    1.0
    """

    def __init__(
        self,
        predictions: Source,
        labels: Source,
        ids: Sequence[str] = (),
        *,
        by_position: bool = False,
    ) -> None:
        if ids and by_position:
            raise ValueError("two files pair either by --id or --by-position, not by both")
        sources = {"predictions": predictions, LABELS: labels}
        super().__init__(sources, ids, [LABELS] if ids else [], not by_position)
        agreed = ids or [f"name:{name}" for name in shared_ids(predictions, labels)]
        self._agreed = [] if by_position else [self._positions(each) for each in agreed]
        if not (ids or by_position) and (doubt := doubt_of_order(labels, predictions)):
            self.notes = (f"The rows were paired by position, but {doubt}.",)

    def _positions(self, column: str) -> list[int]:
        return [source.find(column) for source in self._sources.values()]

    def _choose(self, holders: list[str], column: str) -> str:
        if len(holders) > 1 and self._positions(column) not in self._agreed:
            raise self._ambiguous(holders, column)
        return holders[0]

    def _columns_by_side(self, columns: Columns) -> ColumnsBySide:
        """Both sources are read, so that the rows of each are checked against the other's."""
        return {side: {} for side in self._sources} | super()._columns_by_side(columns)
