"""Look up an id or a label in a log that is not open for writing, through its index where that is usable."""

from contextlib import suppress

import numpy as np
import pyarrow.compute as pc

from postprob.log.reader import LogReader
from postprob.runtime.index.run_index import RunIndex
from postprob.runtime.outcomes import LateLabelIndex
from postprob.schema.errors import DamageError, InputError
from postprob_primitives import buffers
from postprob_primitives.hashing import hash_string


class IndexedLookup:
    """A live writer may remove the index's files at any time, so a failure to read them falls back to the log."""

    def __init__(self, log: LogReader) -> None:
        self._log, self._index = log, RunIndex.load_latest(log)

    def find_input_index(self, input_id: str) -> int:
        log, index = self._log, self._index
        first_unindexed, candidates = 1, []
        with suppress(DamageError):
            candidates = index.find_id_segments(np.array([hash_string(input_id, 0)]))[1].tolist()
            first_unindexed = index.segment_number + 1
        last_number = log.last_number + bool(log.unsealed_segment)
        for number in (*candidates, *range(first_unindexed, last_number + 1)):
            segment = log.read_segment(number)
            if ids := segment.read_columns("id").get("id"):
                matches = pc.is_in(ids, value_set=buffers.from_strings([input_id]))
                if (row := buffers.find_first_true(buffers.to_mask(matches))) is not None:
                    return int(segment.read_columns("t")["t"][row].as_py())
        raise InputError(f'no input of {log.storage.name} has the id "{input_id}"', "`postprob export` lists the ids.")

    def find_label(self, t: int, own_label: str | None) -> str | None:
        """Return the final label of input `t`, which was logged with `own_label`."""
        with suppress(DamageError):
            return LateLabelIndex(self._log, self._index.labels, self._index.segment_number).find_label(t, own_label)
        return LateLabelIndex(self._log).find_label(t, own_label)
