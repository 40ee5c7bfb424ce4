"""Keep an open run's actors alive: build them from the log, rebuild them when one is lost, and snapshot them."""

from collections.abc import Callable
from logging import WARNING
from typing import TypeVar

from postprob.engines import ActorLostError, Deployment
from postprob.engines.pipeline import ActorPipeline, PipelineState
from postprob.log.position import LogPosition
from postprob.log.reader import LogReader
from postprob.log.snapshot_thinning import SnapshotThinner
from postprob.log.snapshots import list_manifests
from postprob.model.arithmetic import Arithmetic
from postprob.model.schema import Model
from postprob.runtime.replay import rebuild_state, run_with_pipeline
from postprob.runtime.run_log import RunLog
from postprob.runtime.snapshots import PendingSnapshot, SnapshotSchedule
from postprob.schema.diagnostics import log_diagnostic
from postprob.schema.errors import EngineError

_MAX_CONSECUTIVE_RECOVERIES = 5
"""Recoveries are consecutive if nothing was logged between them."""

_MAX_CACHE_FRACTION = 0.22
"""The size of the snapshots and the index relative to the log, not counting two snapshots."""
_MIN_SNAPSHOT_BUDGET_BYTES = 1 << 20

T = TypeVar("T")


class PipelineSupervisor:
    """Owns the engine and `pipeline`, which each recovery replaces with a new object."""

    def __init__(
        self, arithmetic: Arithmetic, model: Model, log: RunLog, deployment: Deployment, snapshot_every: int | None
    ) -> None:
        self._arithmetic, self._model, self._log = arithmetic, model, log
        self._batch_size = deployment.batch_size
        self._is_local = deployment.engine == "local"
        self._thinner = SnapshotThinner(log.storage) if log.storage else None
        self.snapshot_schedule = SnapshotSchedule(snapshot_every)
        self.recovery_count = 0
        self._consecutive_recovery_count = 0
        self._engine = deployment.start_engine()
        try:
            self.rebuild_pipeline()
        except BaseException:
            self.close()
            raise

    def rebuild_pipeline(self) -> None:
        """Replace the actors with new ones that are in the state at the end of the log."""
        reader = self._log.open_reader()
        while True:
            self._engine.stop_actors()
            try:
                self.pipeline = ActorPipeline(self._model, self._engine, self._batch_size, self._arithmetic)
                event_count, segment_count = rebuild_state(self.pipeline, reader) if reader else (0, 0)
                break
            except ActorLostError as error:
                self._count_recovery(error)
        self.snapshot_schedule.reset_counters()
        self.snapshot_schedule.add_work(event_count, self.pipeline.event_cost, segment_count)

    def restart_engine(self, deployment: Deployment, state: PipelineState) -> None:
        """Abandon the engine, whose threads a forked child lacks, and continue from `state` on a new one."""
        self._engine = deployment.start_engine()
        self.pipeline = ActorPipeline(self._model, self._engine, self._batch_size, self._arithmetic)
        self.pipeline.restore_state(state)

    def recover_actors(self, error: ActorLostError) -> None:
        if not self._log.storage:
            raise EngineError(f"an actor was lost: {error}", "Only a recognizer with a log can recover.")
        self._count_recovery(error)
        self.rebuild_pipeline()

    def call_with_recovery(self, function: Callable[[ActorPipeline], T]) -> T:
        """Call `function`, which must log no event, and call it again on the new pipeline if an actor is lost."""
        while True:
            try:
                return function(self.pipeline)
            except ActorLostError as error:
                self.recover_actors(error)

    def reset_consecutive_recovery_count(self) -> None:
        """Call this when events were appended to the log."""
        self._consecutive_recovery_count = 0

    def start_snapshot(self) -> PendingSnapshot:
        assert self._log.storage
        self._log.wait_for_maintenance()
        self.snapshot_schedule.reset_counters()
        return PendingSnapshot(self.pipeline, self._log.storage)

    def publish_snapshot(self, snapshot: PendingSnapshot, is_only_snapshot: bool = False) -> None:
        """Seal the journal, publish `snapshot` at the end of the log, and thin the earlier snapshots."""
        assert self._log.writer
        self._log.writer.seal_journal()
        snapshot.publish_manifest(self._log.writer.position)
        self._thin_snapshots(self._log.writer.position, remove_orphans=is_only_snapshot)

    def maintain_caches(self) -> None:
        """Update the index and save a snapshot when they are due, without delaying the single call that is running.

        Copying the actors' state would take as long as the state is large. So a background task replays the new
        segments on actors of its own, and saves those. Remote actors, and a fixed interval, save the state directly.
        """
        schedule, log = self.snapshot_schedule, self._log
        if not schedule.is_due():
            log.maintain_in_background()
        elif schedule.event_interval or not self._is_local:
            self.save_snapshot()
        elif not log.is_maintaining:
            schedule.reset_counters()
            log.maintain_in_background(self._save_snapshot_by_replay)

    def save_snapshot(self) -> None:
        self.call_with_recovery(lambda _: self._save_snapshot_once())

    def save_closing_snapshot(self) -> None:
        """Save a snapshot if reopening would otherwise be slow. A lost actor only costs that snapshot.

        A run with plug-ins always gets one, which records their codes for the check when it is reopened.
        """
        assert self._log.storage
        lacks_plugin_record = self.pipeline.has_plugins and not list_manifests(self._log.storage)
        try:
            if lacks_plugin_record or self.snapshot_schedule.is_due():
                self._save_snapshot_once()
        except ActorLostError as error:
            log_diagnostic(WARNING, "no snapshot was saved at the end", self._log.name, "run", reason=str(error))

    def close(self) -> None:
        self._engine.close()

    def _save_snapshot_once(self) -> None:
        if self._log.writer and self._log.writer.position.number:
            snapshot = self.start_snapshot()
            self.snapshot_schedule.state_bytes = snapshot.wait_for_actors()
            self.publish_snapshot(snapshot, is_only_snapshot=True)

    def _save_snapshot_by_replay(self, log: LogReader) -> None:
        def replay_and_save(pipeline: ActorPipeline) -> None:
            rebuild_state(pipeline, log)
            snapshot = PendingSnapshot(pipeline, log.storage)
            self.snapshot_schedule.state_bytes = snapshot.wait_for_actors()
            snapshot.publish_manifest(log.end_position)

        run_with_pipeline(self._model, {}, replay_and_save, self._arithmetic)
        self._thin_snapshots(log.end_position, remove_orphans=True)

    def _thin_snapshots(self, position: LogPosition, remove_orphans: bool) -> None:
        assert self._thinner
        index_bytes = self._log.index.estimate_stored_bytes() if self._log.index else 0
        budget_bytes = max(int(_MAX_CACHE_FRACTION * position.data_bytes) - index_bytes, _MIN_SNAPSHOT_BUDGET_BYTES)
        self._thinner.thin_snapshots(budget_bytes, remove_orphans)

    def _count_recovery(self, error: ActorLostError) -> None:
        self.recovery_count += 1
        self._consecutive_recovery_count += 1
        if self._consecutive_recovery_count > _MAX_CONSECUTIVE_RECOVERIES:
            problem = f"the actors were lost {self._consecutive_recovery_count} times in a row: {error}"
            raise EngineError(problem, "See Ray's logs, then --resume.")
        log_diagnostic(WARNING, "rebuilding the actors from snapshot and log", self._log.name, "run", reason=str(error))
