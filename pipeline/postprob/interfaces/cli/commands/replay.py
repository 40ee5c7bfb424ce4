"""`postprob replay`."""

from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.failures import CHECK_FAILED_STATUS
from postprob.interfaces.cli.formatting import format_mapping
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_line, print_table
from postprob.schema.options import EngineOptions

if TYPE_CHECKING:
    from postprob import Replay


@options.add_shared_options
def handle_replay(
    run: options.Run,
    first_t: Annotated[int, Option("--from", metavar="T", help="Start at the last snapshot before input T.")] = 0,
    last_t: Annotated[int | None, Option("--to", metavar="T", help="The index of the last input to replay.")] = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
    **shared_options: Unpack[EngineOptions],
) -> int:
    """Recompute every decision, and report the first that differs from the log."""
    configure_process(plugins)
    stop = None if last_t is None else last_t + 1
    replay = postprob.replay(run, first_t, stop, **shared_options)
    if as_json:
        print_json(replay.as_dict())
    else:
        _print_replay(replay)
    return 0 if replay.ok else CHECK_FAILED_STATUS


def _print_replay(replay: "Replay") -> None:
    print_line(f"{replay.events:,} decisions, from input {replay.first:,} on, replay bit for bit.")
    difference = replay.difference
    if not difference:
        return
    print_line(f"Input {difference['t']} differs, in {difference['segment']}.")
    rows = [("input", format_mapping(difference["input"]))]
    for origin in ("logged", "replayed"):
        rows.append((origin, f"{difference[origin]['decision']}, from {difference[origin]['posterior']}"))
    if difference["cause"]:
        rows.append(("cause", difference["cause"]))
    print_table(rows)
