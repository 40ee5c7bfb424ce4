"""Snapshots: the actors' state after a segment, which avoids replaying the log up to that segment.

Each actor writes its own arrays to Arrow files of bounded size. A manifest, written last, lists those files.
Every file name ends in the file's hash. Snapshots are only a cache, and all of them may be deleted.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from postprob.log.chain import CommitChain
from postprob.log.files import compute_hash, create_damage_error, encode_ipc_file, read_verified_file
from postprob.log.layout import SNAPSHOT_DIRECTORY
from postprob.log.storage import Storage
from postprob.schema.changes import ModelChange, decode_model_change, encode_change
from postprob_primitives import buffers
from postprob_primitives.jit import Array

LAYOUT_VERSION = 1
"""The version of the actors' array layout. A snapshot with another version is ignored, and the log is replayed."""
_MANIFEST_NAME_REGEX = re.compile(rf"(?P<segment>\d+)-(?P<inputs>\d+)-v{LAYOUT_VERSION}-[0-9a-f]{{64}}\.json")
_TARGET_FILE_BYTES = 64 << 20
_MAX_CACHED_FILE_COUNT = 2
_DELETE_REMEDY = "Delete it. The state is then rebuilt from the log."


@dataclass(frozen=True)
class SnapshotManifest:
    """The field names are the keys of the stored JSON object."""

    segment: int
    """The number of the last segment that the snapshot includes."""
    head: str
    """The hash of that segment."""
    inputs: int
    """The number of inputs up to the end of that segment."""
    patterns: list[str]
    changes: list[ModelChange]
    files: dict[str, list[str]]
    """The names of the arrays in each state file."""
    stored_bytes: int = 0
    """The total size of the state files. Release 0.1.0 did not record it."""

    def write_file(self, storage: Storage) -> None:
        """Publish the snapshot. Its state files must already be durable."""
        data = json.dumps(vars(self) | {"changes": [encode_change(change) for change in self.changes]}).encode()
        name = f"{self.segment:08d}-{self.inputs}-v{LAYOUT_VERSION}-{compute_hash(data)}.json"
        storage.write_file(f"{SNAPSHOT_DIRECTORY}/{name}", data)


class ManifestName(NamedTuple):
    segment: int
    input_count: int
    file_name: str


def list_manifests(storage: Storage) -> list[ManifestName]:
    """List the manifests of the current layout version, newest first."""
    matches = filter(None, map(_MANIFEST_NAME_REGEX.fullmatch, storage.list_names(SNAPSHOT_DIRECTORY)))
    return sorted((ManifestName(int(m["segment"]), int(m["inputs"]), m.string) for m in matches), reverse=True)


def read_manifest(storage: Storage, file_name: str) -> SnapshotManifest:
    fields = json.loads(read_snapshot_file(storage, file_name).to_pybytes())
    # Format 1 also listed the changes that mark sources.
    changes = [decode_model_change(change) for change in fields["changes"] if change["kind"] in ("columns", "rule")]
    return SnapshotManifest(**fields | {"changes": changes})


def read_log_manifest(chain: CommitChain, file_name: str) -> SnapshotManifest:
    """Read a manifest, and verify that it is a snapshot of `chain`."""
    manifest = read_manifest(chain.storage, file_name)
    if chain.read_hash(manifest.segment) != manifest.head:
        path = f"{SNAPSHOT_DIRECTORY}/{file_name}"
        raise create_damage_error(chain.storage, path, "is not a snapshot of this log", _DELETE_REMEDY)
    return manifest


def read_snapshot_file(storage: Storage, file_name: str) -> pa.Buffer:
    return read_verified_file(storage, f"{SNAPSHOT_DIRECTORY}/{file_name}", _DELETE_REMEDY)


class StateFiles(NamedTuple):
    """The files to which one actor wrote its state."""

    array_names_by_file: dict[str, list[str]]
    uncompressed_bytes: int
    stored_bytes: int


def write_state(storage: Storage, actor_name: str, state: Iterable[tuple[str, Array]]) -> StateFiles:
    """Write the named arrays of one actor.

    File names include `actor_name`, because two actors with equal states would otherwise race to write the same file.
    """
    array_names_by_file = {}
    uncompressed_bytes = stored_bytes = 0
    for arrays in _group_arrays_by_size(state):
        data = _encode_arrays(arrays)
        file_name = f"{actor_name}-{compute_hash(data)}.arrow"
        storage.write_file(f"{SNAPSHOT_DIRECTORY}/{file_name}", data)
        array_names_by_file[file_name] = list(arrays)
        uncompressed_bytes += sum(array.nbytes for array in arrays.values())
        stored_bytes += data.size
    return StateFiles(array_names_by_file, uncompressed_bytes, stored_bytes)


def _group_arrays_by_size(state: Iterable[tuple[str, Array]]) -> Iterator[dict[str, Array]]:
    """Yield groups of consecutive arrays. A group ends with the array that takes it past `_TARGET_FILE_BYTES`."""
    group: dict[str, Array] = {}
    group_bytes = 0
    for name, array in state:
        group[name] = array
        group_bytes += array.nbytes
        if group_bytes > _TARGET_FILE_BYTES:
            yield group
            group = {}
            group_bytes = 0
    if group:
        yield group


def _encode_arrays(arrays: Mapping[str, Array]) -> pa.Buffer:
    """Encode a state file, which has one row per array: its name, its dtype and shape as JSON, and its bytes."""
    offsets = np.cumsum([0, *(array.nbytes for array in arrays.values())])
    values = pa.py_buffer(
        np.concatenate([np.ascontiguousarray(array).ravel().view(np.uint8) for array in arrays.values()])
    )
    columns = {
        "name": buffers.from_strings(list(arrays)),
        "layout": buffers.from_strings([json.dumps([array.dtype.str, array.shape]) for array in arrays.values()]),
        "bytes": pa.Array.from_buffers(pa.large_binary(), len(arrays), [None, pa.py_buffer(offsets), values]),
    }
    return encode_ipc_file(pa.record_batch(columns))


class SnapshotState(Mapping[str, Array]):
    """A snapshot's arrays by name. Files are read on demand into an LRU cache, so a shard loads only its own arrays."""

    def __init__(self, storage: Storage, array_names_by_file: Mapping[str, Sequence[str]]) -> None:
        self._storage = storage
        self._location_by_name = {
            name: (file_name, row) for file_name, names in array_names_by_file.items() for row, name in enumerate(names)
        }
        self._cached_batches: dict[str, pa.RecordBatch] = {}  # The least recently used file is first.

    def __getitem__(self, name: str) -> Array:
        file_name, row = self._location_by_name[name]
        batch = self._load_batch(file_name)
        dtype, shape = json.loads(batch["layout"][row].as_py())
        return np.frombuffer(batch["bytes"][row].as_buffer(), dtype).reshape(shape).copy()

    def __contains__(self, name: object) -> bool:
        return name in self._location_by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self._location_by_name)

    def __len__(self) -> int:
        return len(self._location_by_name)

    def _load_batch(self, file_name: str) -> pa.RecordBatch:
        batch = self._cached_batches.pop(file_name, None)
        if batch is None:
            batch = pa.ipc.open_file(read_snapshot_file(self._storage, file_name)).get_batch(0)
            batch.validate(full=True)
        self._cached_batches[file_name] = batch
        if len(self._cached_batches) > _MAX_CACHED_FILE_COUNT:
            del self._cached_batches[next(iter(self._cached_batches))]
        return batch
