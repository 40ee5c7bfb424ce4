"""`postprob verify`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.formatting import format_size
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_table

if TYPE_CHECKING:
    from postprob import Verification


def handle_verify(
    run: options.Run,
    head: Annotated[
        str | None, Option(metavar="HASH", help="An earlier head or receipt that the log must contain.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check every stored byte of a run against its hash chain."""
    configure_process()
    verification = postprob.verify(run, head)
    if as_json:
        print_json(verification.as_dict())
    else:
        _print_verification(verification)


def _print_verification(verification: "Verification") -> None:
    contents = (
        f"{verification.events:,} inputs in {verification.segments:,} segments, "
        f"{verification.snapshots} snapshots, {format_size(verification.bytes)}"
    )
    rows = [("whole", contents)]
    if verification.vouched is not None:
        rows.append(
            ("given head", f"holds, and vouches for the first {verification.vouched:,} inputs as they were then")
        )
    if verification.events_after_head is not None:
        counts = [f"{kind}: {count:,}" for kind, count in verification.events_after_head.items() if count]
        rows.append(("after it", f"not vouched for: {', '.join(counts)}" if counts else "nothing"))
    if verification.torn_bytes:
        rows.append(("torn tail", f"{verification.torn_bytes} bytes that no caller was told of"))
    rows.append(("head", verification.head))
    print_table(rows)
