"""Find the data files at a local path or a `pyarrow.fs` URI."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from postprob.schema.errors import InputError, redact_credentials
from postprob.sources.directory_trees import DirectoryTree, LocalTree, RemoteTree
from postprob.sources.file_formats import FILE_FORMATS, FORMAT_BY_SUFFIX, FileFormat
from postprob.sources.lake_tables import is_delta_table, list_delta_files
from postprob.sources.partitions import HIVE_DIRECTORY_REGEX, PartitionValue, parse_hive_partitions

STANDARD_INPUT_PATH = "-"
STANDARD_INPUT_NAME = "standard input"

_COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz", ".zip": "zip"}
_URI_SCHEME_REGEX = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_NON_DATA_NAME_REGEX = re.compile(r"\.|~\$|_[^=]*$")
"""Matches hidden files, spreadsheet lock files, and markers such as _SUCCESS, but not a partition such as _day=1."""
_SUFFIXLESS_PART_REGEX = re.compile(r"(part-\d+|\d{6,}_\d+)[^.]*")
"""Hadoop, Hive and Athena write their parts without a suffix."""


@dataclass(frozen=True)
class SourceFile:
    """A local file, a remote file or a pipe."""

    name: str
    """The name to show in messages. It contains no credentials."""
    path: str
    filesystem: Any = field(default=None, repr=False)
    """The `pyarrow.fs.FileSystem` of a URI, or None for a local path."""
    partition: tuple[PartitionValue, ...] = ()
    is_part: bool = False
    """Whether it is one of several files, and so may be empty."""

    @property
    def compression(self) -> str | None:
        return _COMPRESSION_BY_SUFFIX.get(PurePosixPath(self.path).suffix.lower())

    @property
    def suffix_format(self) -> FileFormat | None:
        """The format that the suffix indicates, ignoring a compression suffix, or None if the suffix is unknown."""
        path = PurePosixPath(self.path.lower())
        if self.compression:
            path = path.with_suffix("")
        return FORMAT_BY_SUFFIX.get(path.suffix)

    @property
    def format(self) -> str:
        """The name of `suffix_format` as sweep manifests store it, with "unnamed" for an unknown suffix."""
        file_format = self.suffix_format
        return "unnamed" if file_format is None else file_format.name

    @property
    def is_pipe(self) -> bool:
        return self.filesystem is None and (self.path == STANDARD_INPUT_PATH or not Path(self.path).is_file())

    @property
    def size_bytes(self) -> int:
        """The size of a local file, or 0 for a remote file or a pipe."""
        return 0 if self.filesystem or self.is_pipe else Path(self.path).stat().st_size

    def open(self) -> pa.NativeFile:
        """Open the file for random access, without decompressing it."""
        return self.filesystem.open_input_file(self.path) if self.filesystem else pa.OSFile(self.path)


def find_files(*locations: str) -> list[SourceFile]:
    """Return the files at paths, directories, globs or URIs. Those of one location are in natural order."""
    finder = _FileFinder(is_one_of_many=len(locations) > 1)
    files: list[SourceFile] = []
    base_directories: list[str] = []
    for location in locations:
        try:
            base_directory, found_files = finder.find_files(location)
        except InputError:
            raise
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InputError(
                f"{redact_credentials(location)} cannot be opened: {redact_credentials(str(error))}",
                "Check the path or URI, and that you have read permission.",
            ) from None
        files += found_files
        base_directories += [base_directory] * len(found_files)
    if not files:
        raise _create_no_files_error(locations[0])
    partitions = parse_hive_partitions([file.path for file in files], base_directories)
    return [
        replace(file, partition=file.partition or partition, is_part=len(files) > 1)
        for file, partition in zip(files, partitions, strict=True)
    ]


class _FileFinder:
    """Finds the files of one call's locations. It looks for a table in each directory, and loads each table, once."""

    def __init__(self, is_one_of_many: bool) -> None:
        self._is_one_of_many = is_one_of_many
        self._table_root_by_directory: dict[str, str | None] = {}
        self._delta_files_by_root: dict[str, dict[str, tuple[PartitionValue, ...]]] = {}

    def find_files(self, location: str) -> tuple[str, list[SourceFile]]:
        """Return the directory that `location` spells out, and the files."""
        if location == STANDARD_INPUT_PATH:
            return "", [SourceFile(STANDARD_INPUT_NAME, location)]
        tree = RemoteTree(location) if _URI_SCHEME_REGEX.match(location) else LocalTree(location)
        is_directory = False
        if tree.is_glob(tree.path):
            literal_parts = takewhile(lambda part: not tree.is_glob(part), PurePosixPath(tree.path).parts)
            base_directory = str(PurePosixPath(*literal_parts))
            paths = list({PurePosixPath(path): path for path in _expand_glob(tree, base_directory)}.values())
        elif is_directory := tree.is_directory(tree.path):
            base_directory = str(PurePosixPath(tree.path))
            paths = _list_data_files(tree, base_directory)
        else:
            tree.check_file_exists(tree.path)
            base_directory, paths = str(PurePosixPath(tree.path).parent), [tree.path]
            if not self._is_one_of_many:  # Several paths may come from a glob that the shell has expanded.
                return base_directory, [_create_file(tree, tree.path)]
        if not paths:
            raise _create_no_files_error(location)
        files = [_create_file(tree, path) for path in sorted(paths, key=_compute_natural_sort_key)]
        return base_directory, list(self._select_current_files(tree, files, base_directory if is_directory else None))

    def _select_current_files(
        self, tree: DirectoryTree, files: list[SourceFile], listed_directory: str | None
    ) -> Iterator[SourceFile]:
        """Yield `files`, but of those in a Delta table only the current ones, with the table's partition values."""
        files_by_root: dict[str | None, dict[str, SourceFile]] = {}
        for file in files:
            path = tree.make_absolute(file.path)
            files_by_root.setdefault(self._find_table_root(tree, PurePosixPath(path).parent), {})[path] = file
        for root, file_by_path in files_by_root.items():
            if root is None or all(file.format != "parquet" for file in file_by_path.values()):
                yield from file_by_path.values()
                continue
            if root not in self._delta_files_by_root:
                self._delta_files_by_root[root] = list_delta_files(root, tree.uri)
            for path, partition in self._delta_files_by_root[root].items():
                if path in file_by_path:
                    yield replace(file_by_path[path], partition=partition)
                elif listed_directory is not None and any(
                    PurePosixPath(inner_path).is_relative_to(tree.make_absolute(listed_directory))
                    for inner_path in (root, path)
                ):
                    problem = f"the Delta table {root} lists the file {path}, which is not in its directory"
                    raise InputError(problem, "Restore the file, or repair the table.")

    def _find_table_root(self, tree: DirectoryTree, directory: PurePosixPath) -> str | None:
        """Return the nearest of `directory` and its ancestors that is a Delta table."""
        if directory == directory.parent:
            return None
        key = tree.format_name(str(directory))
        if key not in self._table_root_by_directory:
            is_root = is_delta_table(str(directory), tree.is_directory, tree.list_files)
            root = str(directory) if is_root else self._find_table_root(tree, directory.parent)
            self._table_root_by_directory[key] = root
        return self._table_root_by_directory[key]


def _create_file(tree: DirectoryTree, path: str) -> SourceFile:
    return SourceFile(tree.format_name(path), path, tree.filesystem)


def _create_no_files_error(location: str) -> InputError:
    suffixes = ", ".join(file_format.suffixes[0] for file_format in FILE_FORMATS)
    return InputError(
        f"{redact_credentials(location)}: there are no data files", f"Data files end in one of {suffixes}."
    )


def _compute_natural_sort_key(path: str) -> tuple[list[Any], str]:
    """Order part-2 before part-10."""
    tokens = re.split(r"([0-9]+)", path)  # The tokens at odd indices are the runs of digits.
    return [int(token) if index % 2 else token.casefold() for index, token in enumerate(tokens)], path


def _list_data_files(tree: DirectoryTree, directory: str) -> list[str]:
    """Return the files with the name of a data file, unless part of their path below `directory` is hidden."""
    return [
        path
        for path in tree.list_files(directory)
        if _has_data_file_name(path)
        and not any(map(_NON_DATA_NAME_REGEX.match, PurePosixPath(path).relative_to(directory).parts))
    ]


def _has_data_file_name(path: str) -> bool:
    file = SourceFile(path, path)
    name = PurePosixPath(path).stem if file.compression else PurePosixPath(path).name
    return file.suffix_format is not None or bool(_SUFFIXLESS_PART_REGEX.fullmatch(name))


def _expand_glob(tree: DirectoryTree, base_directory: str) -> Iterator[str]:
    """Yield the matching files and those of matching partitions, except markers such as _SUCCESS and _temporary/."""
    literal_parts = set(PurePosixPath(tree.path).parts)
    for path in tree.expand_glob(base_directory):
        *directory_names, name = PurePosixPath(path).parts
        if any(_NON_DATA_NAME_REGEX.match(part) for part in set(directory_names) - literal_parts):
            continue
        if tree.is_directory(path):
            yield from _list_data_files(tree, path) if HIVE_DIRECTORY_REGEX.fullmatch(name) else ()
        elif _has_data_file_name(path) or name in literal_parts or not _NON_DATA_NAME_REGEX.match(name):
            yield path
