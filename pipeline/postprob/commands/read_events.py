"""`read_events`: stream a run's events as one Arrow table. It needs no arithmetic, so it reads any version."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from postprob.log.column_encoding import INPUT_PREFIX
from postprob.log.position import LogPosition
from postprob.log.reader import LogReader
from postprob.log.segments import Segment
from postprob.log.storage import Location
from postprob.runtime.logged_model import read_model_record
from postprob.schema.columns import DICTIONARY_TYPE, build_arrow_schema
from postprob.schema.events import build_dictionary_array, build_input_row_indices
from postprob.schema.prefetch import map_with_prefetch
from postprob_primitives import buffers

_STORED_FIELDS = {
    "event": pa.string(),
    "t": pa.int64(),
    "id": pa.string(),
    "label": pa.string(),
    "waits": pa.bool_(),
    "due": pa.int64(),
    "logged_at": pa.timestamp("us", "UTC"),
    "decision": pa.string(),
}
_RULE_FIELDS = {"rule": DICTIONARY_TYPE, "rule_reason": DICTIONARY_TYPE}


def read_events(run: Location, head: str | None = None) -> pa.RecordBatchReader:
    """Return every event up to `head`, by default all of them, in the order in which they were logged.

    The columns are those of docs/log.md, then `rule`, `rule_reason`, `p_<pattern>` for each pattern, and the inputs.
    """
    log = LogReader(run, head)
    configuration = log.end_position.configuration
    fields = _STORED_FIELDS | _RULE_FIELDS | {f"p_{pattern}": pa.float64() for pattern in configuration.all_patterns}
    reserved_names = {name.lower() for name in fields}  # DuckDB ignores the case of names.
    for field in build_arrow_schema(configuration.columns):
        name = INPUT_PREFIX + field.name if field.name.lower() in reserved_names else field.name
        fields[name] = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    schema = pa.schema(fields)
    batches = map_with_prefetch(lambda item: _convert_segment(log, schema, *item), _read_nonempty_segments(log))
    return pa.RecordBatchReader.from_batches(schema, batches)


def _read_nonempty_segments(log: LogReader) -> Iterator[tuple[Segment, LogPosition]]:
    position = log.start_position
    for segment in log.read_segments():
        position = segment.advance_position(position)
        if any(segment.event_counts):
            yield segment, position


def _convert_segment(log: LogReader, schema: pa.Schema, segment: Segment, position: LogPosition) -> pa.RecordBatch:
    kinds, end = segment.event_kinds, log.end_position.configuration
    stored = segment.read_columns(*_STORED_FIELDS, *(INPUT_PREFIX + name for name in end.columns))
    rule_change = position.configuration.rule_change
    rule = rule_change.decision if rule_change else read_model_record(log, position).model["decision"]
    posterior = segment.read_decisions().posterior
    probabilities = dict(zip(segment.patterns, posterior.T, strict=True))
    has_posterior, input_rows = np.asarray(posterior.any(axis=1)), build_input_row_indices(kinds)
    columns = [
        *map(stored.get, _STORED_FIELDS),
        _repeat_text(json.dumps(rule), len(kinds)),
        _repeat_text(rule_change.reason, len(kinds)) if rule_change else None,
        *(
            buffers.from_numpy(probabilities.get(pattern, np.zeros(len(posterior))), has_posterior).take(input_rows)
            for pattern in end.all_patterns
        ),
        *(stored.get(INPUT_PREFIX + name) for name in end.columns),
    ]
    arrays = [
        pa.nulls(len(kinds), field.type) if column is None else column.cast(field.type)
        for column, field in zip(columns, schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _repeat_text(text: str, row_count: int) -> pa.DictionaryArray:
    return build_dictionary_array(np.zeros(row_count, np.int32), [text])
