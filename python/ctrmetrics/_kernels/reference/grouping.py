"""Bringing the rows of each id together.

``ids`` is integers, a matrix of bytes with a row for each id, a list of strings, or an Arrow column
of text without nulls.
"""

import re
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from ctrmetrics._kernels.interface import Array

_PAST_THE_HOUR = re.compile(rb"(.{13}):([0-5]\d):([0-5]\d)(?:[.,]\d+)?(.*)", re.DOTALL)
_PLAIN_INTEGER = re.compile(rb"0|-?[1-9][0-9]{0,19}")


def _as_bytes(ids: Any) -> list[bytes]:
    texts = ids if isinstance(ids, list) else ids.texts(np.arange(len(ids)))
    return [
        each.encode(errors="surrogatepass") if isinstance(each, str) else each for each in texts
    ]


def number_ids(ids: Any) -> tuple[Array, Array]:
    """Return each row's uint32 code, and each code's first row. Those rows rise."""
    values = ids if isinstance(ids, np.ndarray) else np.array(_as_bytes(ids), dtype=object)
    axis = 0 if values.ndim == 2 else None
    _, first_rows, codes = np.unique(values, axis=axis, return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(first_rows))
    return ranks[codes.ravel()].astype(np.uint32), np.sort(first_rows).astype(np.uint32)


def group_rows(
    ids: Any, columns: Sequence[Array], with_order: bool
) -> tuple[Array, list[Array], Array | None, Array | None]:
    """Bring each id's rows together, in columns of at most 20 bytes a row.

    Return the groups' offsets; the columns; the uint32 row that each came from, unless that is not
    asked for or perhaps no row moved; and the groups' ids, if they are integers. Rows keep their
    order within a group. The order of the groups is left open.
    """
    codes, first_rows = number_ids(ids)
    rows = np.arange(len(codes), dtype=np.uint32)
    offsets, (order, *moved) = sort_by_code(codes, len(first_rows), [rows, *columns])
    numbers = ids[first_rows] if getattr(ids, "ndim", 0) == 1 else None
    return offsets, moved, order if with_order else None, numbers


def number_hours(times: Any) -> tuple[Array, Array, Array]:
    """`number_ids` of ISO 8601 texts without minutes and seconds, and those as uint16 seconds.

    Any other text is numbered whole.
    """
    texts = _as_bytes(times)
    found = [_PAST_THE_HOUR.fullmatch(text) for text in texts]
    seconds = [60 * int(each[2]) + int(each[3]) if each else 0 for each in found]
    stems = [
        b"+" + each[1] + each[4] if each else b"-" + text
        for each, text in zip(found, texts, strict=True)
    ]
    return *number_ids(stems), np.array(seconds, np.uint16)


def order_of_distinct(ids: Any) -> Array:
    """Return the uint32 positions of distinct integers or strings, from the lowest up."""
    values = ids if isinstance(ids, np.ndarray) else np.array(_as_bytes(ids), dtype=object)
    return np.argsort(values).astype(np.uint32)


def code_runs(codes: Array, offsets: Array) -> Array:
    """Return where each run of equal uint32 codes within a slice starts, and then the end."""
    return np.union1d(np.flatnonzero(codes[1:] != codes[:-1]) + 1, offsets).astype(np.int64)


def sort_by_code(codes: Array, count: int, columns: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Sort the columns stably by unsigned codes below ``count``, and say where each starts."""
    order = np.argsort(codes, kind="stable")
    offsets = np.searchsorted(codes[order], np.arange(count + 1)).astype(np.int64)
    return offsets, [column[order] for column in columns]


def take(values: Array, order: Array) -> Array:
    """Return the numbers at the uint32 positions in ``order``."""
    return np.asarray(values[order])


def fingerprints(ids: Any) -> tuple[Array, Array]:
    """Return the low and the high half of a hash of each text. Which hash is left open.

    The plain digits of an int64 give its bits and 0, and those of a larger uint64 its bits and 1.
    """
    halves = np.array([_fingerprint(text) for text in _as_bytes(ids)], np.uint64).reshape(-1, 2)
    return halves[:, 0].copy(), halves[:, 1].copy()


def _fingerprint(text: bytes) -> tuple[int, int]:
    if _PLAIN_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**64:
        return int(text) % 2**64, int(text) >= 2**63
    return divmod(int.from_bytes(blake2b(text, digest_size=16).digest(), "little"), 2**64)
