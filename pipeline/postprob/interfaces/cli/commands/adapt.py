"""`postprob adapt`."""

from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Argument, Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.formatting import format_number, format_percent
from postprob.interfaces.cli.model_file import MODEL_FILE
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_line, print_table, show_progress
from postprob.schema.options import FileOptions
from postprob.schema.output_file import OutputFile

if TYPE_CHECKING:
    from postprob import Adaptation

_SEARCH_PANEL = "Search"


@options.add_shared_options
def handle_adapt(
    data: Annotated[list[str], Argument(metavar="DATA", help="Data as for `run`, or a run directory.")],
    label: options.Label = None,
    model: Annotated[
        str | None, Option(metavar="PRESET|FILE", help="The baseline model. Default: auto, or the run's model.")
    ] = None,
    out: Annotated[str, Option(metavar="FILE", help="The model file to write.")] = "adapted.toml",
    id: options.Id = None,
    ignore: options.Ignore = None,
    kind: options.Kind = None,
    memory: options.Memory = None,
    limit: Annotated[
        int, Option(metavar="N", help="The maximum number of characteristics.", rich_help_panel=_SEARCH_PANEL)
    ] = 24,
    speedup: Annotated[
        float, Option(metavar="X", help="The minimum speedup over auto; 0 for none.", rich_help_panel=_SEARCH_PANEL)
    ] = 7,
    experiments: Annotated[
        int, Option(metavar="N", help="The maximum number of models to evaluate.", rich_help_panel=_SEARCH_PANEL)
    ] = 240,
    holdout: Annotated[
        float,
        Option(metavar="FRACTION", help="The final fraction, held out for testing.", rich_help_panel=_SEARCH_PANEL),
    ] = 0.2,
    sample: Annotated[
        int, Option(metavar="N", help="The maximum number of inputs per experiment.", rich_help_panel=_SEARCH_PANEL)
    ] = 20_000,
    seed: Annotated[
        int | None, Option(metavar="N", help="The random seed for search and models.", rich_help_panel=_SEARCH_PANEL)
    ] = None,
    delay: options.Delay = None,
    time: options.Time = None,
    known_at: options.KnownAt = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
    **shared_options: Unpack[FileOptions],
) -> None:
    """Search for a small, fast model, and evaluate it on held-out inputs."""
    column_kinds = options.parse_column_kinds(kind)
    output = OutputFile(out, MODEL_FILE)  # Fail before the search, which is slow.
    configure_process(plugins)
    with show_progress("experiments") as update_progress:
        adaptation = postprob.adapt(
            data,
            model,
            watch=update_progress,
            label=label,
            id=id,
            ignore=ignore,
            columns=column_kinds,
            memory=memory,
            limit=limit,
            speedup=speedup,
            experiments=experiments,
            holdout=holdout,
            sample=sample,
            seed=seed,
            delay=delay,
            time=time,
            known_at=known_at,
            **shared_options,
        )
    output.write_text(adaptation.toml())
    if as_json:
        print_json({"file": out, **adaptation.as_dict()})
    else:
        _print_adaptation(adaptation, out)


def _print_adaptation(adaptation: "Adaptation", output_path: str) -> None:
    print_line(
        f"{adaptation.experiments:,} experiments on the first {adaptation.searched:,} inputs "
        f"kept {len(adaptation.steps)} changes."
    )
    print_line(
        f"On the {adaptation.final_labelled:,} labelled inputs from {adaptation.final_from:,} on, which they never saw:"
    )
    print_line()
    evaluations = [
        ("adapted", adaptation.adapted, None),
        ("start", adaptation.start, adaptation.gain),
        ("blind", adaptation.blind, adaptation.gain_over_blind),
    ]
    rows = [
        (
            model_name,
            f"{evaluation.characteristics:,}",
            f"{evaluation.time:.0%}",
            format_percent(evaluation.accuracy),
            format_number(evaluation.log_loss),
            format_number(evaluation.loss),
            f"{gain.mean:+.4f} ({gain.interval[0]:+.4f} to {gain.interval[1]:+.4f})" if gain else "",
        )
        for model_name, evaluation, gain in evaluations
    ]
    print_table(rows, ["", "size", "est. time", "accuracy", "log loss", "loss", "adapted saves (95%)"])
    print_line()
    print_line(f"{adaptation.finding} Wrote it to {output_path}.")
