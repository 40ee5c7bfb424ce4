"""The routing of messages between the actors, which is the same on every engine.

extractors -> tracker -> shards -> decider
"""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from postprob.engines.base import Engine, Reply
from postprob.engines.messages import (
    BuildBlocks,
    DecideBlocks,
    ExportState,
    ExtractionMessage,
    GetUsage,
    InspectBlock,
    InspectEvidence,
    Message,
    ProcessBlocks,
    SaveState,
)
from postprob.log.snapshots import StateFiles
from postprob.log.storage import Storage
from postprob.model.arithmetic import ActorAddress
from postprob.schema.errors import ModelError
from postprob_actors.messages import Block, DeciderDiagnostics, Decisions, ShardDiagnostics, State, Steps, ValueBatch
from postprob_actors.plugin_errors import PluginError

_PROCESS_BLOCKS = ProcessBlocks()
"""This message has no fields, so one instance serves every batch."""

BlockInspection = tuple[Block, list[ShardDiagnostics], DeciderDiagnostics]


@dataclass
class PendingDecisions:
    """The decisions on events that were submitted together, as one or more batches."""

    patterns: tuple[str, ...]
    actions: tuple[str, ...]
    replies: deque[Reply[Decisions]] = field(default_factory=deque)
    """The decider's replies for the batches that are still in flight, oldest first."""
    completed: list[Decisions] = field(default_factory=list)


class ActorGraph:
    """The actors of one pipeline, and two ways for a batch to traverse them.

    `submit_batch` is asynchronous, so that the stages of consecutive batches overlap. `extract_values` followed by
    `decide_batch` is synchronous, for a batch that is too small to repay the switches between threads.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        addresses = [
            *(ActorAddress("extractor", index) for index in range(engine.extractor_count)),
            ActorAddress("tracker", 0),
            *(ActorAddress("shard", index) for index in range(engine.shard_count)),
            ActorAddress("decider", 0),
        ]
        actors = engine.spawn_actors(addresses)
        self._extractors = actors[: engine.extractor_count]
        self._stateful_actors = actors[engine.extractor_count :]
        self._tracker, *self._shards, self._decider = self._stateful_actors
        self._in_flight: deque[PendingDecisions] = deque()  # There is one entry for each batch, oldest first.
        self._save_replies: list[Reply[StateFiles]] = []
        self._submitted_batch_count = 0

    def submit_batch(self, pending: PendingDecisions, steps: Steps, extraction: ExtractionMessage) -> None:
        """Send one batch through all stages, and add its reply to `pending`. Block while too many are in flight."""
        engine = self.engine
        while len(self._in_flight) >= engine.max_in_flight_batches:
            self.wait_for_batch()
        extractor = self._extractors[self._submitted_batch_count % len(self._extractors)]
        values = engine.send(extractor, extraction)
        blocks = engine.send(self._tracker, BuildBlocks(steps), [values])
        evidence = [engine.send(shard, _PROCESS_BLOCKS, [blocks]) for shard in self._shards]
        pending.replies.append(engine.send(self._decider, DecideBlocks(steps.patterns), evidence))
        self._in_flight.append(pending)
        self._submitted_batch_count += 1

    def wait_for_batch(self) -> None:
        """Wait for the oldest batch in flight, and store its decisions in its `PendingDecisions`."""
        pending = self._in_flight.popleft()
        with translate_plugin_errors():
            pending.completed.append(self.engine.wait(pending.replies.popleft()))

    def extract_values(self, extraction: ExtractionMessage) -> ValueBatch:
        """Run the first stage synchronously. It modifies no actor, so a failure here leaves the state consistent."""
        while self._in_flight:  # An interrupted prediction can leave batches in flight.
            with suppress(ModelError):
                self.wait_for_batch()
        return self.engine.call(self._extractors[0], extraction)

    def decide_batch(self, steps: Steps, values: ValueBatch) -> Decisions:
        """Run the remaining stages synchronously on the result of `extract_values`."""
        engine = self.engine
        blocks = engine.call(self._tracker, BuildBlocks(steps), (values,))
        evidence = engine.call_all(self._shards, _PROCESS_BLOCKS, (blocks,))
        return engine.call(self._decider, DecideBlocks(steps.patterns), evidence)

    def inspect_batch(self, query_steps: Steps, values: ValueBatch) -> Iterator[BlockInspection]:
        """Yield each block of a batch of queries, with the diagnostics of every shard and of the decider."""
        for block in self.engine.call(self._tracker, BuildBlocks(query_steps), (values,)):
            shard_diagnostics = self.engine.call_all(self._shards, InspectBlock(block))
            yield block, shard_diagnostics, self.engine.call(self._decider, InspectEvidence(shard_diagnostics))

    def broadcast_message(self, message: Message[None, None]) -> None:
        """Deliver `message` to every actor as a barrier: all earlier batches and saves complete first."""
        while self._in_flight:
            self.wait_for_batch()
        with translate_plugin_errors():
            while self._save_replies:
                self.engine.wait(self._save_replies.pop())
            self.engine.call_all(self._extractors + self._stateful_actors, message)

    def save_state(self, storage: Storage) -> list[Reply[StateFiles]]:
        """Have each stateful actor write its state asynchronously, after the batches that were already submitted."""
        self._save_replies = [self.engine.send(actor, SaveState(storage)) for actor in self._stateful_actors]
        return list(self._save_replies)

    def export_state(self) -> State:
        """Return the merged state of all actors."""
        actor_states = self.engine.call_all(self._stateful_actors, ExportState())
        return {name: array for state in actor_states for name, array in state.items()}

    def get_usage(self) -> list[Counter[str]]:
        """Return the memory and eviction counters of the tracker, each shard and the decider, in that order."""
        return [Counter(usage) for usage in self.engine.call_all(self._stateful_actors, GetUsage())]


@contextmanager
def translate_plugin_errors() -> Iterator[None]:
    """Re-raise an actor's `PluginError` as a `ModelError` with a remedy."""
    try:
        yield
    except PluginError as error:
        raise convert_plugin_error(error) from error


def convert_plugin_error(error: PluginError) -> ModelError:
    return ModelError(str(error), "Correct the plug-in. The log is intact, and --resume continues from it.")
