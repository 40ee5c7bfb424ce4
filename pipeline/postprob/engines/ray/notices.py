"""Keep Ray's notices, such as the death of a node, out of standard output, which is reserved for results."""

import logging
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from postprob.schema.diagnostics import log_diagnostic

_NOTICE_THREAD_NAME = "ray_listen_error_messages"
_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")


class _NoticeFilter:
    """A proxy for a text stream. What Ray's threads write becomes a diagnostic, and the rest passes through."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._ray_thread_names = {_NOTICE_THREAD_NAME, threading.current_thread().name}

    def write(self, text: str) -> int:
        if threading.current_thread().name not in self._ray_thread_names:
            return self._stream.write(text)
        if notice := _COLOR_CODE.sub("", text).strip():
            log_diagnostic(logging.INFO, notice, None, "ray")
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def redirect_notices_to_diagnostics() -> Iterator[None]:
    """Filter `sys.stdout`, because Ray prints its notices there even with `log_to_driver=False`.

    The calling thread counts as Ray's, because `ray.shutdown` prints the notices that were held back as repetitions.
    """
    original_stream = sys.stdout
    notice_filter = _NoticeFilter(original_stream)
    if original_stream is not None:
        sys.stdout = notice_filter
    try:
        yield
    finally:
        if sys.stdout is notice_filter:  # Otherwise the application has installed another stream meanwhile.
            sys.stdout = original_stream
