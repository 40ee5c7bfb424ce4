"""A `concurrent.futures.Executor` that runs Ray tasks."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any, ParamSpec, TypeVar

import ray

from postprob.engines.ray.connection import connect_to_ray
from postprob.engines.ray.placement import wait_for_free_capacity
from postprob.engines.ray.replies import capture_failure, fetch_result
from postprob.schema.threads import ThreadExecutor

P = ParamSpec("P")
T = TypeVar("T")


@contextmanager
def open_task_pool(address: str | None = None, workers: int | None = None) -> Iterator[Executor]:
    """Yield an executor that runs each call as a Ray task on one CPU.

    At most `workers` tasks run concurrently, by default one for each free CPU. Nothing is retried: if a task's worker
    dies, its future raises `ActorLostError`. A normal exit waits for the tasks, and an exception cancels them.
    """
    with connect_to_ray(address):
        free_cpu_count = wait_for_free_capacity().cpu_count
        pool = _TaskPool(workers or free_cpu_count)
        try:
            yield pool
            pool.shutdown()
        finally:
            pool.cancel_tasks()


class _TaskPool(Executor):
    """Each running task has a local thread that waits for it, so the thread count bounds the concurrency."""

    def __init__(self, worker_count: int) -> None:
        self._threads = ThreadExecutor(worker_count, thread_name_prefix="postprob-task")
        self._remote_function = ray.remote(num_cpus=1, max_retries=0)(_run_postprob_task)
        self._lock = threading.Lock()
        self._running_tasks: set[object] = set()
        self._is_cancelled = False

    def submit(self, function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> Future[T]:
        return self._threads.submit(self._run_remotely, partial(function, *arguments, **keywords))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait, cancel_futures=cancel_futures)

    def cancel_tasks(self) -> None:
        """Kill the running tasks, cancel the queued ones, and shut down."""
        with self._lock:
            self._is_cancelled = True
            for object_ref in self._running_tasks:
                ray.cancel(object_ref, force=True)
        self.shutdown(cancel_futures=True)

    def _run_remotely(self, function: Callable[[], Any]) -> Any:
        with self._lock:
            if self._is_cancelled:
                raise CancelledError
            object_ref = self._remote_function.remote(function)
            self._running_tasks.add(object_ref)
        try:
            return fetch_result(object_ref)
        finally:
            with self._lock:
                self._running_tasks.remove(object_ref)


def _run_postprob_task(function: Callable[[], object]) -> object:
    """Run `function` in a worker. Ray shows the name of this function in the worker's process title."""
    return capture_failure(function)
