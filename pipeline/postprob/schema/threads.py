"""A thread pool that accepts calls for as long as any thread can submit them.

`ThreadPoolExecutor` refuses calls once the main thread has returned, although other threads may run for much longer.
"""

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeAlias, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_CallQueue: TypeAlias = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
"""`None` stops the workers."""

# The workers are daemon threads, so an idle one does not delay the exit. A busy one is awaited, because the process
# may abort if the interpreter terminates a thread that is in native code.
_unfinished_futures: set[Future[Any]] = set()
atexit.register(lambda: futures.wait(_unfinished_futures.copy()))
os.register_at_fork(after_in_child=_unfinished_futures.clear)


class ThreadExecutor(Executor):
    """Starts calls in submission order, in up to `thread_count` threads, which start on demand.

    If the interpreter refuses to start the first thread, as it may at shutdown, `submit` runs the call itself.
    """

    def __init__(self, thread_count: int, thread_name_prefix: str) -> None:
        self._thread_count = thread_count
        self._thread_name_prefix = thread_name_prefix
        self._threads: list[threading.Thread] = []
        self._calls: _CallQueue = SimpleQueue()
        self._lock = threading.RLock()
        self._is_shut_down = False
        weakref.finalize(self, self._calls.put, None).atexit = False

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        call = partial(function, *args, **kwargs)
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError(f"{self._thread_name_prefix}: cannot submit a call after shutdown")
            if self._ensure_worker():
                _unfinished_futures.add(future)
                self._calls.put((future, call))
            else:
                _run_call(future, call)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
            with suppress(Empty):
                while cancel_futures:
                    if (queued := self._calls.get_nowait()) is not None:
                        queued[0].cancel()
                        _run_call(*queued)  # This only notifies the waiters of a cancelled future.
            self._calls.put(None)
        if wait and not sys.is_finalizing():
            for thread in self._threads:
                if thread is not threading.current_thread():
                    thread.join()

    def _ensure_worker(self) -> bool:
        """Start another thread if `thread_count` allows it, and return whether any thread can run a call."""
        if sys.is_finalizing():  # Daemon threads no longer run.
            return False
        if len(self._threads) < self._thread_count:
            name = f"{self._thread_name_prefix}_{len(self._threads)}"
            thread = threading.Thread(target=_run_worker, args=(self._calls,), name=name, daemon=True)
            with suppress(RuntimeError):
                thread.start()
                self._threads.append(thread)
        return bool(self._threads)


def _run_worker(calls: _CallQueue) -> None:
    while (queued := calls.get()) is not None:
        _run_call(*queued)
        del queued  # An idle worker must not retain the arguments and the result.
    calls.put(None)  # Stop the next worker.


def _run_call(future: Future[T], call: Callable[[], T]) -> None:
    try:
        if future.set_running_or_notify_cancel():
            future.set_result(call())
    except BaseException as error:
        future.set_exception(error)
    finally:
        _unfinished_futures.discard(future)
        del future, call  # The traceback of an error refers to this frame, which would form a reference cycle.
