"""Run one stage of an iterator pipeline ahead of the next, by a bounded number of items, in its own thread."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from postprob.schema.threads import ThreadExecutor

T = TypeVar("T")
U = TypeVar("U")
_MIN_THREADED_CALL_SECONDS = 0.002


def map_with_prefetch(function: Callable[[T], U], items: Iterable[T], lookahead: int = 2) -> Iterator[U]:
    """Like `map`, but after the first call that is slow enough to repay a thread, run `lookahead` calls at once."""
    items = iter(items)
    for item in items:
        start_time = time.thread_time()
        result = function(item)
        is_slow = time.thread_time() - start_time > _MIN_THREADED_CALL_SECONDS
        yield result
        if is_slow:
            break
    with ThreadExecutor(lookahead, "postprob-read") as executor:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > lookahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class PrefetchIterator(Generic[T]):
    """An iterator whose next item is produced in a background thread. An error is raised after the items before it."""

    def __init__(self, items: Iterable[T]) -> None:
        self._queue: queue.Queue[Any] = queue.Queue()
        self._free_slots = threading.Semaphore(1)
        self._is_closed = False
        # The thread is a daemon because it may be blocked on a pipe that never closes.
        self._thread = threading.Thread(target=self._produce_items, args=(items,), name="postprob-source", daemon=True)
        self._unthreaded_items: Iterator[T] | None = None
        try:
            self._thread.start()
        except RuntimeError:  # The interpreter may refuse to start a thread at shutdown.
            self._unthreaded_items = iter(items)

    def _produce_items(self, items: Iterable[T]) -> None:
        try:
            iterator = iter(items)
            while self._free_slots.acquire() and not self._is_closed:
                self._queue.put(next(iterator))
        except BaseException as error:
            self._queue.put(error)

    @property
    def has_item(self) -> bool:
        return not self._queue.empty()

    def __iter__(self) -> "PrefetchIterator[T]":
        return self

    def __next__(self) -> T:
        if self._unthreaded_items is not None:
            return next(self._unthreaded_items)
        item = self._queue.get()
        if isinstance(item, BaseException):
            self._queue.put(StopIteration())
            raise item
        self._free_slots.release()
        return item  # type: ignore[no-any-return]

    def close(self) -> None:
        self._is_closed = True
        self._free_slots.release()
        if self._thread.is_alive():
            self._thread.join(timeout=2)
