"""`fork`: start a new run from any point of another."""

from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

from postprob.log.forking import copy_log
from postprob.log.reader import LogReader
from postprob.log.storage import Location, open_storage
from postprob.runtime.run_log import RunLog
from postprob.schema.errors import InputError


@dataclass(frozen=True)
class Fork:
    run: str
    events: int
    """The number of inputs."""
    head: str | None
    parent_head: str
    """The head of the original run, which the fork's log records."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def fork_run(run: Location, new: Location, at: int | None = None, *, head: str | None = None) -> Fork:
    """Copy into the directory `new` the events of `run` that precede input `at`, or those up to `head`, or all."""
    log, destination = LogReader(run, head), open_storage(new)
    input_count = log.end_position.input_count
    stop_t = input_count if at is None else at
    if not 0 <= stop_t <= input_count:
        raise InputError(f"{log.storage.name} cannot be forked at input {at}", f"Give 0 to {input_count:,}.")
    with destination.lock_for_writing():
        copy_log(log, stop_t, destination)
    with closing(RunLog(destination)) as forked_log:
        forked_log.save_index()
        return Fork(destination.name, stop_t, forked_log.head, log.head)
