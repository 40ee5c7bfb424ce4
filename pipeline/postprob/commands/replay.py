"""`replay`: recompute a run's decisions from its logged inputs and labels, and compare every bit."""

from dataclasses import asdict, dataclass
from typing import Any, Unpack

from postprob.engines.pipeline import ActorPipeline
from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.model.configuration import check_plugin_versions
from postprob.runtime.arithmetic_detection import run_with_logged_model
from postprob.runtime.replay import find_first_difference, replay_segments, restore_nearest_state
from postprob.runtime.unicode_dependence import describe_unicode_dependence
from postprob.schema.errors import InputError
from postprob.schema.events import INPUT, DecisionBatch
from postprob.schema.options import EngineOptions, validate_options


@dataclass(frozen=True)
class Replay:
    run: str
    ok: bool
    first: int
    """The first input that was recomputed. The nearest snapshot may lie before the requested range."""
    events: int
    """The number of inputs that were recomputed and found equal."""
    head: str
    difference: dict[str, Any] | None
    """The first input that differs, with its logged and its replayed decision, and the `cause` if one is known."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def replay(run: Location, start: int = 0, stop: int | None = None, **options: Unpack[EngineOptions]) -> Replay:
    """Replay the inputs from `start` up to, but not including, `stop`. With `start=0`, no snapshot is trusted."""
    validate_options(options, EngineOptions)
    log = LogReader(run)
    if start < 0 or (stop is not None and stop <= start) or (start and start >= log.end_position.input_count):
        remedy = f"{log.storage.name} has {log.end_position.input_count:,} inputs, counted from 0."
        raise InputError("no input is in that range", remedy)
    position = log.read_position(log.find_segment_number(start)) if start else log.start_position
    return run_with_logged_model(log, options, lambda pipeline: _compare_with_log(pipeline, log, start, stop), position)


def _compare_with_log(pipeline: ActorPipeline, log: LogReader, start: int, stop: int | None) -> Replay:
    if not start:
        check_plugin_versions(log.header.plugins)
    after_segment, first_t = restore_nearest_state(pipeline, log, start) if start else (0, 0)
    equal_count = 0
    for segment, events, replayed in replay_segments(pipeline, log, after_segment, stop):
        if mismatch := find_first_difference(segment, replayed):
            row, logged = mismatch
            t = int(events.t[events.kind == INPUT][row])
            difference = {
                "t": t,
                "segment": segment.name,
                "input": events.get_input_cells(row),
                "logged": _describe_decision(logged, row),
                "replayed": _describe_decision(replayed, row),
                "cause": describe_unicode_dependence(pipeline, log, t),
            }
            return Replay(log.storage.name, False, first_t, equal_count + row, log.head, difference)
        equal_count += events.input_count
    return Replay(log.storage.name, True, first_t, equal_count, log.head, None)


def _describe_decision(decisions: DecisionBatch, row: int) -> dict[str, Any]:
    posterior = dict(zip(decisions.patterns, decisions.posterior[row].tolist(), strict=True))
    return {"decision": decisions.get_action(row), "posterior": posterior}
