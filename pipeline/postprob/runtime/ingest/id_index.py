"""Find an input by its id, with its current label and its digest (a 64-bit hash of its column values).

Recent inputs are in memory, where ids are distinguished by a 62-bit hash. Older ones are found through the run's index,
and each match is confirmed against the logged id. Without a log, all inputs are recent, at about 45 bytes each.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from postprob.log.label_table import LabelTable
from postprob.log.reader import LogReader
from postprob.runtime.index.digests import compute_digests
from postprob.runtime.index.run_index import RunIndex
from postprob.runtime.run_log import RunLog
from postprob.schema.events import INPUT, EventBatch
from postprob_primitives import buffers
from postprob_primitives.allocation import resize_array
from postprob_primitives.hashing import hash_string, hash_strings
from postprob_primitives.jit import Array, Floats, Integers, Matrix, Out, inline, kernel
from postprob_primitives.numerics import float_to_bits, mix_bits, reduce_to_range

UNKNOWN_INPUT = -1
_HASH_COLUMN, _T_COLUMN = range(2)
_MAX_CACHED_IDS = 1 << 21


class IdIndex:
    def __init__(self, log: RunLog) -> None:
        """The log's index must cover every logged event. Each later event must be added here before it is logged."""
        self._log = log if log.storage else None  # Without storage, this object is pickled with its recognizer.
        run_index = log.index
        self.labels = run_index.labels.create_overlay() if run_index else LabelTable()
        self._first_recent_t = run_index.input_count if run_index else 0
        self._recent_id_count = 0
        self._slots = np.zeros((64, 2))  # An open-addressing table of (id hash, t). A hash of 0 marks a free slot.
        self._digests = np.empty(0, np.uint64)  # Indexed by t - `_first_recent_t`. 0 means not computed.
        self._cached_ids: OrderedDict[int, tuple[pa.Array, Array]] = OrderedDict()  # By segment: the ids and their t.

    @property
    def _run_index(self) -> RunIndex | None:
        """A new run has none until its first commit."""
        return self._log.index if self._log else None

    @property
    def has_ids(self) -> bool:
        return bool(self._recent_id_count or (self._run_index and self._run_index.id_count))

    def add_events(self, events: EventBatch, digests: Array | None = None) -> None:
        """Record the label events, and the inputs if they have ids. `digests` are those of the inputs."""
        self.labels.record_events(events, include_inputs=events.ids is not None)
        if events.ids is not None and digests is not None:
            self._insert_ids(hash_strings(events.ids, 0), events.t)
            self.set_digests(events.t, digests)

    def add_event(self, t: int, new_id: str | None, label: str | None) -> None:
        if label is not None:
            self.labels.set_label(t, self.labels.encode_label(label))
        if new_id is not None:
            self._insert_ids(np.array([hash_string(new_id, 0)]), np.array([t]))

    def find_input_indices(self, ids: pa.Array) -> Array:
        """Return the `t` of each id, or `UNKNOWN_INPUT`."""
        hashes = hash_strings(ids, 0)
        t = self._find_recent(hashes)
        if self._run_index:
            rows = np.flatnonzero((t == UNKNOWN_INPUT) & (hashes == hashes))
            matches, segment_numbers = self._run_index.find_id_segments(hashes[rows])
            for number in np.unique(segment_numbers).tolist():
                candidate_rows = rows[matches[segment_numbers == number]]
                found_t = self._find_in_segment(number, ids.take(buffers.from_numpy(candidate_rows)))
                t[candidate_rows] = np.maximum(t[candidate_rows], found_t)
        return t

    def find_input_index(self, input_id: str) -> int | None:
        """Like `find_input_indices` for one id, but without Arrow unless the run's index has a match."""
        hashes = np.array([hash_string(input_id, 0)])
        t = self._find_recent(hashes).item()
        if t == UNKNOWN_INPUT and self._run_index and self._run_index.find_id_segments(hashes)[0].size:
            t = self.find_input_indices(buffers.from_strings([input_id])).item()
        return None if t == UNKNOWN_INPUT else t

    def get_recent_digests(self, t: Array) -> Array:
        """Return the digest of each input, or 0 if it is not in memory."""
        offsets = t - self._first_recent_t
        is_stored = (offsets >= 0) & (offsets < len(self._digests))
        digests = np.zeros(len(t), np.uint64)
        digests[is_stored] = self._digests[offsets[is_stored]]
        return digests

    def set_digests(self, t: Array, digests: Array) -> None:
        """`t` must be ascending."""
        is_recent = t >= self._first_recent_t
        if is_recent.any():
            size = int(t[-1]) + 1 - self._first_recent_t
            if size > len(self._digests):
                self._digests = resize_array(self._digests, [max(size, len(self._digests) * 3 // 2)])
            self._digests[t[is_recent] - self._first_recent_t] = digests[is_recent]

    def _find_recent(self, hashes: Array) -> Array:
        t = np.empty(len(hashes), np.int64)
        _look_up_hashes(self._slots, hashes, t)
        return t

    def _find_in_segment(self, number: int, ids: pa.Array) -> Array:
        assert self._run_index
        if number not in self._cached_ids:
            events = self._run_index.chain.read_segment(number).read_events(())
            assert events.ids is not None
            is_input = events.kind == INPUT
            self._cached_ids[number] = events.ids.filter(buffers.from_numpy(is_input)), events.t[is_input]
            while len(self._cached_ids) > 1 and sum(len(t) for _, t in self._cached_ids.values()) > _MAX_CACHED_IDS:
                self._cached_ids.popitem(last=False)
        logged_ids, logged_t = self._cached_ids[number]
        # The logged ids are searched in a hash table of the requested ones, which are usually far fewer.
        is_requested = buffers.to_mask(pc.is_in(logged_ids, value_set=ids))
        rows = pc.index_in(ids, value_set=logged_ids.filter(buffers.from_numpy(is_requested)))
        row_indices = np.where(buffers.get_validity_mask(rows), buffers.to_numpy(rows, np.int32), -1)
        return np.asarray(np.append(logged_t[is_requested], UNKNOWN_INPUT)[row_indices])

    def _insert_ids(self, hashes: Array, t: Array) -> None:
        if 4 * (self._recent_id_count + len(hashes)) > 3 * len(self._slots):
            self._resize_table(len(hashes))
        self._recent_id_count += len(hashes)
        _insert_hashes(hashes, t, self._slots)

    def _resize_table(self, added_count: int) -> None:
        """Make room for `added_count` ids, and drop the inputs that the run's index covers by now."""
        first_t = self._run_index.input_count if self._run_index else 0
        kept = self._slots[(self._slots[:, _HASH_COLUMN] != 0) & (self._slots[:, _T_COLUMN] >= first_t)]
        self._digests = self._digests[first_t - self._first_recent_t :].copy()
        self._first_recent_t, self._recent_id_count = first_t, len(kept)
        self._slots = np.zeros((max(5 * (len(kept) + added_count) // 2, 64), 2))
        _insert_hashes(kept[:, _HASH_COLUMN].copy(), kept[:, _T_COLUMN].astype(np.int64), self._slots)


def read_logged_digests(log: LogReader, t: Array) -> Array:
    """Compute the digests of the inputs `t`, reading each segment that holds some of them once."""
    digests, is_pending = np.zeros(len(t), np.uint64), np.ones(len(t), bool)
    while is_pending.any():
        events = log.read_segment(log.find_segment_number(int(t[is_pending].min()))).read_events(include_ids=False)
        segment_t = events.t[events.kind == INPUT]
        rows = np.flatnonzero(is_pending & (t <= segment_t[-1]))
        inputs = (
            events.inputs.take(buffers.from_numpy(t[rows] - segment_t[0]))
            if events.inputs.num_columns
            else events.inputs
        )
        digests[rows], is_pending[rows] = compute_digests(inputs, len(rows)), False
    return digests


@inline
def _find_slot(slots: Matrix, id_hash: float) -> Any:
    """Return the slot that holds `id_hash`, or else the first free slot of its linear probe sequence."""
    slot = reduce_to_range(mix_bits(float_to_bits(id_hash)), len(slots))
    while slots[slot, _HASH_COLUMN] != id_hash and slots[slot, _HASH_COLUMN] != 0:
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@kernel
def _look_up_hashes(slots: Matrix, hashes: Floats, out: Out[Integers]) -> None:
    for k in range(len(hashes)):
        slot = _find_slot(slots, hashes[k])
        out[k] = slots[slot, _T_COLUMN] if slots[slot, _HASH_COLUMN] else UNKNOWN_INPUT


@kernel
def _insert_hashes(hashes: Floats, t: Integers, slots: Out[Matrix]) -> None:
    for k in range(len(hashes)):
        if hashes[k] == hashes[k]:  # A null id hashes to NaN.
            slot = _find_slot(slots, hashes[k])
            slots[slot, _HASH_COLUMN], slots[slot, _T_COLUMN] = hashes[k], t[k]
