"""Compute the values that depend on earlier rows: ranks, earlier values, differences and run lengths.

Each such value has a track, which describes a region of one shared arena. The region of a rank holds a sample of its
column. Any other region is a hash table with an entry for each key, which evicts the least recently used of the probed
entries when none of them is empty.
"""

from typing import Annotated, Any

import numpy as np

from postprob_actors import budget
from postprob_actors.extractor import ranks
from postprob_actors.extractor.ranks import fill_ranks
from postprob_actors.messages import (
    ADVANCES_HISTORY,
    AWAITS_LABEL,
    DECIDES,
    LATE_LABEL,
    LEARNS,
    RowMetadata,
    State,
    StateItems,
)
from postprob_actors.plan import NO_KEY, Plan, Value
from postprob_primitives import allocation
from postprob_primitives.jit import Array, Bytes, Floats, Indices, Matrix, Out, inline, kernel
from postprob_primitives.numerics import float_to_bits, mix_bits, reduce_to_range

_MAX_KEY_COUNT = 1 << 20
_MAX_PROBE_COUNT = 16
_MIN_SAMPLE_SIZE = 8

_NO_HISTORY, _RANK, _EARLIER, _DIFFERENCE, _RUN = range(5)
_KIND_BY_NAME = {"": _NO_HISTORY, "rank": _RANK, "earlier": _EARLIER, "difference": _DIFFERENCE, "run": _RUN}

# The layout of a hash table entry: the track's update count at its last use (0 if it is empty), its key, and the past
# values, latest first. The past values of a run are the repeated value and the run length.
_LAST_USE, _KEY, _PAST_VALUES = range(3)

_TRACK = np.dtype(
    [
        ("kind", np.int64),
        ("source", np.int64),  # As in `Value`.
        ("key", np.int64),  # As in `Value`.
        ("start", np.int64),  # The offset of the region in the arena.
        ("size", np.int64),  # The number of entries in the region.
        ("width", np.int64),  # The number of floats in an entry.
        ("seen", np.int64),  # The number of updates.
        ("forgotten", np.int64),  # The number of evicted keys.
    ],
    align=True,
)
Tracks = Annotated[Array, _TRACK, 1]
RankTallies = Annotated[Array, np.uint16, 2]


class History:
    """Holds a track for each of the plan's values, and the values of the pending inputs."""

    def __init__(self, plan: Plan) -> None:
        self._seed = plan.seed
        rank_count = sum(value.history_kind == "rank" for value in plan.values)
        keyed_count = sum(value.key != NO_KEY for value in plan.values)
        float_capacity = budget.get_budget_bytes(plan, "history") // 8
        sample_size = max(min(ranks.MAX_SAMPLE_SIZE, float_capacity // 2 // max(rank_count, 1)), _MIN_SAMPLE_SIZE)
        table_length = (float_capacity - rank_count * sample_size) // max(keyed_count, 1)
        self._tracks = np.array([_build_track(value, sample_size, table_length) for value in plan.values], _TRACK)
        region_lengths = self._tracks["size"] * self._tracks["width"]
        self._tracks["start"] = np.cumsum(region_lengths) - region_lengths
        self._used_arena_length = int(region_lengths.sum())
        # The second half lets a later plan add values without moving the existing regions.
        self._arena = allocation.allocate_lazy_zeros(2 * self._used_arena_length)
        self._rank_tallies = ranks.allocate_tallies(rank_count, sample_size)
        self._rank_scratch = np.empty(ranks.MAX_CHUNK_SIZE, np.int32)
        self._pending_values = np.zeros((0, len(plan.values)))
        """The values of each pending input, by slot index."""

    def fill_values(self, rows: RowMetadata, values: Array) -> None:
        """Fill in the values that depend on earlier rows. A late label gets all the values that its input had."""
        if rows.slot_count > len(self._pending_values):
            self._pending_values = allocation.resize_array(self._pending_values, (rows.slot_count, len(values)))
        _fill_values(
            rows.flags,
            rows.label,
            rows.slot_index,
            self._seed,
            self._tracks,
            self._arena,
            self._rank_tallies,
            self._rank_scratch,
            self._pending_values,
            values,
        )

    def get_usage(self) -> dict[str, int]:
        table_lengths = np.minimum(self._tracks["seen"], self._tracks["size"]) * self._tracks["width"]
        table_lengths[self._tracks["kind"] == _RANK] = 0
        rank_bytes = 10 * int(self._rank_tallies[:, -1].sum())  # A float64 and a uint16 for each distinct value.
        return {
            "bytes": 8 * int(table_lengths.sum()) + rank_bytes + self._pending_values.nbytes,
            "keys_forgotten": int(self._tracks["forgotten"].sum()),
        }

    def export_state(self) -> StateItems:
        yield "history/tracks", self._tracks.view(np.int64)
        yield "history/kept", self._pending_values
        rank_tallies = iter(self._rank_tallies)
        for value_index, track in enumerate(self._tracks):
            if track["kind"] == _RANK:
                sample = ranks.get_sample(self._get_entries(track)[:, 0], next(rank_tallies))
                yield f"history/{value_index}", sample[:, None]
            elif track["kind"] != _NO_HISTORY:
                yield f"history/{value_index}", self._get_entries(track)

    def restore_state(self, state: State) -> None:
        """Restore the state, which can come from an earlier plan that had fewer values and larger regions."""
        self._set_pending_values(state["history/kept"])
        saved_tracks = state["history/tracks"].view(_TRACK)
        rank_tallies = iter(self._rank_tallies)
        for value_index, (track, saved_track) in enumerate(zip(self._tracks, saved_tracks, strict=False)):
            if track["kind"] == _NO_HISTORY:
                continue
            track["seen"] = saved_track["seen"]
            track["forgotten"] = saved_track["forgotten"]
            entries = self._get_entries(track)
            saved_entries = state[f"history/{value_index}"]
            if track["kind"] == _RANK:
                sample_size = min(len(saved_entries), len(entries))
                evenly_spaced = np.arange(sample_size) * len(saved_entries) // max(sample_size, 1)
                ranks.set_sample(saved_entries[evenly_spaced, 0], entries[:, 0], next(rank_tallies))
            elif len(saved_entries) == len(entries):
                is_used = saved_entries[:, _LAST_USE] > 0
                entries[is_used] = saved_entries[is_used]
            else:
                _rehash_entries(saved_entries, entries)

    def adopt_state(self, previous: "History") -> None:
        """Restore the state of an earlier plan's history. Its arena is reused if no region has changed its size."""
        common_tracks = self._tracks[: len(previous._tracks)]
        if self._used_arena_length > len(previous._arena) or (common_tracks["size"] != previous._tracks["size"]).any():
            self.restore_state(dict(previous.export_state()))
            return
        common_tracks[:] = previous._tracks
        self._arena = previous._arena
        self._rank_tallies = allocation.resize_array(previous._rank_tallies, self._rank_tallies.shape)
        self._set_pending_values(previous._pending_values)

    def _set_pending_values(self, saved_values: Array) -> None:
        """Copy `saved_values`, with NaN for the values that were added to the plan since."""
        self._pending_values = allocation.resize_array(saved_values, (len(saved_values), len(self._tracks)), np.nan)

    def _get_entries(self, track: Any) -> Array:
        start, size, width = track["start"], track["size"], track["width"]
        return self._arena[start : start + size * width].reshape(size, width)


def _build_track(value: Value, sample_size: int, table_length: int) -> tuple[int, ...]:
    """Return the fields of a `_TRACK` record, with `start` still 0. `table_length` is the budget of a keyed table."""
    width = {"": 0, "rank": 1, "run": _PAST_VALUES + 2}.get(value.history_kind, _PAST_VALUES + value.lag)
    size = sample_size if value.history_kind == "rank" else 1
    if value.key != NO_KEY:
        size = max(min(table_length // width, _MAX_KEY_COUNT), 1)
    return _KIND_BY_NAME[value.history_kind], value.source, value.key, 0, size, width, 0, 0


@inline
def _find_entry(table: Floats, width: int, key: float) -> tuple[Floats, bool]:
    """Return the key's entry and True, or else the entry to overwrite (empty or least recently used) and False."""
    slot_count = len(table) // width
    slot = reduce_to_range(mix_bits(float_to_bits(key)), slot_count)
    oldest_slot = slot
    for _ in range(min(_MAX_PROBE_COUNT, slot_count)):
        entry = table[slot * width : (slot + 1) * width]
        if entry[_LAST_USE] == 0 or entry[_KEY] == key:
            return entry, entry[_LAST_USE] != 0
        if entry[_LAST_USE] < table[oldest_slot * width + _LAST_USE]:
            oldest_slot = slot
        slot = slot + 1 if slot + 1 < slot_count else 0
    return table[oldest_slot * width : (oldest_slot + 1) * width], False


@inline
def _is_equal_or_both_nan(x: float, y: float) -> bool:
    return x == y or (x != x and y != y)


@inline
def _fill_keyed_values(track: Any, flags: Bytes, labels: Indices, table: Floats, values: Matrix, out: Floats) -> None:
    """Fill `out` with each row's earlier value, difference or run length, and then record the row in `table`.

    The run length of a value includes the current row. That of the label does not, because the label is not yet known.
    """
    kind = track["kind"]
    is_label_history = track["source"] < 0
    for row in range(len(flags)):
        is_recorded = flags[row] & (LEARNS if is_label_history else ADVANCES_HISTORY)
        if not (is_recorded or flags[row] & DECIDES):
            continue
        value = float(labels[row]) if is_label_history else values[track["source"], row]
        key = values[track["key"], row] + 0.0 if track["key"] >= 0 else 0.0  # Adding 0.0 converts -0.0 to 0.0.
        if key != key:  # Inputs whose key is missing do not share a history.
            out[row] = np.nan
            continue

        entry, is_found = _find_entry(table, track["width"], key)
        past_values = entry[_PAST_VALUES:]
        continues_run = kind == _RUN and is_found and _is_equal_or_both_nan(past_values[0], value)
        run_length = past_values[1] + 1 if continues_run else 1.0
        if kind != _RUN:
            earlier_value = past_values[-1] if is_found else np.nan
            out[row] = earlier_value if kind == _EARLIER else value - earlier_value
        elif is_label_history:
            out[row] = past_values[1] if is_found else 0.0
        else:
            out[row] = run_length

        if is_recorded:
            if not is_found:
                track["forgotten"] += entry[_LAST_USE] != 0
                past_values[:] = np.nan
            track["seen"] += 1
            entry[_LAST_USE] = track["seen"]
            entry[_KEY] = key
            for k in range(len(past_values) - 1, 0, -1):
                past_values[k] = run_length if kind == _RUN else past_values[k - 1]
            past_values[0] = value


@kernel
def _fill_values(
    flags: Bytes,
    labels: Indices,
    slot_indices: Indices,
    seed: int,
    tracks: Out[Tracks],
    arena: Out[Floats],
    rank_tallies: Out[RankTallies],
    rank_scratch: Out[Indices],
    pending_values: Out[Matrix],
    values: Out[Matrix],
) -> None:
    """Compute each value for all rows, then save it for the pending inputs and load it for the late labels.

    The plan lists a value after its source and its key, so one pass in index order suffices.
    """
    slot_row_count = 0
    for row in range(len(flags)):
        slot_row_count += slot_indices[row] >= 0
    rank_index = 0
    for value_index in range(len(tracks)):
        track = tracks[value_index]
        out = values[value_index]
        region = arena[track["start"] : track["start"] + track["size"] * track["width"]]
        if track["kind"] == _RANK:
            column, tallies = values[track["source"]], rank_tallies[rank_index]
            track["seen"] = fill_ranks(flags, column, track["seen"], seed, region, tallies, rank_scratch, out)
            rank_index += 1
        elif track["kind"] != _NO_HISTORY:
            _fill_keyed_values(track, flags, labels, region, values, out)
        if slot_row_count:
            for row in range(len(flags)):
                if flags[row] & AWAITS_LABEL:
                    pending_values[slot_indices[row], value_index] = out[row]
                elif flags[row] == LATE_LABEL:
                    out[row] = pending_values[slot_indices[row], value_index]


@kernel
def _rehash_entries(source: Matrix, target: Out[Matrix]) -> None:
    """Insert the used entries of `source` into a table of another size. In a conflict, the more recent entry stays."""
    for source_entry in source:
        if source_entry[_LAST_USE] != 0:
            entry, _ = _find_entry(target.reshape(-1), target.shape[1], source_entry[_KEY])
            if source_entry[_LAST_USE] > entry[_LAST_USE]:
                for k in range(len(entry)):
                    entry[k] = source_entry[k]
