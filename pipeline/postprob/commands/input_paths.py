"""List the local files that a command's output must not replace."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from postprob.log.reader import LogReader
from postprob.runtime.logged_model import list_source_names
from postprob.schema.output_file import resolve_path


def list_source_paths(source_names: Iterable[str]) -> Iterator[Path]:
    """Yield the path that each name of a source would have if it were a local file."""
    from postprob.sources import STANDARD_INPUT_NAME

    for name in source_names:
        yield Path("/dev/stdin" if name == STANDARD_INPUT_NAME else name.removeprefix("file://"))


def list_logged_source_paths(log: LogReader, output_path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the paths at which the run's sources are found now, also those after the head at which `log` ends.

    A source's name is logged as it was typed, without the working directory of that time. A relative name is therefore
    tried in the current working directory and above the run, and if it is in none of those, above `output_path`.
    """
    names = [name.removeprefix("file://") for name in list_source_names(LogReader(log.chain))]
    likely_directories = [Path(), *resolve_path(log.storage.name).parents]
    for name in names:
        yield from _find_paths(name, likely_directories) or _find_paths(name, resolve_path(output_path).parents)


def _find_paths(name: str, directories: Iterable[Path]) -> list[Path]:
    return [directory / name for directory in directories if os.path.lexists(directory / name)]
