"""Turn any exception into an error message and an exit status."""

import traceback
from typing import Any

from typer import Abort

from postprob.schema.errors import InputError, PostprobError

CHECK_FAILED_STATUS = 1
ERROR_STATUS = PostprobError.exit_status


def translate_exception(exception: BaseException) -> PostprobError:
    """Return the error to report for `exception`. Only a `DamageError` keeps exit status 1."""
    if isinstance(exception, PostprobError):
        return exception
    if hasattr(exception, "format_message"):  # A usage error. Its class is public in some versions of Typer only.
        command_path = getattr(getattr(exception, "ctx", None), "command_path", "postprob")
        return InputError(exception.format_message() or "missing command", f"See `{command_path} --help`.")
    if isinstance(exception, SystemExit) and isinstance(exception.__context__, BrokenPipeError):
        # Typer and Rich call sys.exit(1) for a closed pipe.
        return PostprobError(f"cannot write the output: {exception.__context__.strerror}")
    if isinstance(exception, Abort) and exception.__cause__:  # Typer wraps an EOFError.
        exception = exception.__cause__
    frames = traceback.extract_tb(exception.__traceback__)
    location = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
    return PostprobError(
        f"unexpected {type(exception).__name__}{location}: {exception}",
        "The command did not finish. If that file is a plug-in, correct it; otherwise report this as a bug.",
    )


def build_error_fields(error: PostprobError) -> dict[str, Any]:
    """Return the keys with which `--json` reports `error`."""
    return {"ok": False, "error": error.problem, "remedy": error.remedy}
