"""`postprob sweep`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.failures import CHECK_FAILED_STATUS, ERROR_STATUS
from postprob.interfaces.cli.formatting import format_number, format_percent
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_line, print_table, show_progress

if TYPE_CHECKING:
    from postprob import Sweep

_MAX_PRINTED_MESSAGES = 20


def handle_sweep(
    plan: Annotated[str, Argument(metavar="PLAN.toml", help="The data sets, models, settings and seeds.")],
    out: Annotated[
        str | None,
        Option(metavar="DIRECTORY", help="The output directory, where an existing sweep resumes. Default: runs/PLAN."),
    ] = None,
    check: Annotated[
        str | None, Option(metavar="MANIFEST", help="Recompute every trial, and compare with this manifest.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The number of concurrent trials. Default: one per core.",
            rich_help_panel=options.ENGINE_PANEL,
        ),
    ] = None,
    engine: Annotated[
        str,
        Option(
            metavar="local|ray",
            help="Run trials as local processes or as Ray tasks.",
            rich_help_panel=options.ENGINE_PANEL,
        ),
    ] = "local",
    address: options.Address = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> int:
    """Run every trial of a plan in parallel, and rank the models."""
    configure_process()
    with show_progress("trials") as update_progress:
        sweep = postprob.sweep(
            plan,
            out,
            engine=engine,
            address=address,
            workers=workers,
            check=check,
            plugins=plugins or (),
            watch=update_progress,
        )
    if as_json:
        print_json(sweep.as_dict())
    else:
        _print_sweep(sweep)
    if sweep.failures:
        return ERROR_STATUS
    return CHECK_FAILED_STATUS if sweep.differences else 0


def _print_sweep(sweep: "Sweep") -> None:
    _print_ranking(sweep)
    _print_messages("failed", [f"{trial}: {error}" for trial, error in sweep.failures.items()])
    if sweep.differences:
        _print_messages("differs", sweep.differences)
    elif sweep.differences is not None:
        print_line()
        print_line("Every trial agrees with the manifest.")
    directory_state = "has the table, manifest and page" if sweep.written else "is unchanged"
    print_line()
    print_line(f"Ran {sweep.ran:,} of {sweep.trials:,} trials. {sweep.out} {directory_state}.")


def _print_ranking(sweep: "Sweep") -> None:
    is_percentage = sweep.rank_by == "accuracy"

    def format_difference(difference: float) -> str:
        return f"{difference:+.2%}" if is_percentage else f"{difference:+.4f}"

    rows = [
        (
            entry.rank or "-",
            entry.name,
            format_percent(entry.mean) if is_percentage else format_number(entry.mean),
            "" if entry.difference is None else format_difference(entry.difference),
            " to ".join(map(format_difference, entry.interval or ())),
            f"{entry.failed} of {entry.trials}" if entry.failed else "",
            f"{entry.seconds:.1f}",
        )
        for entry in sweep.ranking
    ]
    metric_name = sweep.rank_by.replace("_", " ")
    print_table(rows, ["", "model", metric_name, "from the first", "95% interval", "failed", "seconds"])


def _print_messages(row_label: str, messages: list[str]) -> None:
    """Print the first `_MAX_PRINTED_MESSAGES` messages, and the number of omitted ones."""
    if not messages:
        return
    rows = [(row_label, message) for message in messages[:_MAX_PRINTED_MESSAGES]]
    omitted_count = len(messages) - len(rows)
    if omitted_count:
        rows.append(("", f"and {omitted_count:,} more"))
    print_line()
    print_table(rows)
