"""An executor that runs calls in local processes.

Unlike `ProcessPoolExecutor`, it loses only one call when a process dies, never imports the caller's script again, and
leaves no process behind when the caller is killed. Each worker process runs this module as its main program.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from postprob.engines import ActorLostError
from postprob.schema.terminal_text import configure_diagnostics
from postprob.schema.threads import ThreadExecutor

P = ParamSpec("P")
T = TypeVar("T")

_STDIN_DESCRIPTOR = 0
_STDERR_DESCRIPTOR = 2


class ProcessPool(Executor):
    """An exception in a call terminates the worker process, so that call also fails with `ActorLostError`."""

    def __init__(self, worker_count: int) -> None:
        self._threads = ThreadExecutor(worker_count, "postprob-worker")
        self._workers = [_Worker() for _ in range(worker_count)]
        self._idle_workers: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle_workers.put(worker)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._threads.submit(self._call_on_idle_worker, partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel the queued calls and kill the running ones, regardless of `wait` and `cancel_futures`."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.kill_process()
        self._threads.shutdown()
        for worker in self._workers:
            worker.release_process()

    def _call_on_idle_worker(self, function: Callable[[], T]) -> T:
        worker = self._idle_workers.get()
        try:
            return worker.call_function(function)
        finally:
            self._idle_workers.put(worker)


class _Worker:
    """A process that is started by the first call, and restarted by the first call after it has died."""

    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def call_function(self, function: Callable[[], T]) -> T:
        if self._child is None:
            self._child = _start_worker_process()
        process, connection = self._child
        try:
            connection.send(function)
            result: T = connection.recv()
        except (EOFError, OSError):
            self.release_process()
            raise ActorLostError(f"the worker process exited with status {process.returncode}") from None
        return result

    def kill_process(self) -> None:
        """Kill the process. This is safe while another thread is in `call_function`."""
        child = self._child
        if child is not None:
            process, _ = child
            process.kill()

    def release_process(self) -> None:
        """Kill the process, close its pipes, and wait for it to exit."""
        if self._child is None:
            return
        process, connection = self._child
        self._child = None
        with process, connection:
            process.kill()


def _start_worker_process() -> tuple[subprocess.Popen[bytes], Connection]:
    parent_connection, child_connection = Pipe()
    with child_connection:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(child_connection.fileno())],
            stdin=subprocess.PIPE,
            stdout=_STDERR_DESCRIPTOR,  # A plug-in's output must not mix with the results on the parent's stdout.
            pass_fds=[child_connection.fileno()],
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            process_group=0,  # Only the parent receives Ctrl-C.
        )
    return process, parent_connection


def _serve_calls(connection: "Connection[Any, Callable[[], Any]]") -> None:
    configure_diagnostics()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        while True:
            function = connection.recv()
            connection.send(function())
    except (EOFError, ConnectionError):
        return


def _exit_with_parent() -> None:
    os.read(_STDIN_DESCRIPTOR, 1)  # The parent never writes, so this returns only when its end of the pipe closes.
    os._exit(1)


if __name__ == "__main__":
    _serve_calls(Connection(int(sys.argv[1])))
