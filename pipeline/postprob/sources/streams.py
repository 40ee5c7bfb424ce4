"""Read an iterator in batches that are large when it is fast, and prompt when it is slow or blocked."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_DELAY_SECONDS = 0.4
"""The maximum time for which an item waits for its batch to fill."""
_POLL_SECONDS = 0.05


class IteratorError(Exception):
    """Carries an exception of the user's iterator past the handlers that report corrupt data."""

    def __init__(self, original: BaseException) -> None:
        self.original = original


def batch_items(items: Iterable[T], get_fraction: Callable[[T], float], use_thread: bool) -> Iterator[list[T]]:
    """Yield non-empty lists of `items`. `get_fraction` returns the fraction of a batch that an item fills.

    With `use_thread`, a helper thread iterates, so that an incomplete batch is yielded after `_MAX_DELAY_SECONDS`.
    If the iterator raises, yield the preceding items, and then raise `IteratorError`.
    """
    collector = _Collector(items, get_fraction)
    return collector.read_in_thread() if use_thread else collector.read_inline()


class _Collector(Generic[T]):
    """The producer only appends to `_buffer` and the consumer only removes from its start, so items need no lock."""

    def __init__(self, items: Iterable[T], get_fraction: Callable[[T], float]) -> None:
        self._buffer: list[T] = []
        self._is_closed = False
        self._is_exhausted = False
        self._error: BaseException | None = None
        self._filled_batches = self._fill_batches(items, get_fraction)

    def read_inline(self) -> Iterator[list[T]]:
        for _ in self._filled_batches:
            yield from self._take_batch()
        self._raise_error()

    def read_in_thread(self) -> Iterator[list[T]]:
        is_last_batch: queue.SimpleQueue[bool] = queue.SimpleQueue()
        may_continue = threading.Semaphore(0)

        def produce_batches() -> None:
            for _ in self._filled_batches:
                is_last_batch.put(self._is_exhausted)
                may_continue.acquire()
                if self._is_closed:
                    return

        # The thread is a daemon because the iterator may block for ever.
        threading.Thread(target=produce_batches, name="postprob-iterator", daemon=True).start()
        try:
            while True:
                is_last = self._wait_for_batch(is_last_batch)
                yield from self._take_batch()
                if is_last:
                    break
                if is_last is not None:
                    may_continue.release()
        finally:
            self._is_closed = True
            may_continue.release()
        self._raise_error()

    def _fill_batches(self, items: Iterable[T], get_fraction: Callable[[T], float]) -> Iterator[None]:
        """Append `items` to the buffer. Pause after each full batch, and after the last item."""
        filled_fraction = 0.0
        try:
            for item in items:
                self._buffer.append(item)
                filled_fraction += get_fraction(item)
                if filled_fraction >= 1 or self._is_closed:
                    filled_fraction = 0.0
                    yield
        except GeneratorExit:
            raise
        except BaseException as error:
            self._error = error
        self._is_exhausted = True
        yield

    def _wait_for_batch(self, is_last_batch: queue.SimpleQueue[bool]) -> bool | None:
        """Return the producer's next message, or None once the first item has waited for `_MAX_DELAY_SECONDS`."""
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            if deadline is None and self._buffer:
                deadline = time.monotonic() + _MAX_DELAY_SECONDS
            try:
                return is_last_batch.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
        return None

    def _take_batch(self) -> Iterator[list[T]]:
        if batch := self._buffer[:]:
            del self._buffer[: len(batch)]
            yield batch

    def _raise_error(self) -> None:
        if self._error is not None:
            raise IteratorError(self._error)
