"""`postprob export`."""

from typing import Annotated

from typer import Argument

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_written_decisions


def handle_export(
    run: options.Run,
    file: Annotated[str, Argument(metavar="FILE", help="The Parquet or CSV file to write.")],
    head: options.Head = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's decisions to a file, one row per decision."""
    configure_process()
    decision_count = postprob.export(run, file, head=head)
    print_written_decisions(file, decision_count, as_json)
