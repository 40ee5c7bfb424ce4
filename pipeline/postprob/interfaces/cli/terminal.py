"""Terminal output. Results go to standard output; progress bars and errors go to standard error.

Commands print only through this module, which escapes control characters and reports a failure to write.
"""

import errno
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from postprob.schema.errors import PostprobError, StorageError
from postprob.schema.terminal_text import escape_control_characters

_REDIRECTED_OUTPUT_WIDTH = 200
_JSON_ENCODER = json.JSONEncoder(allow_nan=False, default=str)


def write_output(data: str | memoryview, stderr: bool = False) -> None:
    """Write results verbatim, and flush them so that the reader of a pipe receives them immediately."""
    stream = sys.stderr if stderr else sys.stdout
    with _translate_write_errors(stderr):
        if stream is None:
            raise OSError(errno.EBADF, "it is closed")
        if isinstance(data, str):
            stream.write(data)
        else:
            while data:  # An unbuffered stream may take only a part.
                data = data[stream.buffer.write(data) :]
        stream.flush()


@contextmanager
def _translate_write_errors(stderr: bool) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        stream_name = "standard error" if stderr else "standard output"
        remedy = "The output is incomplete. Check the free space, or the program that reads it."
        raise StorageError(f"cannot write to {stream_name}: {error.strerror or error}", remedy) from None


def print_line(text: str = "") -> None:
    write_output(escape_control_characters(text) + "\n")


def print_notice(text: str) -> None:
    """Print a line to standard error. A failure is ignored, because there is nowhere left to report it."""
    with suppress(StorageError):
        write_output(escape_control_characters(text) + "\n", stderr=True)


def print_error(error: PostprobError) -> None:
    print_notice(f"error: {error.problem}")
    if error.remedy:
        print_notice(f"       {error.remedy}")


def print_json(value: Any) -> None:
    write_output(format_json(value) + "\n")


def format_json(value: Any) -> str:
    """Format `value` as one line of JSON in printable ASCII."""
    try:
        return _JSON_ENCODER.encode(value)
    except ValueError:
        return _JSON_ENCODER.encode(_replace_non_finite(value))


def _replace_non_finite(value: Any) -> Any:
    """Recursively replace NaN with None and infinities with strings, because JSON can represent neither."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = (), stderr: bool = False) -> None:
    """Print `rows` as a borderless table. Without a `header`, the first column holds labels and is dimmed."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    titles = header or [""] * max(map(len, rows), default=0)
    table = Table(box=None, show_header=bool(header), pad_edge=False)
    for column_index, title in enumerate(titles):
        style = "dim" if not header and column_index == 0 else ""
        table.add_column(Text(escape_control_characters(title)), style=style, overflow="fold")
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))

    console = Console(stderr=stderr)
    if not console.is_terminal:
        console.width = _REDIRECTED_OUTPUT_WIDTH
    # Rich pads every line to the table's width, so the output is captured and stripped.
    with _translate_write_errors(stderr), console.capture() as capture:
        console.print(table)
    write_output("\n".join(line.rstrip() for line in capture.get().splitlines()) + "\n", stderr)


def print_written_decisions(path: str, decision_count: int, as_json: bool) -> None:
    """Report that `decision_count` decisions were written to the file `path`."""
    if as_json:
        print_json({"file": path, "events": decision_count})
    else:
        print_line(f"Wrote {decision_count:,} decisions to {path}.")


@contextmanager
def show_progress(unit: str) -> Iterator[Callable[[int, float], None]]:
    """Show a progress bar if standard error is a terminal, and yield the function that updates it.

    That function takes the number of completed `unit` and the completed fraction, which is 0 if the total is unknown.
    """
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda count, fraction: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("starting", total=None)

        def update_progress(count: int, fraction: float) -> None:
            progress.update(task, description=f"{count:,} {unit}", completed=fraction, total=1 if fraction else None)

        yield update_progress
