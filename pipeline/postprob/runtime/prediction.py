"""Compute the decision on each row of a source as though it were the next input, and learn nothing."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.engines.pipeline import ActorPipeline
from postprob.runtime.decision_table import build_decision_table, build_empty_decision_table
from postprob.runtime.outcomes import OutcomeBuilder
from postprob.schema.events import DecisionBatch, EventBatch, concatenate_decision_batches
from postprob.schema.prefetch import PrefetchIterator
from postprob.sources import ReadRequest, Source, open_sources
from postprob.sources.chunk import convert_chunk_to_events
from postprob_primitives.jit import Array

_MAX_BATCH_PROBABILITIES = 1 << 22


class PredictionStream:
    """Reads `sources` once, and decides each batch of rows as soon as it has been read."""

    def __init__(self, sources: Sequence[Source], file_options: Mapping[str, Any], id_column: str | None) -> None:
        self._sources, self._file_options, self._id_column = sources, file_options, id_column
        self._queries: Iterator[EventBatch] | None = None
        self._undecided: EventBatch | None = None
        self._has_yielded = False

    def generate_tables(self, pipeline: ActorPipeline) -> Iterator[pa.Table]:
        """Yield decision tables that include the inputs. All have the same schema, and there is at least one.

        After an actor is lost, a call with a new pipeline continues at the first row that has not been yielded.
        """
        if self._queries is None:
            queries = _read_queries(pipeline, self._sources, self._file_options, self._id_column)
            # Only local files are read ahead in a thread. A caller's iterator may be bound to the caller's thread.
            reads_files = all(source.size_bytes for source in self._sources)
            self._queries = PrefetchIterator(queries) if reads_files else queries
        builder = OutcomeBuilder()
        for events in chain([] if self._undecided is None else [self._undecided], self._queries):
            self._undecided = events
            table = _predict_table(pipeline, builder, events, pipeline.schema)
            self._undecided, self._has_yielded = None, True
            yield table
        if not self._has_yielded:
            yield build_empty_decision_table(pipeline.patterns, pipeline.schema)

    def close(self) -> None:
        if isinstance(self._queries, PrefetchIterator):
            self._queries.close()


def predict_tables(
    pipeline: ActorPipeline, sources: Sequence[Source], file_options: Mapping[str, Any]
) -> Iterator[pa.Table]:
    """Yield at least one decision table, without the inputs. All have the same schema."""
    builder = OutcomeBuilder()
    yield build_empty_decision_table(pipeline.patterns, None)
    for events in _read_queries(pipeline, sources, file_options, None):
        yield _predict_table(pipeline, builder, events, None)


def predict_batch(pipeline: ActorPipeline, inputs: pa.Table | Array) -> DecisionBatch:
    """A matrix must have the declared columns in order, all of them numbers."""
    if isinstance(inputs, np.ndarray):
        return pipeline.process_matrix(inputs)
    queries = _read_queries(pipeline, open_sources(inputs), {}, None)
    return concatenate_decision_batches([_decide_queries(pipeline, events) for events in queries])


def list_used_columns(pipeline: ActorPipeline) -> tuple[str, ...]:
    """List the columns that some characteristic reads."""
    return tuple(dict.fromkeys(column for extraction in pipeline.plan.extractions for column in extraction.columns))


def _decide_queries(pipeline: ActorPipeline, events: EventBatch) -> DecisionBatch:
    return pipeline.wait_for_decisions(pipeline.submit_events(events, as_queries=True))


def _predict_table(
    pipeline: ActorPipeline, builder: OutcomeBuilder, events: EventBatch, input_schema: pa.Schema | None
) -> pa.Table:
    outcomes = builder.build_outcomes(events, _decide_queries(pipeline, events), pipeline.plan.rule)
    return build_decision_table(outcomes, events, pipeline.patterns, input_schema)


def _read_queries(
    pipeline: ActorPipeline, sources: Sequence[Source], file_options: Mapping[str, Any], id_column: str | None
) -> Iterator[EventBatch]:
    model = pipeline.configuration.model
    request = ReadRequest(
        label=model.label,
        require_label=False,
        id=id_column or model.id,
        require_id=id_column is not None,
        ignore=(*model.ignore, *filter(None, [model.known_at])),
        check_ignored=False,
        columns=dict(pipeline.configuration.columns),
        required=list_used_columns(pipeline),
        skip_undeclared=True,
        **file_options,
    )
    batch_size = max(_MAX_BATCH_PROBABILITIES // max(len(pipeline.patterns), 1), 1)
    return _read_batches(sources, request, batch_size)


def _read_batches(sources: Sequence[Source], request: ReadRequest, batch_size: int) -> Iterator[EventBatch]:
    row_count = 0
    for source in sources:
        for chunk in source.read_chunks(request):
            for start in range(0, chunk.row_count, batch_size):
                yield convert_chunk_to_events(chunk.slice(start, start + batch_size), row_count + start)
            row_count += chunk.row_count
