"""The output of a source: consecutive rows as typed columns."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from postprob.schema.columns import Column
from postprob.schema.events import INPUT, EventBatch, build_dictionary_array
from postprob_primitives import buffers

NEVER = np.iinfo(np.int64).max
"""The value of `Chunk.known_at` for an empty cell. It is greater than every time."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a source. The dictionary of a column may contain values that no row uses."""

    row_count: int
    columns: dict[str, Column]
    """All input columns declared so far, in order of declaration."""
    inputs: pa.RecordBatch
    """One array for each entry of `columns`, in the Arrow type of its kind."""
    labels: pa.DictionaryArray | None = None
    ids: pa.Array | None = None
    time: NDArray[np.int64] | None = None
    """Time keys, which only order the rows: microseconds since 1970 UTC, or millionths of a number."""
    known_at: NDArray[np.int64] | None = None
    """Time keys on the scale of `time`, with `NEVER` for an empty cell."""
    progress: float | None = None
    """The fraction of the source that has been read, or None if its size is unknown."""

    def slice(self, start: int, stop: int) -> "Chunk":
        """Return the rows in [`start`, `stop`) without copying them."""
        rows = slice(start, stop)
        row_indices = range(self.row_count)[rows]
        return replace(
            self,
            row_count=len(row_indices),
            inputs=self.inputs.slice(row_indices.start, len(row_indices)),
            labels=None if self.labels is None else self.labels[rows],
            ids=None if self.ids is None else self.ids[rows],
            time=None if self.time is None else self.time[rows],
            known_at=None if self.known_at is None else self.known_at[rows],
        )

    def filter(self, mask: buffers.Mask) -> "Chunk":
        """Return the rows where `mask` is true."""
        if mask.all():
            return self
        arrow_mask = buffers.from_numpy(mask)
        return replace(
            self,
            row_count=int(mask.sum()),
            inputs=self.inputs.filter(arrow_mask),
            labels=None if self.labels is None else self.labels.filter(arrow_mask),
            ids=None if self.ids is None else self.ids.filter(arrow_mask),
            time=None if self.time is None else self.time[mask],
            known_at=None if self.known_at is None else self.known_at[mask],
        )


def convert_chunk_to_events(chunk: Chunk, first_t: int) -> EventBatch:
    """Return an input event for each row, numbered from `first_t`. A row with an id and no label awaits its label."""
    row_count = chunk.row_count
    labels = build_dictionary_array(np.full(row_count, -1), []) if chunk.labels is None else chunk.labels
    awaits_label = np.zeros(row_count, bool) if chunk.ids is None else ~buffers.get_validity_mask(labels)
    event_kinds = np.full(row_count, INPUT, np.uint8)
    t = np.arange(first_t, first_t + row_count)
    return EventBatch(event_kinds, t, labels, awaits_label, chunk.inputs, chunk.ids)
