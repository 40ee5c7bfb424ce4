"""The command line, a thin layer over the public functions.

`app` lists the commands, and `commands` has one module for each. NumPy, Arrow, Numba and Ray are imported only when
a command executes, so that `postprob --help` starts quickly.
"""

import gc
import io
import os
import sys
from collections.abc import Sequence

from postprob.schema.errors import PostprobError


def main() -> None:
    """Configure the process, execute the command in `sys.argv`, and exit with its status."""
    # No result is computed with BLAS, and idle OpenBLAS threads busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Page faults are expensive. With the system allocator, NumPy and Arrow reuse each other's freed pages, and without
    # huge pages only the memory that is touched becomes resident.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # Most objects are created by imports and are never freed, so garbage collection would only traverse them again.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    exit_status = invoke(sys.argv[1:])
    _discard_unwritable_output()
    gc.freeze()
    sys.exit(exit_status)


def invoke(arguments: Sequence[str]) -> int:
    """Execute the command that `arguments` specify, and return its exit status."""
    from postprob.interfaces.cli.app import app
    from postprob.interfaces.cli.failures import ERROR_STATUS, build_error_fields, translate_exception
    from postprob.interfaces.cli.terminal import print_error, print_json

    try:
        # Outside standalone mode, Typer returns the handler's exit status, so a SystemExit is always a failure.
        return int(app(list(arguments), prog_name="postprob", standalone_mode=False) or 0)
    except KeyboardInterrupt:
        raise
    except BaseException as exception:
        error = translate_exception(exception)
    print_error(error)
    if "--json" in arguments:
        try:
            print_json(build_error_fields(error))
        except PostprobError as write_error:
            if error.exit_status != ERROR_STATUS:
                print_error(write_error)
            return ERROR_STATUS
    return error.exit_status


def _discard_unwritable_output() -> None:
    """Drop the bytes that a failed write left buffered. Otherwise the interpreter retries, and exits with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
