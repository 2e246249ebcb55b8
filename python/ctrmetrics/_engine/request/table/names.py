"""What planning needs to know about the columns of a table."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

Name = str | int
Scores = Name | Sequence[Name] | Mapping[str, Name]
By = Name | Sequence[Name | tuple[Name, ...]] | None
#: ``"boolean"`` also stands for a column whose first rows are empty.
CellType = Literal["boolean", "integer", "float", "text"]
#: ``"value"`` is for a column that is parsed or compared after reading. It keeps its type, as
#: ``"text"`` does, but in a file a word such as ``NA`` is a missing value.
Kind = Literal["label", "number", "id", "text", "value"]


class Names(Protocol):
    """The columns of a table."""

    def find(self, column: Name) -> Hashable:
        """The column's identity, however it is spelled. Raise `ValueError` if there is none."""

    def title(self, column: Name) -> str:
        """The column's name in a report."""

    def holds_lists(self, identity: Any) -> bool:
        """Whether each cell of the column is a list."""

    def cell_type(self, identity: Any) -> CellType | None:
        """What the cells hold, if the source must know that to read the column. Else ``None``."""


class ExactNames:
    """A data frame's column names, which must match exactly. An identity is a position."""

    def __init__(
        self,
        names: Sequence[Any],
        holds_lists: Callable[[int], bool],
        cell_type: Callable[[int], CellType | None] = lambda _: None,
    ) -> None:
        self.names = list(names)
        self._holds_lists = holds_lists
        self._cell_type = cell_type

    def find(self, column: Name) -> int:
        if not isinstance(column, str | int):
            raise TypeError(f"a column is given by its name, not as a {type(column).__name__}")
        count = self.names.count(column)
        if count == 0:
            raise ValueError(f"there is no column {column!r}; the columns are {self.names}")
        if count > 1:
            raise ValueError(f"{count} columns are named {column!r}; select one of them")
        return self.names.index(column)

    def title(self, column: Name) -> str:
        return str(column)

    def holds_lists(self, identity: int) -> bool:
        return self._holds_lists(identity)

    def cell_type(self, identity: int) -> CellType | None:
        return self._cell_type(identity)


class WantedColumn(NamedTuple):
    """A column to read, and what to read it as."""

    column: Any
    kind: Kind
    #: Whether some rows may lack a value.
    optional: bool
    lists: bool = False
    #: Whether a join keeps the predictions that have no row in this column's file.
    unmatched: bool = False


def by_title(names: Names, columns: Sequence[Name]) -> dict[str, Name]:
    """The columns by their titles, or as they were typed if two titles are the same."""
    titles = {names.title(column): column for column in columns}
    return titles if len(titles) == len(columns) else {str(column): column for column in columns}
