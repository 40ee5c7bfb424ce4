"""Read one input of a log, with its decision."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from postprob.log.reader import LogReader
from postprob.runtime.decision import Decision, build_posterior
from postprob.runtime.outcomes import build_logged_rule
from postprob.schema.events import EventBatch, encode_names
from postprob_primitives import buffers


@dataclass(frozen=True)
class LoggedInput:
    segment_number: int
    event: EventBatch
    cells: dict[str, Any]
    decision: Decision
    logged_at: datetime


def read_logged_input(log: LogReader, t: int) -> LoggedInput:
    segment_number = log.find_segment_number(t)
    segment, segment_start = log.read_segment(segment_number), log.read_position(segment_number - 1)
    events, decisions = segment.read_events(), segment.read_decisions()
    event_row, input_row = events.find_input_row(t), t - segment_start.input_count
    event, earlier_events = events.slice(event_row, event_row + 1), events.slice(0, event_row)
    # The posterior covers only the patterns that had been learned before this input.
    pattern_indices = {pattern: index for index, pattern in enumerate(segment_start.patterns)}
    encode_names(earlier_events.labels, pattern_indices, earlier_events.learning_mask)
    patterns = tuple(pattern_indices)
    receipts = segment.compute_receipts(segment.read_journal_entries()[: event_row + 1])
    decision = Decision(
        action=decisions.get_action(input_row),
        posterior=build_posterior(patterns, decisions.posterior[input_row].tolist()),
        t=t,
        id=None if event.ids is None else event.ids[0].as_py(),
        receipt=receipts[-1] if receipts else segment.hash,
        _rule=build_logged_rule(log, log.read_position(segment_number)).align_to_patterns(patterns),
    )
    microseconds = int(buffers.to_numpy(segment.read_columns("logged_at")["logged_at"], np.int64)[event_row])
    logged_at = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)
    return LoggedInput(segment_number, event, event.get_input_cells(0), decision, logged_at)
