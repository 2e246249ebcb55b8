"""Runs work on several threads, in order, with only a few items in memory at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

# One thread reads the bytes, and it cannot keep more parsers than this busy.
MAX_THREADS = 16


def work_ahead(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Callable[[], Result]]]:
    """Yield each item with a function that returns its result, while threads work on later items.

    The first item is left to the caller's thread, so a single item starts no thread. An exception
    from ``items`` is raised after the items that came before it.
    """
    threads = min(pa.cpu_count(), MAX_THREADS)
    pending: deque[tuple[Item, Callable[[], Result]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        try:
            for item in items:
                get_result: Callable[[], Result] = partial(work, item)
                # Executors refuse work once the main thread has returned, though others go on.
                with suppress(RuntimeError):
                    get_result = pool.submit(get_result).result if pending else get_result
                pending.append((item, get_result))
                if len(pending) > 2 * threads:
                    yield pending.popleft()
        except Exception:
            yield from pending
            raise
        yield from pending
    finally:
        # Do not wait for the threads. The garbage collector may run this line while `threading`
        # holds a lock that waiting needs.
        pool.shutdown(wait=False, cancel_futures=True)


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], *, parallel: bool = True
) -> Iterator[Result]:
    """Work like `map`. With ``parallel``, other threads work on the next few items."""
    if not parallel:
        return map(work, items)
    return (get_result() for _, get_result in work_ahead(work, items))
