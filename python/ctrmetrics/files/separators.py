"""Chooses among the ways to split a file without a header, by what its columns are wanted as."""

from ctrmetrics.files.cells import label_of
from ctrmetrics.files.layout import TextLayout
from ctrmetrics.files.locations import FileError, Place, shown
from ctrmetrics.files.reader import Selected, Selection
from ctrmetrics.files.spelling import is_value
from ctrmetrics.files.splitting import SPACES

NAME_THEM = "name the separator with --delimiter, or the decimal mark with --decimal"

_SEPARATOR_NAMES = {b",": "commas", b"\t": "tabs", b";": "semicolons", SPACES: "spaces"}

_Value = float | bytes | None


def settle(layout: TextLayout, selection: Selection, file: str) -> TextLayout:
    """The one of a layout and its rivals in which the selected cells suit their kinds.

    If they do in two, and differ, the file is refused. If in none, reading will find the fault.
    """
    if not layout.rivals or not any(each.column.is_numeric for each in selection.values()):
        return layout
    readings = [(each, _values(each, selection)) for each in (layout, *layout.rivals)]
    # Most rows are enough, so that one damaged cell cannot hand the file to the wrong separator.
    valid = [(each, rows) for each, rows in readings if 2 * rows.count(None) <= len(rows)]
    if not valid:
        return layout
    (chosen, ours), *others = sorted(valid, key=lambda reading: reading[1].count(None))
    for rival, theirs in others:
        for row, (one, other) in enumerate(zip(ours, theirs, strict=False)):
            if one and other and one != other:
                ways = " or ".join(_described(each, row) for each in (chosen, rival))
                raise FileError(Place(file), f"has rows that read as {ways}; {NAME_THEM}")
    return chosen


def _values(layout: TextLayout, selection: Selection) -> list[list[_Value] | None]:
    """The selected values of each sampled row, or ``None`` for a row where one is not valid."""
    rows = ([_value(row, each) for each in selection.values()] for row in layout.sample)
    return [None if None in values else values for values in rows] or [None]


def _value(row: list[bytes], selected: Selected) -> _Value:
    if selected.at >= len(row):
        return None
    cell = row[selected.at]
    if not cell or not selected.column.is_numeric:
        return cell
    if selected.column.kind == "label":
        return label_of(cell)
    is_number = is_value(cell) and cell.lower() not in (b"true", b"false")
    return float(cell.replace(b",", b".")) if is_number else None


def _described(layout: TextLayout, row: int) -> str:
    cells = shown([cell.decode(errors="replace") for cell in layout.sample[row]])
    if len(layout.names) == 1:
        return f"{cells} in one column"
    return f"{cells} between {_SEPARATOR_NAMES.get(layout.separator) or shown(layout.separator)}"
