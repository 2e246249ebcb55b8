"""Finds the files that paths, folders and glob patterns stand for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote

from ctrmetrics.files.locations import FileError, Place

STANDARD_INPUT = "-"

# What Hive and Spark call the folder of rows whose partition value is null.
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

# These tables keep deleted and overwritten rows in their folder, and only their log tells which.
TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def find_parts(paths: Iterable[str]) -> list[str]:
    """The files of each path in turn. A file that is named twice is an error."""
    parts: dict[str, str] = {}
    for path in paths:
        for part in _parts_of(path):
            identity = os.path.realpath(part)
            if identity in parts:
                raise FileError(Place(part), "is given twice, so its rows would count twice")
            parts[identity] = part
    return list(parts.values())


def partition_values(part: str) -> dict[str, str]:
    """The ``key=value`` folders on a file's path. A null value is empty."""
    pairs = (folder.split("=", 1) for folder in Path(part).parent.parts if "=" in folder)
    return {unquote(key): "" if value == NULL_PARTITION else unquote(value) for key, value in pairs}


def _parts_of(path: str) -> list[str]:
    if path == STANDARD_INPUT:
        return [path]
    matches = [path] if os.path.exists(path) else _matches(path)
    if not matches:
        raise FileError(Place(path), "no such file or folder")
    parts = {part for match in matches for part in _files_under(match)}
    if not parts:
        raise FileError(Place(path), "holds no data files")
    if parts != {path}:
        _refuse_logged_tables(parts)
    return sorted(parts, key=natural_order)


def _refuse_logged_tables(parts: Iterable[str]) -> None:
    """A pattern or a partition's folder reaches into a table without passing its log."""
    for folder in {folder for part in parts for folder in Path(part).absolute().parents}:
        for log, kind in TABLE_LOGS.items():
            if os.path.isdir(folder / log):
                raise FileError(
                    Place(str(folder)),
                    f"is a {kind} table, whose files may hold deleted rows; "
                    "export it as plain Parquet",
                )


def _matches(pattern: str) -> list[str]:
    spelled_out = set(Path(pattern).parts)
    return [
        match
        for match in glob.glob(pattern, recursive=True)
        if not any(map(_is_bookkeeping, set(Path(match).parts) - spelled_out))
    ]


def _files_under(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for folder, folders, files in os.walk(path, onerror=_refuse, followlinks=True):
        if "_temporary" in folders and "_SUCCESS" not in files:
            problem = "has _temporary and no _SUCCESS, so the job that writes it has not finished"
            raise FileError(Place(folder), problem)
        folders[:] = [name for name in folders if not _is_bookkeeping(name)]
        yield from (os.path.join(folder, name) for name in files if not _is_bookkeeping(name))


def _refuse(error: OSError) -> NoReturn:
    raise FileError(Place(error.filename), f"cannot be read: {error.strerror}")


def _is_bookkeeping(name: str) -> bool:
    """Spark's rule: ``_SUCCESS`` and ``.part-0.crc`` are not data, but ``_day=1`` is."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def natural_order(path: str) -> tuple[list[str | int], str]:
    """Puts ``part-2`` before ``part-10``, which matters when rows pair by position."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
