"""A file of sorted 64-bit entries, delta-encoded, in which a lookup reads one block.

An entry is a hash in its high bits and a value in its low bits. The file has the first entry of each block, a checksum
of each block, and then for each entry the difference from the previous hash and the value, packed into whole bytes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from postprob.log.files import compute_hash
from postprob.log.index_files import create_index_damage_error, read_index_range, write_index_file
from postprob.log.storage import Storage
from postprob_primitives.buffers import Array

_BLOCK_ENTRIES = 512
_MAX_SEPARATE_READS = 16


@dataclass(frozen=True)
class EntryFileInfo:
    """What the index's manifest stores about a file."""

    name: str
    entry_count: int
    first_entry: int
    last_entry: int
    directory_hash: str
    """The hash of the first entries and the checksums."""
    value_bits: int
    hash_shift: int
    """The number of low bits that are zero in every hash, which are not stored."""
    entry_bytes: int


def write_entry_file(storage: Storage, prefix: str, entries: Array, value_bits: int) -> "EntryFile":
    values = entries & np.uint64((1 << value_bits) - 1)
    hashes = entries - values
    used_bits = int(np.bitwise_or.reduce(hashes)) | 1 << 63
    hash_shift = (used_bits & -used_bits).bit_length() - 1
    packed = np.diff(hashes, prepend=hashes[0]) >> np.uint64(hash_shift - value_bits) | values
    entry_bytes = max(-(-int(packed.max()).bit_length() // 8), 1)
    directory = np.concatenate([entries[::_BLOCK_ENTRIES], _compute_checksums(entries)]).tobytes()
    data = directory + packed.view(np.uint8).reshape(-1, 8)[:, :entry_bytes].tobytes()
    info = EntryFileInfo(
        name=write_index_file(storage, prefix, "bin", data),
        entry_count=len(entries),
        first_entry=int(entries[0]),
        last_entry=int(entries[-1]),
        directory_hash=compute_hash(directory),
        value_bits=value_bits,
        hash_shift=hash_shift,
        entry_bytes=entry_bytes,
    )
    return EntryFile(storage, info)


@dataclass
class EntryFile:
    storage: Storage
    info: EntryFileInfo

    def read_around(self, lows: Array, highs: Array) -> Array:
        """Return sorted entries that include all those in the inclusive ranges, which are in ascending order."""
        first_entries = self._directory[0]
        starts = np.maximum(first_entries.searchsorted(lows), 1) - 1
        stops = np.maximum(first_entries.searchsorted(highs, "right"), 1)
        if len(lows) == 1 or len(lows) > _MAX_SEPARATE_READS:
            return self._read_blocks(int(starts[0]), int(stops[-1]))
        blocks = sorted({block for start, stop in zip(starts, stops, strict=True) for block in range(start, stop)})
        return np.concatenate([self._read_blocks(block, block + 1) for block in blocks])

    @cached_property
    def _directory(self) -> Array:
        """A matrix with the blocks' first entries in row 0 and their checksums in row 1."""
        data = read_index_range(self.storage, self.info.name, 0, 16 * -(-self.info.entry_count // _BLOCK_ENTRIES))
        if compute_hash(data) != self.info.directory_hash:
            raise create_index_damage_error(self.storage, self.info.name)
        return np.frombuffer(data, np.uint64).reshape(2, -1)

    def _read_blocks(self, start: int, stop: int) -> Array:
        info, directory = self.info, self._directory
        first_index = start * _BLOCK_ENTRIES
        count = min(stop * _BLOCK_ENTRIES, info.entry_count) - first_index
        offset = directory.nbytes + info.entry_bytes * first_index
        data = read_index_range(self.storage, info.name, offset, info.entry_bytes * count)
        # Each element of this view is 8 bytes, so it overlaps the next entries. The mask removes them.
        packed = np.ndarray(count, np.uint64, data + bytes(8), strides=info.entry_bytes)
        entries = packed & np.uint64((1 << 8 * info.entry_bytes) - 1)
        value_mask = np.uint64((1 << info.value_bits) - 1)
        values = entries & value_mask
        entries -= values
        entries <<= np.uint64(info.hash_shift - info.value_bits)
        entries[0] = directory[0, start] & ~value_mask
        entries.cumsum(out=entries)
        entries |= values
        if _compute_checksums(entries).tobytes() != directory[1, start:stop].tobytes():
            raise create_index_damage_error(self.storage, info.name)
        return np.asarray(entries)


def _compute_checksums(entries: Array) -> Array:
    """Sum each block modulo 2**64, to detect accidental damage. `verify` checks the whole file's hash."""
    return np.add.reduceat(entries, np.arange(0, len(entries), _BLOCK_ENTRIES))
