"""When an open run takes a snapshot, and a snapshot that is in progress."""

from logging import INFO

from postprob.engines.graph import translate_plugin_errors
from postprob.engines.pipeline import ActorPipeline
from postprob.log.position import LogPosition
from postprob.log.snapshots import SnapshotManifest, StateFiles
from postprob.log.storage import Storage
from postprob.schema.changes import ModelChange
from postprob.schema.diagnostics import log_diagnostic

# Costs are in the units of `ActorPipeline.event_cost`, about a nanosecond. `explain` replays from the nearest
# snapshot, so the interval bounds its latency.
_SMALL_STATE_INTERVAL_COST = 120_000_000
_INTERVAL_COST = 400_000_000
_MAX_SMALL_STATE_BYTES = 4 << 20
_SEGMENT_READ_COST = 4_000_000
_INTERVAL_COST_PER_STATE_BYTE = 12
"""A large state is saved less often, so that saving takes a bounded fraction of the time."""


class SnapshotSchedule:
    """A snapshot is due every `event_interval` events or, by default, when replaying from the last would be slow."""

    def __init__(self, event_interval: int | None) -> None:
        self.event_interval = event_interval
        self.state_bytes = 0
        self.reset_counters()

    def reset_counters(self) -> None:
        self._replay_cost = 0
        self._event_count = 0

    def add_work(self, event_count: int, event_cost: int, segment_count: int = 0) -> None:
        self._replay_cost += event_count * event_cost + segment_count * _SEGMENT_READ_COST
        self._event_count += event_count

    def is_due(self) -> bool:
        if self.event_interval:
            return self._event_count >= self.event_interval
        interval_cost = _SMALL_STATE_INTERVAL_COST if self.state_bytes <= _MAX_SMALL_STATE_BYTES else _INTERVAL_COST
        return self._replay_cost >= max(interval_cost, _INTERVAL_COST_PER_STATE_BYTE * self.state_bytes)


class PendingSnapshot:
    """Each actor writes its state after the events already sent to it. Readers ignore it until it has a manifest."""

    def __init__(self, pipeline: ActorPipeline, storage: Storage) -> None:
        self._engine, self._storage = pipeline.graph.engine, storage
        self._patterns = list(pipeline.patterns)
        self._changes = [change for change in pipeline.configuration.changes if isinstance(change, ModelChange)]
        self._replies = pipeline.graph.save_state(storage)
        self._saved_states: list[StateFiles] = []

    def wait_for_actors(self) -> int:
        """Return the state's uncompressed size in bytes."""
        with translate_plugin_errors():
            self._saved_states = [self._engine.wait(reply) for reply in self._replies]
        return sum(state.uncompressed_bytes for state in self._saved_states)

    def publish_manifest(self, position: LogPosition) -> None:
        """`position` must follow exactly the events that the actors had when the snapshot started."""
        SnapshotManifest(
            segment=position.number,
            head=position.hash,
            inputs=position.input_count,
            patterns=self._patterns,
            changes=self._changes,
            files={name: arrays for state in self._saved_states for name, arrays in state.array_names_by_file.items()},
            stored_bytes=sum(state.stored_bytes for state in self._saved_states),
        ).write_file(self._storage)
        log_diagnostic(INFO, "saved a snapshot", self._storage.name, "snapshot", segment=position.number)
