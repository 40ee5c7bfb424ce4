"""`postprob retrain`."""

from typing import Annotated, Unpack

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_table
from postprob.schema.options import ReadOptions


@options.add_shared_options
def handle_retrain(
    run: options.Run,
    reason: Annotated[str, Option(metavar="TEXT", help="The reason, which is logged.")],
    model: Annotated[str | None, Option(metavar=options.MODEL_METAVAR, help="Default: the run's model.")] = None,
    exclude_labels: Annotated[
        str | None, Option(metavar="FILE", help="A list or a table of the ids whose labels are retracted.")
    ] = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
    **shared_options: Unpack[ReadOptions],
) -> None:
    """Rebuild a run's state from its log, under another model or without some labels."""
    configure_process(plugins)
    retraining = postprob.retrain_model(run, model, exclude_labels=exclude_labels, reason=reason, **shared_options)
    if as_json:
        print_json(retraining.as_dict())
        return
    rows = [("retrained", f"on {retraining.events:,} inputs")]
    if retraining.excluded:
        rows.append(("excluded", f"the labels of {retraining.excluded:,} inputs"))
    if retraining.unknown:
        rows.append(("unknown ids", f"{retraining.unknown:,}, such as {', '.join(retraining.unknown_ids)}"))
    print_table([*rows, ("head", retraining.head)])
