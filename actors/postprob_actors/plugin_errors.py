"""Distinguish a failure in a user's plug-in from an internal error. It is reported once, by name, and never retried."""

from collections.abc import Iterator
from contextlib import contextmanager

PLUGIN_FAILURES = (Exception, SystemExit)
"""A plug-in that calls `sys.exit` has failed, whatever its status. `KeyboardInterrupt` is not the plug-in's failure."""


class PluginError(Exception):
    """A user's characteristic, combiner or decision rule failed."""


@contextmanager
def wrap_plugin_errors(description: str) -> Iterator[None]:
    """Raise any of `PLUGIN_FAILURES` from the body as a `PluginError` whose message starts with `description`."""
    try:
        yield
    except PLUGIN_FAILURES as error:
        raise PluginError(f"{description} failed: {type(error).__name__}: {error}") from error
