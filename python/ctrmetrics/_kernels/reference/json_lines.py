"""Picking cells out of JSON Lines."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ctrmetrics._kernels.interface import Array
from ctrmetrics.errors import Fault


class _Number(str):
    """A number as it is written."""


def json_cells(
    block: bytes, paths: Sequence[Sequence[str | int]]
) -> tuple[Array, list[tuple[Array, Array]]]:
    """Return each row's line, from 0, and for each path the offsets and the bytes of its cells.

    A path is the keys and indices that lead to a value. A cell is a string's text, or any other
    value's JSON with every digit kept. It is empty if the value is absent, null or NaN.
    """
    lines = []
    columns: list[list[bytes]] = [[] for _ in paths]
    for line, text in enumerate(block.split(b"\n")):
        if not text.strip():
            continue
        try:
            row = json.loads(
                text.decode(), parse_int=_Number, parse_float=_Number, parse_constant=_Number
            )
            for path, cells in zip(paths, columns, strict=True):
                cells.append(_cell(row, path).encode())
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise Fault("block", "json", line)
        lines.append(line)
    return np.array(lines, np.int32), [
        (np.cumsum([0, *map(len, cells)], dtype=np.int32), np.frombuffer(b"".join(cells), np.uint8))
        for cells in columns
    ]


def _cell(value: Any, path: Sequence[str | int]) -> str:
    for step in path:
        if isinstance(value, list):
            value = dict(enumerate(value))
        value = value.get(step) if isinstance(value, dict) else None
    if value is None or (isinstance(value, _Number) and value == "NaN"):
        return ""
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_json, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{json.dumps(key)}:{_as_json(value[key])}' for key in value)}}}"
    return value if isinstance(value, _Number) else json.dumps(value)
