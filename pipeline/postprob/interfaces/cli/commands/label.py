"""`postprob label`."""

from typing import Annotated, Unpack

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.summary import print_summary
from postprob.interfaces.cli.terminal import print_json
from postprob.schema.options import ReadOptions


@options.add_shared_options
def handle_label(
    run: options.Run,
    data: options.Data,
    id: options.Id = None,
    label: options.Label = None,
    correct: Annotated[bool, Option("--correct", help="Log a conflicting label as a correction.")] = False,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
    **shared_options: Unpack[ReadOptions],
) -> None:
    """Add late labels to a run, matching them to inputs by id."""
    configure_process(plugins)
    summary = postprob.label(run, data, id=id, label=label, correct=correct, **shared_options)
    if as_json:
        print_json(summary.as_dict())
    else:
        print_summary(summary)
