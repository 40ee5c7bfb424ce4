"""The log of an open run: the exclusive lock on its storage, its writer, and its index."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from logging import WARNING

from postprob.engines.pipeline import ActorPipeline
from postprob.log.layout import HEAD_FILE, HEADER_FILE
from postprob.log.reader import LogReader
from postprob.log.storage import Location, Storage, open_storage
from postprob.log.writer import LogWriter, create_log
from postprob.metrics import Tally
from postprob.runtime.index.run_index import RunIndex
from postprob.runtime.logged_model import create_header
from postprob.runtime.outcomes import score_segments
from postprob.schema.diagnostics import log_diagnostic
from postprob.schema.errors import InputError, PostprobError, StorageError
from postprob.schema.events import DecisionBatch, EventBatch
from postprob.schema.threads import ThreadExecutor

_MAX_UNINDEXED_SEGMENTS = 32
"""Segments that were sealed from the journal are indexed in the background, this many at a time."""


class RunLog:
    """With `location=None` nothing is stored. A new run's header is written only once there is something to log.

    At most one background task maintains the caches. Every other change of the index first waits for that task.
    """

    def __init__(self, location: Location | None, resume: bool = True, take_over: bool = False) -> None:
        """With `take_over`, a writer that still holds the lock is fenced off instead of causing an error."""
        self.storage = None if location is None else open_storage(location)
        self.writer: LogWriter | None = None
        self.index: RunIndex | None = None
        self._background_task: Future[None] | None = None
        with ExitStack() as self._resources:
            if self.storage:
                with suppress(*([StorageError] if take_over else [])):
                    self._resources.enter_context(self.storage.lock_for_writing())
                if _has_run(self.storage, resume):
                    self._open_existing_log(self.storage)
            self._executor = self._resources.enter_context(ThreadExecutor(1, "postprob-maintenance"))
            self._resources = self._resources.pop_all()

    @property
    def name(self) -> str | None:
        return self.storage.name if self.storage else None

    @property
    def head(self) -> str | None:
        return self.writer.head if self.writer else None

    @property
    def is_maintaining(self) -> bool:
        return self._background_task is not None and not self._background_task.done()

    def open_reader(self) -> LogReader | None:
        """Return a reader of all that has been appended, or None if the run has no header yet."""
        return self.writer.open_reader() if self.writer else None

    def open_writer(self, pipeline: ActorPipeline) -> None:
        """Create the run with the header of the pipeline's model, unless it exists or has no storage."""
        if self.storage and not self.writer:
            create_log(self.storage, create_header(pipeline.arithmetic, pipeline.configuration.model))
            self._open_existing_log(self.storage)

    def append_events(
        self, events: EventBatch, decisions: DecisionBatch, prefer_journal: bool = False, tally: Tally | None = None
    ) -> None:
        """Commit a batch durably. `tally`, if given, scores its inputs by their own labels."""
        assert self.writer
        if not self.writer.append_events(events, decisions, prefer_journal):
            self.maintain_in_background()
            return
        number = self.writer.position.number
        self._update_index_to(number - 1).add_segment(self.writer.chain.read_segment(number), events, tally)

    def seal_and_index(self) -> RunIndex | None:
        """Seal the journal, and return the index once it covers every event. Return None if there is no log yet."""
        if not self.writer:
            return None
        self.writer.seal_journal()
        return self._update_index_to(self.writer.position.number)

    def compute_tally(self) -> Tally | None:
        """Score the whole log, with late labels and corrections. Return None if there is no log."""
        index, reader = self.seal_and_index(), self.open_reader()
        if index is None or reader is None:
            return None
        return index.scores.compute_tally(lambda numbers: score_segments(reader, numbers, index.labels))

    def save_index(self) -> None:
        index = self.seal_and_index()
        if index and index.has_unsaved_changes:
            index.save_files()

    def maintain_in_background(self, save_snapshot: Callable[[LogReader], None] | None = None) -> None:
        """Unless a task is running, start one that updates the index if it lags, and calls `save_snapshot`."""
        writer, index = self.writer, self.index
        assert writer
        assert index
        lag = writer.position.number - index.segment_number
        if (save_snapshot or lag >= _MAX_UNINDEXED_SEGMENTS) and not self.is_maintaining:
            task = self._executor.submit(_maintain_caches, writer, index, writer.open_sealed_reader(), save_snapshot)
            self._background_task = task

    def wait_for_maintenance(self) -> None:
        if task := self._background_task:
            self._background_task = None
            task.result()

    def close(self) -> None:
        self._resources.close()

    def _open_existing_log(self, storage: Storage) -> None:
        writer = self._resources.enter_context(closing(LogWriter(LogReader(storage))))
        self.index = RunIndex.load_latest(writer.open_sealed_reader())
        self.writer = writer

    def _update_index_to(self, segment_number: int) -> RunIndex:
        assert self.index
        self.wait_for_maintenance()
        self.index.add_missing_segments(segment_number)
        return self.index


def _maintain_caches(
    writer: LogWriter, index: RunIndex, log: LogReader, save_snapshot: Callable[[LogReader], None] | None
) -> None:
    """A failure only delays the caches, so it is reported and does not reach the calls that are deciding."""
    try:
        if writer.is_fenced:  # The caches now belong to the successor.
            return
        index.add_missing_segments(log.last_number)
        if index.has_unsaved_changes:
            index.save_files()
        if save_snapshot:
            save_snapshot(log)
    except PostprobError as error:
        log_diagnostic(WARNING, "the caches were not updated", writer.storage.name, "log", reason=error.problem)


def _has_run(storage: Storage, resume: bool) -> bool:
    names = storage.list_names()
    if HEADER_FILE in names and not resume:
        remedy = "Add --resume to continue it, or give another directory as --out."
        raise InputError(f"{storage.name} already holds a run", remedy)
    if names and HEADER_FILE not in names and HEAD_FILE not in names:
        raise InputError(f"{storage.name} holds other files", "Give a new or empty directory. (--resume needs a run.)")
    return bool(names)
