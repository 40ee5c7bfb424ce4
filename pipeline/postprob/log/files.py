"""Hashing, verified reads and Arrow IPC serialization, shared by the log's files and its caches."""

import hashlib
import mmap
from collections.abc import Collection, Iterable

import pyarrow as pa

from postprob.log.storage import Storage
from postprob.schema.errors import DamageError

RESTORE_REMEDY = "Restore it from a backup. Nothing was repaired or modified."
_PARALLEL_COMPRESSION_ROW_THRESHOLD = 100_000


def compute_hash(data: bytes | pa.Buffer) -> str:
    """Return the SHA-256 of `data` as 64 hexadecimal digits."""
    return hashlib.sha256(data).hexdigest()


def create_damage_error(storage: Storage, path: str, symptom: str, remedy: str = RESTORE_REMEDY) -> DamageError:
    return DamageError(f"{storage.name}/{path} {symptom}", remedy)


def read_verified_file(storage: Storage, path: str, remedy: str = RESTORE_REMEDY) -> pa.Buffer:
    """Read a file whose name, without its suffix, ends in the hash of its contents."""
    data = storage.read_file(path)
    if data is None:
        raise create_damage_error(storage, path, "is missing", remedy)
    if not path.rpartition(".")[0].endswith(compute_hash(data)):
        raise create_damage_error(storage, path, "is damaged: its contents do not match the hash in its name", remedy)
    return data


def remove_cache_files(
    storage: Storage, directory: str, manifest_names: Iterable[str], file_names: Collection[str]
) -> None:
    """Remove the manifests durably before the other files, so that no manifest lacks a file even after a power cut."""
    for name in manifest_names:
        storage.remove_file(f"{directory}/{name}")
    if file_names:
        storage.sync_directory(directory)
    for name in file_names:
        storage.remove_file(f"{directory}/{name}")


def encode_ipc_file(batch: pa.RecordBatch) -> pa.Buffer:
    """Serialize `batch` as a zstd-compressed Arrow IPC file.

    The output buffer is allocated once, and is page-aligned because direct I/O requires that.
    """
    allocation = pa.allocate_buffer(_compute_max_file_size(batch) + mmap.PAGESIZE)
    alignment_offset = -allocation.address % mmap.PAGESIZE
    buffer = pa.py_buffer(memoryview(allocation)[alignment_offset:])
    sink = pa.FixedSizeBufferWriter(buffer)
    use_threads = batch.num_rows > _PARALLEL_COMPRESSION_ROW_THRESHOLD
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=use_threads)
    with pa.ipc.new_file(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return buffer.slice(0, sink.tell())


def _compute_max_file_size(batch: pa.RecordBatch) -> int:
    """Return an upper bound in bytes.

    zstd expands incompressible data by under 1%, the schema is stored twice, and each column has headers.
    """
    return int(batch.nbytes * 1.01 + 2 * batch.schema.serialize().size + 1024 * (batch.num_columns + 1))
