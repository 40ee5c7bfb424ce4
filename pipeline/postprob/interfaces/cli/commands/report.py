"""`postprob report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.formatting import format_number, format_percent
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_line, print_table

if TYPE_CHECKING:
    from postprob.metrics import Metrics, Scores


def handle_report(
    run: options.Run,
    out: Annotated[
        str | None, Option(metavar="FILE", help="The output file. Default: report.html in the run directory.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Group the metrics by this column.")] = None,
    window: Annotated[int | None, Option(metavar="N", help="The number of inputs per window.")] = None,
    head: options.Head = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Compute a run's metrics, and write them as one HTML file."""
    configure_process(plugins)
    output_path = out or _get_default_output_path(run)
    metrics = postprob.report(run, output_path, by=by, window=window, head=head)
    if as_json:
        print_json({"file": output_path, **metrics.as_dict()})
    else:
        _print_metrics(metrics)
        print_line(f"Wrote {output_path}.")


def _get_default_output_path(run: str) -> str:
    """Return a path in the run directory, or in the working directory if `run` is a URI."""
    return "report.html" if "://" in run else str(Path(run, "report.html"))


def _print_metrics(metrics: "Metrics") -> None:
    rows = [_build_row("all", metrics.overall)]
    rows += [_build_row(group.name, group.scores) for group in metrics.groups]
    print_table(rows, [metrics.by or "", "inputs", "accuracy", "balanced", "log loss", "mean loss"])


def _build_row(group_name: str | None, scores: "Scores") -> list[object]:
    return [
        group_name,
        f"{scores.events:,}",
        format_percent(scores.accuracy),
        format_percent(scores.balanced_accuracy),
        format_number(scores.log_loss),
        format_number(scores.mean_loss),
    ]
