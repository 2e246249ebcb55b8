"""Work that runs ahead of its reader."""

import threading

from ctrmetrics.files.threads import ahead


def test_an_abandoned_reader_waits_for_no_thread():
    # Waiting can deadlock, since the garbage collector closes a generator on any thread.
    started, released = threading.Event(), threading.Event()

    def work(_):
        started.set()
        return released.wait(10)

    futures = ahead(work, range(100))
    _, first = next(futures)
    started.wait(10)
    futures.close()
    released.set()
    assert first.result()
