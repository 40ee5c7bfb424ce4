"""The messages that the actor graph sends. Each one's `deliver` method is the call that it makes at its destination.

A message's fields come from the driver. The results of earlier stages arrive separately, as `upstream`, so that an
engine can pass them from actor to actor without routing them through the driver.

Messages must not be mutated. They are not frozen only because a frozen dataclass is slower to construct.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pyarrow as pa

from postprob.engines.host import Host, StatefulActor
from postprob.log.snapshots import StateFiles
from postprob.log.storage import Storage
from postprob.model.arithmetic import Actor, Arithmetic
from postprob_actors.decider.decider import Decider
from postprob_actors.extractor.extractor import Extractor
from postprob_actors.extractor.tracker import Tracker
from postprob_actors.messages import (
    Block,
    DeciderDiagnostics,
    Decisions,
    Evidence,
    EvidenceSums,
    RowLayout,
    ShardDiagnostics,
    State,
    Steps,
    ValueBatch,
)
from postprob_actors.plan import Plan
from postprob_actors.shard import Shard
from postprob_primitives.jit import Array

UpstreamT = TypeVar("UpstreamT")
ResultT = TypeVar("ResultT")

ShardEvidence = list[Evidence | EvidenceSums]
"""One shard's evidence for each block of a batch."""


@dataclass(slots=True)
class Message(ABC, Generic[UpstreamT, ResultT]):
    """A call that consumes earlier results of type `UpstreamT` (None if it takes none), and returns a `ResultT`."""

    @abstractmethod
    def deliver(self, host: Host[Any], upstream: Sequence[UpstreamT]) -> ResultT:
        """Make the call. The engine runs this in the thread or the process that owns `host`."""


# The stages of a batch: extractor -> tracker -> shards -> decider.

ExtractionMessage = Message[None, ValueBatch]


@dataclass(slots=True)
class ExtractColumns(ExtractionMessage):
    inputs: pa.RecordBatch
    input_count: int
    """Needed because a record batch without columns has no row count."""

    def deliver(self, host: Host[Extractor], upstream: Sequence[None]) -> ValueBatch:
        return host.actor.extract_columns(self.inputs, self.input_count)


@dataclass(slots=True)
class ExtractRows(ExtractionMessage):
    rows: Sequence[Sequence[object]]
    layout: RowLayout

    def deliver(self, host: Host[Extractor], upstream: Sequence[None]) -> ValueBatch:
        return host.actor.extract_rows(self.rows, self.layout)


@dataclass(slots=True)
class ExtractMatrix(ExtractionMessage):
    matrix: Array
    layout: RowLayout

    def deliver(self, host: Host[Extractor], upstream: Sequence[None]) -> ValueBatch:
        return host.actor.extract_matrix(self.matrix, self.layout)


@dataclass(slots=True)
class BuildBlocks(Message[ValueBatch, list[Block]]):
    """`upstream` holds the result of one extractor."""

    steps: Steps

    def deliver(self, host: Host[Tracker], upstream: Sequence[ValueBatch]) -> list[Block]:
        return host.actor.build_blocks(self.steps, upstream[0])


@dataclass(slots=True)
class ProcessBlocks(Message[list[Block], ShardEvidence]):
    """`upstream` holds the result of the tracker."""

    def deliver(self, host: Host[Shard], upstream: Sequence[list[Block]]) -> ShardEvidence:
        return host.actor.process_blocks(upstream[0])


@dataclass(slots=True)
class DecideBlocks(Message[ShardEvidence, Decisions]):
    """`upstream` holds the result of every shard, in shard order."""

    patterns: tuple[str, ...]

    def deliver(self, host: Host[Decider], upstream: Sequence[ShardEvidence]) -> Decisions:
        return host.actor.decide_blocks(self.patterns, *upstream)


# Read-only queries.


@dataclass(slots=True)
class InspectBlock(Message[None, ShardDiagnostics]):
    block: Block

    def deliver(self, host: Host[Shard], upstream: Sequence[None]) -> ShardDiagnostics:
        return host.actor.inspect_block(self.block)


@dataclass(slots=True)
class InspectEvidence(Message[None, DeciderDiagnostics]):
    shard_diagnostics: list[ShardDiagnostics]

    def deliver(self, host: Host[Decider], upstream: Sequence[None]) -> DeciderDiagnostics:
        return host.actor.inspect_evidence(self.shard_diagnostics)


@dataclass(slots=True)
class GetUsage(Message[None, dict[str, int]]):
    def deliver(self, host: Host[StatefulActor], upstream: Sequence[None]) -> dict[str, int]:
        return host.actor.get_usage()


# The life cycle of an actor, which its host manages.


@dataclass(slots=True)
class StartActor(Message[None, None]):
    arithmetic: Arithmetic
    plan: Plan
    state: State | None = None

    def deliver(self, host: Host[Actor], upstream: Sequence[None]) -> None:
        host.start_actor(self.arithmetic, self.plan, self.state)


@dataclass(slots=True)
class LoadSnapshot(Message[None, None]):
    arithmetic: Arithmetic
    plan: Plan
    storage: Storage
    array_names_by_file: Mapping[str, Sequence[str]]

    def deliver(self, host: Host[Actor], upstream: Sequence[None]) -> None:
        host.load_snapshot(self.arithmetic, self.plan, self.storage, self.array_names_by_file)


@dataclass(slots=True)
class ApplyPlan(Message[None, None]):
    plan: Plan
    has_new_rule: bool

    def deliver(self, host: Host[Actor], upstream: Sequence[None]) -> None:
        host.apply_plan(self.plan, self.has_new_rule)


@dataclass(slots=True)
class ExportState(Message[None, State]):
    def deliver(self, host: Host[Actor], upstream: Sequence[None]) -> State:
        return host.export_state()


@dataclass(slots=True)
class SaveState(Message[None, StateFiles]):
    storage: Storage

    def deliver(self, host: Host[StatefulActor], upstream: Sequence[None]) -> StateFiles:
        return host.save_state(self.storage)
