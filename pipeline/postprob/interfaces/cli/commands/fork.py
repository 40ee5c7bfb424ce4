"""`postprob fork`."""

from typing import Annotated

from typer import Argument, Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_table


def handle_fork(
    run: options.Run,
    new: Annotated[str, Argument(metavar="NEW", help="The directory of the new run.")],
    at: Annotated[int | None, Option(metavar="T", help="Copy only the events before input T.")] = None,
    head: options.Head = None,
    as_json: options.Json = False,
) -> None:
    """Start a new run from any point of this one."""
    configure_process()
    fork = postprob.fork_run(run, new, at, head=head)
    if as_json:
        print_json(fork.as_dict())
    else:
        print_table([("run", fork.run), ("inputs", f"{fork.events:,}"), ("head", fork.head)])
