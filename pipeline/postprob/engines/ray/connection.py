"""The process's single connection to Ray, which all its engines and task pools share."""

import logging
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager

import ray

from postprob.engines.ray.external_cluster import ADDRESS_REMEDY, is_connected_to, join_external_cluster
from postprob.engines.ray.notices import redirect_notices_to_diagnostics
from postprob.schema.errors import EngineError

JOIN_TIMEOUT_SECONDS = 45.0
"""Ray itself retries an unresponsive head for a quarter of an hour, and has no public option to limit that."""
_RAY_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Ray sets this environment variable in the processes of a submitted job."""
_LOGGING_OPTIONS = {"log_to_driver": False, "logging_level": logging.CRITICAL}


class _SharedConnection:
    """A reference-counted connection."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._owned_session = ExitStack()
        self._session_thread: threading.Thread | None = None

    @contextmanager
    def acquire_reference(self, address: str | None) -> Iterator[None]:
        """Connect to the first of: the application's Ray, `address`, the enclosing job's cluster, a private cluster.

        Releasing the last reference shuts down a session that postprob opened, but never the application's.
        """
        with self._lock:
            if not ray.is_initialized():
                self._wait_for_previous_session()
                default_address = "auto" if _RAY_JOB_VARIABLE in os.environ else None
                self._owned_session.enter_context(self._open_session_in_thread(address or default_address))
            elif address and not is_connected_to(address):
                raise EngineError(
                    f"this process is connected to another Ray cluster than the one at {address}",
                    "A process can use only one cluster at a time. Omit the address, or disconnect first.",
                )
            self._reference_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    self._owned_session.close()

    def _wait_for_previous_session(self) -> None:
        """Wait for an attempt that timed out or was interrupted, because `ray.init` cannot be cancelled."""
        if self._session_thread and not self._reference_count:
            self._session_thread.join(JOIN_TIMEOUT_SECONDS)
            if self._session_thread.is_alive():
                raise EngineError("Ray is still retrying an earlier connection", "Restart this process.")

    @contextmanager
    def _open_session_in_thread(self, address: str | None) -> Iterator[None]:
        """Hold a Ray session in a dedicated thread.

        Ray's processes die with the thread that started them. Outside the main thread, Ray also does not replace the
        application's signal handlers, and a KeyboardInterrupt cannot leave it partially started.
        """
        startup: Future[None] = Future()
        shutdown_requested = threading.Event()

        def hold_session() -> None:
            try:
                with redirect_notices_to_diagnostics(), _open_session(address):
                    startup.set_result(None)
                    shutdown_requested.wait()
            except BaseException as error:
                if startup.done():
                    raise
                startup.set_exception(error)

        thread = self._session_thread = threading.Thread(target=hold_session, name="postprob-ray", daemon=True)
        thread.start()
        try:
            if address and not wait([startup], JOIN_TIMEOUT_SECONDS).done:
                problem = f"cannot join the Ray cluster at {address} within {JOIN_TIMEOUT_SECONDS:.0f} seconds"
                raise EngineError(problem, ADDRESS_REMEDY)
            startup.result()
            yield
        finally:
            shutdown_requested.set()
            if startup.done() or not address:
                thread.join()


connect_to_ray = _SharedConnection().acquire_reference


def _open_session(address: str | None) -> AbstractContextManager[None]:
    if address:
        return join_external_cluster(address, _LOGGING_OPTIONS)
    from postprob.engines.ray.private_cluster import run_private_cluster

    return run_private_cluster(_LOGGING_OPTIONS)
