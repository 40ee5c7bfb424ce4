"""Return results and exceptions from Ray workers to the driver."""

import textwrap
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from postprob.engines.base import ActorLostError

_MAX_REASON_LENGTH = 500


@dataclass(frozen=True)
class RemoteFailure:
    """An exception that is returned as a value. It keeps its type, and any `RayError` then means a cluster failure."""

    error: Exception
    traceback_text: str


def capture_failure(function: Callable[..., object], /, *arguments: object) -> object:
    """Return the result of `function(*arguments)`, or a `RemoteFailure` if it raises. This runs in the worker."""
    try:
        return function(*arguments)
    except Exception as error:
        return RemoteFailure(error, traceback.format_exc())


def fetch_result(object_ref: object) -> Any:
    """Wait for `object_ref`. Re-raise the exception of a `RemoteFailure`, and raise `ActorLostError` if Ray fails."""
    try:
        result = ray.get(object_ref)
    except RayError as error:
        raise ActorLostError(describe_root_cause(error)) from error
    if isinstance(result, RemoteFailure):
        raise result.error from RuntimeError(f"in a Ray worker:\n{result.traceback_text}")
    return result


def describe_root_cause(error: BaseException) -> str:
    """Return the message of the innermost cause of a Ray error, on one line."""
    while isinstance(error, RayTaskError):
        error = error.cause
    return textwrap.shorten(str(error), _MAX_REASON_LENGTH)
