"""Sending several requests at once."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: Enough to hide a distant server's latency, and few enough to leave it to its other clients.
IN_FLIGHT = 8


def concurrently(request: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`request(item)` for each item, with the results in the items' order.

    The requests arrive in no particular order. After an error or Ctrl-C, requests that have not
    started are dropped, and requests in flight end before the error is raised, so that none can
    arrive after a clean-up. If several requests fail, the first item's error is raised.
    """
    items = list(items)
    if len(items) < 2:
        return list(map(request, items))
    failed = threading.Event()

    def unless_failed(item: T) -> R:
        if failed.is_set():
            raise CancelledError
        try:
            return request(item)
        except BaseException:
            failed.set()
            raise

    pool = ThreadPoolExecutor(IN_FLIGHT)
    try:
        results = [pool.submit(unless_failed, item) for item in items]
        errors = [error for result in results if (error := result.exception())]
    finally:
        pool.shutdown(cancel_futures=True)
    if errors:
        raise next(error for error in errors if not isinstance(error, CancelledError))
    return [result.result() for result in results]
