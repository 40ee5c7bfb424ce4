"""Check the hashes and the references of a run's snapshots and index, which a live writer may be replacing."""

from collections.abc import Callable
from functools import partial

from postprob.log import snapshots
from postprob.log.index_files import read_index_file
from postprob.log.layout import INDEX_DIRECTORY, SNAPSHOT_DIRECTORY
from postprob.log.reader import LogReader
from postprob.log.storage import Storage
from postprob.runtime.index.run_index import verify_index_manifest
from postprob.schema.errors import DamageError
from postprob.schema.prefetch import map_with_prefetch


def verify_snapshots(log: LogReader) -> tuple[int, int]:
    """Return the number of snapshots and their size in bytes."""
    storage = log.storage
    manifest_names = {name.file_name for name in snapshots.list_manifests(storage) if name.segment <= log.last_number}

    def verify_file(name: str) -> int:
        if name in manifest_names:
            for file_name in snapshots.read_log_manifest(log.chain, name).files:
                if not storage.has_file(f"{SNAPSHOT_DIRECTORY}/{file_name}"):
                    snapshots.read_snapshot_file(storage, file_name)
        return int(snapshots.read_snapshot_file(storage, name).size)

    return len(manifest_names), _verify_directory(storage, SNAPSHOT_DIRECTORY, verify_file)


def verify_index(log: LogReader) -> int:
    """Return the index's size in bytes."""

    def verify_file(name: str) -> int:
        verify_index_manifest(log, name)
        return int(read_index_file(log.storage, name).size)

    return _verify_directory(log.storage, INDEX_DIRECTORY, verify_file)


def _verify_directory(storage: Storage, directory: str, verify_file: Callable[[str], int]) -> int:
    verify_unless_removed = partial(_verify_unless_removed, storage, directory, verify_file)
    return sum(map_with_prefetch(verify_unless_removed, storage.list_names(directory)))


def _verify_unless_removed(storage: Storage, directory: str, verify_file: Callable[[str], int], name: str) -> int:
    """A writer removes a manifest before its files, so an error is real only if the file still exists."""
    try:
        return verify_file(name)
    except DamageError:
        if storage.has_file(f"{directory}/{name}"):
            raise
        return 0
