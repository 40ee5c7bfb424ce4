"""A log's earlier events as a retrained model sees them: with its own changes, and without the retracted labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from postprob.engines.pipeline import ActorPipeline
from postprob.log.reader import LogReader
from postprob.log.segments import Segment
from postprob.runtime.alternative_model import add_missing_columns
from postprob.schema.changes import Change
from postprob.schema.events import CORRECTION, INPUT, LABEL, EventBatch
from postprob.schema.prefetch import map_with_prefetch
from postprob_primitives import buffers
from postprob_primitives.jit import Array


def train_on_history(
    pipeline: ActorPipeline,
    log: LogReader,
    last_number: int,
    get_changes: Callable[[Segment], Sequence[Change]],
    retracted_t: Array,
) -> None:
    """Pass the segments up to `last_number` through an untrained `pipeline`, and discard its decisions.

    `get_changes` returns the changes to apply before a segment. The inputs `retracted_t` lose all their labels.
    """
    previous = None
    for segment, events in _read_history(log, last_number, retracted_t):
        pipeline.apply_changes(get_changes(segment))
        pending = pipeline.submit_events(add_missing_columns(replace(events, changes=[]), pipeline.configuration))
        if previous:
            pipeline.wait_for_decisions(previous)
        previous = pending
    if previous:
        pipeline.wait_for_decisions(previous)


def read_retracted_inputs(log: LogReader, retrain_number: int) -> Array:
    """Return the `t` of the retractions, which are the only events in the segment of a `RetrainChange`."""
    return log.read_segment(retrain_number).read_events((), include_ids=False).t


def _read_history(log: LogReader, last_number: int, retracted_t: Array) -> Iterator[tuple[Segment, EventBatch]]:
    # A retraction removes only the labels before it, so each earlier retraining applies to a prefix of the log.
    retractions = [(last_number + 1, retracted_t)]
    while number := log.read_position(retractions[-1][0] - 1).configuration.retrain_number:
        retractions.append((number, read_retracted_inputs(log, number)))

    def read_segment_events(number: int) -> tuple[Segment, EventBatch]:
        segment = log.read_segment(number)
        excluded_t = np.concatenate([t for retrain_number, t in retractions if retrain_number > number])
        return segment, _remove_labels(segment.read_events(include_ids=False), excluded_t)

    return map_with_prefetch(read_segment_events, range(1, last_number + 1), 1)


def _remove_labels(events: EventBatch, excluded_t: Array) -> EventBatch:
    """An input without its label is pending. A label event becomes a correction, which the actors ignore."""
    is_excluded = np.isin(events.t, excluded_t)
    if not is_excluded.any():
        return events
    return replace(
        events,
        kind=np.where(is_excluded & (events.kind == LABEL), np.uint8(CORRECTION), events.kind),
        labels=buffers.set_null_unless(events.labels, ~is_excluded),
        awaits_label=events.awaits_label | (is_excluded & (events.kind == INPUT)),
    )
