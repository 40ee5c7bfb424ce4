"""`postprob run`."""

from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.summary import print_summary
from postprob.interfaces.cli.terminal import print_json, show_progress
from postprob.schema.options import ReadOptions

if TYPE_CHECKING:
    from postprob.schema.events import EventBatch
    from postprob.schema.outcomes import Outcomes


@options.add_shared_options
def handle_run(
    data: options.Data,
    out: Annotated[str, Option(metavar="RUN", help="The run directory, in which the log is stored.")],
    label: options.Label = None,
    model: Annotated[
        str | None, Option(metavar=options.MODEL_METAVAR, help="Default: auto, or the model of the resumed run.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run, skipping rows already logged.")] = False,
    reason: Annotated[str | None, Option(metavar="TEXT", help="The reason for changing the decision rule.")] = None,
    id: options.Id = None,
    ignore: options.Ignore = None,
    kind: options.Kind = None,
    memory: options.Memory = None,
    seed: Annotated[int | None, Option(metavar="N", help="The random seed for hashes, joins and trees.")] = None,
    delay: options.Delay = None,
    time: options.Time = None,
    known_at: options.KnownAt = None,
    horizon: options.Horizon = None,
    snapshot_every: Annotated[
        int | None, Option(metavar="N", min=1, help="The number of events between snapshots.")
    ] = None,
    take_over: Annotated[
        bool, Option("--take-over", help="Fence off a writer that still holds the lock of the run.")
    ] = False,
    plugins: options.Plugins = None,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Log each commit and snapshot.")] = False,
    as_json: options.Json = False,
    **shared_options: Unpack[ReadOptions],
) -> None:
    """Decide on each input, learn its label, and log both. With standard input, also print each decision."""
    column_kinds = options.parse_column_kinds(kind)
    configure_process(plugins, verbose)
    streams_decisions = data == ["-"] and not as_json
    with show_progress("inputs") as update_progress:

        def report_batch(outcomes: "Outcomes", events: "EventBatch", completed_fraction: float) -> None:
            update_progress(outcomes.first + len(outcomes.action), completed_fraction)
            if streams_decisions:
                _print_decisions(outcomes, events)

        summary = postprob.run(
            data,
            model,
            out=out,
            resume=resume,
            watch=report_batch,
            label=label,
            reason=reason,
            id=id,
            ignore=ignore,
            columns=column_kinds,
            memory=memory,
            seed=seed,
            delay=delay,
            time=time,
            known_at=known_at,
            horizon=horizon,
            snapshot_every=snapshot_every,
            take_over=take_over,
            **shared_options,
        )
    if as_json:
        print_json(summary.as_dict())
    else:
        print_summary(summary, stderr=streams_decisions)


def _print_decisions(outcomes: "Outcomes", events: "EventBatch") -> None:
    """Print each decision of a batch as one line of JSON."""
    from postprob.runtime.decision_table import build_decision_table

    for row in build_decision_table(outcomes, events, outcomes.patterns).to_pylist():
        print_json(row)
