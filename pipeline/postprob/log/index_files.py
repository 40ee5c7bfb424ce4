"""The files of a run's index. Each name ends in the file's hash, and all of them may be deleted."""

import pyarrow as pa

from postprob.log.files import compute_hash, create_damage_error, read_verified_file
from postprob.log.layout import INDEX_DIRECTORY
from postprob.log.storage import Storage
from postprob.schema.errors import DamageError

_REMEDY = f"Delete the directory {INDEX_DIRECTORY}. The next writer rebuilds it from the log."


def write_index_file(storage: Storage, prefix: str, suffix: str, data: bytes | pa.Buffer) -> str:
    """Write `data`, and return the file's name within the index directory."""
    name = f"{prefix}-{compute_hash(data)}.{suffix}"
    storage.write_file(f"{INDEX_DIRECTORY}/{name}", data)
    return name


def read_index_file(storage: Storage, name: str) -> pa.Buffer:
    return read_verified_file(storage, f"{INDEX_DIRECTORY}/{name}", _REMEDY)


def read_index_range(storage: Storage, name: str, offset: int, size: int) -> bytes:
    """Read part of a file, which the caller must verify."""
    data = storage.read_range(f"{INDEX_DIRECTORY}/{name}", offset, size)
    if data is None or len(data) != size:
        raise create_index_damage_error(storage, name)
    return data


def create_index_damage_error(storage: Storage, name: str) -> DamageError:
    return create_damage_error(storage, f"{INDEX_DIRECTORY}/{name}", "is missing or damaged", _REMEDY)
