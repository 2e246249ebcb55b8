"""Runs work on several threads, in order and with little of it in memory at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

# One thread reads the bytes, and more parsers than this outrun it.
MAX_THREADS = 16


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Future[Result]]]:
    """Yield each item with the future of its work, while the next few are worked on.

    A failure of ``items`` itself comes in its turn too, after the items before it.
    """
    threads = min(pa.cpu_count(), MAX_THREADS)
    pending: deque[tuple[Item, Future[Result]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        try:
            for item in items:
                pending.append((item, pool.submit(work, item)))
                if len(pending) > 2 * threads:
                    yield pending.popleft()
        except Exception:
            yield from pending
            raise
        yield from pending
    finally:
        # The garbage collector may run this while threading holds a lock that joining needs.
        pool.shutdown(wait=False, cancel_futures=True)


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], *, parallel: bool = True
) -> Iterator[Result]:
    """`map`, and with ``parallel`` a few items ahead on other threads."""
    if not parallel:
        return map(work, items)
    return (future.result() for _, future in ahead(work, items))
