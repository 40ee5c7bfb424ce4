"""The directory in which a sweep keeps its trials, its manifest, its results table and its report."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from postprob.commands.sweep.manifest import MANIFEST_FILE, MANIFEST_KIND, is_manifest
from postprob.commands.sweep.results_table import RESULTS_TABLE_KIND
from postprob.log.storage import open_storage
from postprob.metrics.report_kinds import SWEEP_REPORT
from postprob.schema.errors import InputError
from postprob.schema.output_file import OutputFile, check_outside_logs, resolve_path

RESULTS_TABLE_FILE = "results.parquet"
REPORT_FILE = "comparison.html"
_SCRATCH_DIRECTORY = ".postprob-check"


@dataclass(frozen=True)
class OutputDirectory:
    path: Path
    manifest: OutputFile
    results_table: OutputFile
    report_path: Path
    is_scratch: bool
    """Whether the directory is removed when the sweep ends."""


@contextmanager
def open_output_directory(location: str, input_paths: Sequence[Path], is_check: bool) -> Iterator[OutputDirectory]:
    """Lock `location`, which must be new, empty or an earlier sweep's, and validate its files before any trial runs.

    A check neither reuses nor changes an earlier sweep, so it gets an empty subdirectory, which all workers can access.
    """
    if "://" in location:
        remedy = "Set --out to a directory that every worker can access."
        raise InputError("a sweep cannot be written to object storage", remedy)
    check_outside_logs(location)
    storage, path = open_storage(location), resolve_path(location)
    with storage.lock_for_writing():
        has_sweep = is_manifest(path / MANIFEST_FILE)
        if not has_sweep and storage.list_names():
            remedy = "Set --out to a new or empty directory, or to that of an earlier sweep."
            raise InputError(f"{location} holds other files", remedy)
        scratch_path = path / _SCRATCH_DIRECTORY
        shutil.rmtree(scratch_path, ignore_errors=True)  # A killed check leaves it behind.
        is_scratch = is_check and has_sweep
        try:
            yield _validate_directory(scratch_path if is_scratch else path, input_paths, is_scratch)
        finally:
            shutil.rmtree(scratch_path, ignore_errors=True)


def _validate_directory(path: Path, input_paths: Sequence[Path], is_scratch: bool) -> OutputDirectory:
    manifest, results_table, _ = (
        OutputFile(path / name, kind, input_paths, create_directory=True)
        for name, kind in [
            (MANIFEST_FILE, MANIFEST_KIND),
            (RESULTS_TABLE_FILE, RESULTS_TABLE_KIND),
            (REPORT_FILE, SWEEP_REPORT),
        ]
    )
    return OutputDirectory(path, manifest, results_table, path / REPORT_FILE, is_scratch)
