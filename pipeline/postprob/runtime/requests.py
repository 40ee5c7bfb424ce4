"""The requests that `OpenRun.execute` accepts.

The type parameter of each is the type of its result. `OpenRun._dispatch_request` passes it to the method of the same
name: `DecideRow` to `OpenRun._decide_row`, for example.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pyarrow as pa

from postprob.engines.pipeline import PipelineState
from postprob.model.schema import DecisionSettings
from postprob.runtime.decision import Decision
from postprob.runtime.ingest.ingestor import IngestorState
from postprob.runtime.ingest.row_converter import Row
from postprob.runtime.summary import Summary, Watcher
from postprob.schema.events import DecisionBatch
from postprob.sources import ReadRequest, Source
from postprob_primitives.jit import Array

Result = TypeVar("Result")


class Request(Generic[Result]):
    __slots__ = ()


class JournaledRequest(Request[Result]):
    """A single call, whose event `OpenRun.execute` commits through the journal, with those of concurrent calls."""

    __slots__ = ()


@dataclass(slots=True)
class DecideRow(JournaledRequest[Decision]):
    """Decide on one input, whose label may follow later."""

    row: Row
    id: object


@dataclass(slots=True)
class LearnRow(JournaledRequest[None]):
    """Decide on one input and learn its label, as one event."""

    row: Row
    label: object


@dataclass(slots=True)
class LabelInput(JournaledRequest[None]):
    """Label an earlier input."""

    target: object
    """The input's id, or its `Decision`."""
    label: object
    allow_correction: bool


@dataclass(slots=True)
class PredictRow(Request[Decision]):
    """Compute the decision on one input without logging or learning anything."""

    row: Row


@dataclass(slots=True)
class PredictTable(Request[pa.Table]):
    """Compute the decision on each row of the sources, as a table for users."""

    sources: Sequence[Source]
    file_options: Mapping[str, Any]


@dataclass(slots=True)
class PredictBatch(Request[DecisionBatch]):
    """Compute the decision on each row of a table or, if `OpenRun.matrix_columns` is set, of a matrix."""

    inputs: pa.Table | Array


@dataclass(slots=True)
class LearnMatrix(Request[None]):
    """Learn rows of a matrix. It requires `OpenRun.matrix_columns`, known patterns, and a run without a log."""

    matrix: Array
    row_order: Array
    labels: Array
    """For each row of `matrix`, the index of its label in `patterns`."""
    patterns: Sequence[str]


@dataclass(slots=True)
class IngestSources(Request[Summary]):
    """Decide on each row of the sources in order, and learn its label."""

    sources: Sequence[Source]
    file_options: Mapping[str, Any]
    resume: bool
    """Whether to skip the rows that the log already has, and to score the whole run instead of the new rows."""
    keep_decisions: bool
    watcher: Watcher | None = None


@dataclass(slots=True)
class IngestLabels(Request[Summary]):
    """Label earlier inputs from sources that have an id column and a label column."""

    sources: Sequence[Source]
    read_request: ReadRequest
    allow_correction: bool


@dataclass(slots=True)
class ChangeRule(Request[None]):
    """Log another decision rule, unless it equals the one in force."""

    decision: DecisionSettings
    reason: str


class SaveSnapshot(Request[None]):
    """Save the actors' state now."""


class ExportState(Request[tuple[PipelineState, IngestorState]]):
    """Return what a copy of a run without a log needs."""
