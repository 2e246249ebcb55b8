"""Kernels that bring the rows of each id together.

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
    """Return text ids as a list of byte strings."""
    texts = ids if isinstance(ids, list) else ids.texts(np.arange(len(ids)))
    return [
        text.encode(errors="surrogatepass") if isinstance(text, str) else text for text in texts
    ]


def number_ids(ids: Any) -> tuple[Array, Array]:
    """Number the ids in order of appearance. Return each row's code and each code's first row.

    Both arrays are uint32.
    """
    values = ids if isinstance(ids, np.ndarray) else np.array(_as_bytes(ids), dtype=object)
    axis = 0 if values.ndim == 2 else None
    _, first_rows, codes = np.unique(values, axis=axis, return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(first_rows))
    return ranks[codes.ravel()].astype(np.uint32), np.sort(first_rows).astype(np.uint32)


def group_rows(
    ids: Any, columns: Sequence[Array], with_order: bool
) -> tuple[Array, list[Array], Array | None, Array | None]:
    """Bring the rows of each id together. The columns have at most 20 bytes a row in all.

    Return four things. The first is the groups' offsets, and the second is the reordered columns.
    The third is the original uint32 position of each row. It is ``None`` without ``with_order``,
    and may be ``None`` if no row moved. The fourth is the groups' ids, if the ids are integers.

    Rows keep their order within a group. The order of the groups depends on the backend.
    """
    codes, first_rows = number_ids(ids)
    rows = np.arange(len(codes), dtype=np.uint32)
    offsets, (order, *moved) = sort_by_code(codes, len(first_rows), [rows, *columns])
    numbers = ids[first_rows] if getattr(ids, "ndim", 0) == 1 else None
    return offsets, moved, order if with_order else None, numbers


def number_hours(times: Any) -> tuple[Array, Array, Array]:
    """Number ISO 8601 texts by their hour, ignoring the minutes and seconds.

    Return the results of `number_ids`, and each row's uint16 seconds past the hour. A text in any
    other form is numbered as a whole.
    """
    texts = _as_bytes(times)
    matches = [_PAST_THE_HOUR.fullmatch(text) for text in texts]
    seconds = [60 * int(match[2]) + int(match[3]) if match else 0 for match in matches]
    stems = [
        b"+" + match[1] + match[4] if match else b"-" + text
        for match, text in zip(matches, texts, strict=True)
    ]
    return *number_ids(stems), np.array(seconds, np.uint16)


def order_of_distinct(ids: Any) -> Array:
    """Return the uint32 positions of distinct integers or strings, from the lowest up."""
    values = ids if isinstance(ids, np.ndarray) else np.array(_as_bytes(ids), dtype=object)
    return np.argsort(values).astype(np.uint32)


def code_runs(codes: Array, offsets: Array) -> Array:
    """Return the offsets of the runs of equal uint32 codes. No run crosses the end of a slice."""
    return np.union1d(np.flatnonzero(codes[1:] != codes[:-1]) + 1, offsets).astype(np.int64)


def sort_by_code(codes: Array, count: int, columns: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Sort the columns stably by unsigned codes below ``count``. Return the codes' offsets too."""
    order = np.argsort(codes, kind="stable")
    offsets = np.searchsorted(codes[order], np.arange(count + 1)).astype(np.int64)
    return offsets, [column[order] for column in columns]


def take(values: Array, order: Array) -> Array:
    """Return the numbers at the uint32 positions in ``order``."""
    return np.asarray(values[order])


def filter_rows(values: Array, kept: Array) -> Array:
    """Return the numbers for which the boolean in ``kept`` is true."""
    return np.asarray(values[kept])


def fingerprints(ids: Any) -> tuple[Array, Array]:
    """Return the low half and the high half of a 128-bit hash of each text.

    The hash function depends on the backend, except for texts that are plain integers. An int64
    gives its own bits and 0. A larger uint64 gives its own bits and 1.
    """
    halves = np.array([_fingerprint(text) for text in _as_bytes(ids)], np.uint64).reshape(-1, 2)
    return halves[:, 0].copy(), halves[:, 1].copy()


def _fingerprint(text: bytes) -> tuple[int, int]:
    """Return the two halves of one text's fingerprint."""
    if _PLAIN_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**64:
        return int(text) % 2**64, int(text) >= 2**63
    return divmod(int.from_bytes(blake2b(text, digest_size=16).digest(), "little"), 2**64)


def hash_buckets(ids: Array, count: int) -> Array:
    """Spread uint64 ids evenly over so many uint32 buckets, whatever pattern the ids have."""
    # The multiplier is 2^64 over the plastic number.
    hashes = ids * np.uint64(0xC13FA9A902A6328F) >> np.uint64(32)
    return np.asarray(hashes * np.uint64(count) >> np.uint64(32)).astype(np.uint32)


def concatenate(parts: Sequence[Array]) -> Array:
    """Join arrays of bytes end to end."""
    return np.concatenate([np.empty(0, np.uint8), *parts])
