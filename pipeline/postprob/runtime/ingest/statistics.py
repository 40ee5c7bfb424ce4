"""The counters and notices of one ingesting call, for its summary."""

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa

from postprob_primitives.jit import Array

_MAX_EXAMPLE_IDS = 5


@dataclass
class IngestStatistics:
    input_count: int = 0
    label_count: int = 0
    """The number of labels that were matched to earlier inputs by id."""
    correction_count: int = 0
    skipped_counts: Counter[str] = field(default_factory=Counter)
    """The number of skipped rows, by reason."""
    skipped_ids: dict[str, list[str]] = field(default_factory=dict)
    """The first few skipped ids, by reason."""
    notices: list[str] = field(default_factory=list)
    progress: float = 0.0
    """The fraction of the sources that has been read."""

    def record_skipped_ids(self, reason: str, ids: pa.Array, rows: Array) -> None:
        if len(rows):
            self.skipped_counts[reason] += len(rows)
            examples = self.skipped_ids.setdefault(reason, [])
            examples += [ids[row].as_py() for row in rows[: _MAX_EXAMPLE_IDS - len(examples)].tolist()]
