"""Remove snapshots until they fit a budget, keeping the rest evenly spaced so that `explain` is fast anywhere."""

from postprob.log.files import remove_cache_files
from postprob.log.layout import SNAPSHOT_DIRECTORY
from postprob.log.snapshots import list_manifests, read_manifest
from postprob.log.storage import Storage
from postprob.schema.errors import DamageError

_MIN_KEPT_COUNT = 2
_MAX_KEPT_COUNT = 1024


class SnapshotThinner:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._contents: dict[str, tuple[set[str], int]] = {}
        """The state files and the size of each manifest that has been read."""

    def thin_snapshots(self, budget_bytes: int, remove_orphans: bool) -> None:
        """Keep the newest snapshot, and as many others as fit in `budget_bytes`, but at least one.

        With `remove_orphans`, which requires that no snapshot is in progress, remove every unreferenced state file.
        """
        kept = list_manifests(self._storage)[::-1]
        contents = self._contents = {manifest.file_name: self._read_contents(manifest.file_name) for manifest in kept}
        newest_bytes = contents[kept[-1].file_name][1] if kept else 0
        excess_bytes = sum(size for _, size in contents.values()) - _MIN_KEPT_COUNT * newest_bytes - budget_bytes
        removed_manifests: list[str] = []
        removable_files: set[str] = set()
        while len(kept) > _MIN_KEPT_COUNT and (excess_bytes > 0 or len(kept) > _MAX_KEPT_COUNT):
            input_counts = [0, *(manifest.input_count for manifest in kept)]
            gaps_if_removed = [after - before for before, after in zip(input_counts, input_counts[2:], strict=False)]
            removed = kept.pop(gaps_if_removed.index(min(gaps_if_removed)))
            removed_manifests.append(removed.file_name)
            files, size = contents.pop(removed.file_name)
            removable_files |= files
            excess_bytes -= size
        if remove_orphans:
            removable_files |= {
                name for name in self._storage.list_names(SNAPSHOT_DIRECTORY) if name.endswith(".arrow")
            }
        removable_files.difference_update(*(files for files, _ in contents.values()))
        remove_cache_files(self._storage, SNAPSHOT_DIRECTORY, removed_manifests, removable_files)

    def _read_contents(self, file_name: str) -> tuple[set[str], int]:
        if file_name in self._contents:
            return self._contents[file_name]
        try:
            manifest = read_manifest(self._storage, file_name)
        except DamageError:  # It is useless, but only `verify` reports it.
            return set(), 0
        paths = [
            f"{SNAPSHOT_DIRECTORY}/{name}" for name in (file_name, *([] if manifest.stored_bytes else manifest.files))
        ]
        return set(manifest.files), manifest.stored_bytes + sum(
            len(self._storage.read_file(path) or b"") for path in paths
        )
