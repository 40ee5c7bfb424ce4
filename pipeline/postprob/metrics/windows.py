"""Scores in non-overlapping windows of consecutive inputs."""

from typing import NamedTuple

from postprob.metrics.accumulator import ScoreAccumulator
from postprob.metrics.results import Window
from postprob.metrics.scored_batch import ScoredBatch, Vocabulary

INITIAL_WINDOW_SIZE = 25
MAX_WINDOW_COUNT = 64


class _OpenWindow(NamedTuple):
    """A window that may still receive inputs or be merged with its neighbour."""

    first_input_index: int
    accumulator: ScoreAccumulator


class WindowAccumulator:
    """Accumulates scores in windows of `window_size` inputs.

    If `window_size` is None, it starts at `INITIAL_WINDOW_SIZE` and doubles whenever there would be more than
    `MAX_WINDOW_COUNT` windows.
    """

    def __init__(self, window_size: int | None) -> None:
        self.window_size = window_size or INITIAL_WINDOW_SIZE
        self._is_size_fixed = window_size is not None
        self._input_count = 0
        self._open_windows: list[_OpenWindow] = []
        self._closed_windows: list[Window] = []

    def add_batch(self, first_input_index: int, batch: ScoredBatch) -> None:
        """Add the next batch of the run, which starts at `first_input_index`."""
        while not self._is_size_fixed and self._input_count + len(batch) > MAX_WINDOW_COUNT * self.window_size:
            self._double_window_size()
        start = 0
        while start < len(batch):
            offset_in_window = self._input_count % self.window_size
            if offset_in_window == 0:
                if self._is_size_fixed:
                    # Fixed-size windows are never merged, so a full one can release its accumulator.
                    self._close_windows(batch.vocabulary)
                self._open_windows.append(_OpenWindow(first_input_index + start, ScoreAccumulator()))
            window_batch = batch[start : start + self.window_size - offset_in_window]
            self._open_windows[-1].accumulator.add_batch(window_batch)
            self._input_count += len(window_batch)
            start += len(window_batch)

    def finalize_windows(self, vocabulary: Vocabulary) -> list[Window]:
        """Close and return all windows. The last may have fewer than `window_size` inputs."""
        self._close_windows(vocabulary)
        return self._closed_windows

    def _double_window_size(self) -> None:
        for earlier, later in zip(self._open_windows[::2], self._open_windows[1::2], strict=False):
            earlier.accumulator.merge_from(later.accumulator)
        self._open_windows = self._open_windows[::2]
        self.window_size *= 2

    def _close_windows(self, vocabulary: Vocabulary) -> None:
        for first_input_index, accumulator in self._open_windows:
            self._closed_windows.append(Window(first_input_index, accumulator.compute_scores(vocabulary)))
        self._open_windows = []
