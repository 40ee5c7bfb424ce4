"""List the files of the local file system and of a `pyarrow.fs` file system through one interface."""

import glob
import os
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from postprob.schema.errors import InputError, suggest_names


class LocalTree:
    """The local files at and around `path`, which may be a glob."""

    filesystem: Any = None
    uri: str | None = None

    def __init__(self, location: str) -> None:
        self.path = os.path.expanduser(location)  # noqa: PTH111 (Path would normalize the name.)

    def format_name(self, path: str) -> str:
        return path

    def make_absolute(self, path: str) -> str:
        return os.path.abspath(path)  # noqa: PTH100 (Path.resolve would follow symbolic links.)

    def is_glob(self, path: str) -> bool:
        return glob.escape(path) != path and not os.path.exists(path)  # noqa: PTH110

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises PermissionError, and accepts "".)

    def check_file_exists(self, path: str) -> None:
        if not os.path.exists(path):  # noqa: PTH110
            parent = Path(path).parent
            sibling_names = [entry.name for entry in parent.iterdir()] if parent.is_dir() else []
            remedy = suggest_names(Path(path).name, sibling_names) or "Check the path."
            raise InputError(f"{path}: there is no such file", remedy)

    def list_files(self, directory: str) -> list[str]:
        """Return the paths of the files at any depth below `directory`."""
        return [str(entry) for entry in Path(directory).rglob("*") if entry.is_file()]

    def expand_glob(self, base_directory: str) -> list[str]:
        """Return the files and the directories that match `path`."""
        matches = glob.glob(self.path, recursive=True)  # noqa: PTH207 (Path.glob rejects an absolute pattern.)
        return [match for match in matches if Path(match).is_file() or Path(match).is_dir()]


class RemoteTree:
    """The files at and around a URI. It lists a directory once, because each request may take a long time."""

    def __init__(self, uri: str) -> None:
        from pyarrow import fs

        self.uri = uri
        self.filesystem, path = fs.FileSystem.from_uri(uri)
        self.path: str = path
        self._listed_directory: PurePosixPath | None = None
        self._listed_files: list[str] = []
        self._subdirectories: set[str] = set()

    def format_name(self, path: str) -> str:
        return f"{self.uri.partition('://')[0]}://{path}"

    def make_absolute(self, path: str) -> str:
        return path

    def is_glob(self, path: str) -> bool:
        return "*" in path

    def is_directory(self, path: str) -> bool:
        if self._is_listed(path):
            return path in self._subdirectories
        try:
            return bool(self.filesystem.get_file_info(path).type.name == "Directory")
        except OSError:  # The credentials may not cover the ancestors of the URI.
            return False

    def check_file_exists(self, path: str) -> None:
        if not self.filesystem.get_file_info(path).is_file:
            raise InputError(f"{self.format_name(path)}: there is no such file", "Check the URI.")

    def list_files(self, directory: str) -> list[str]:
        """Return the paths of the files at any depth below `directory`."""
        from pyarrow import fs

        if self._is_listed(directory):
            return [path for path in self._listed_files if path.startswith(f"{directory}/")]
        entries = self.filesystem.get_file_info(fs.FileSelector(directory, recursive=True))
        paths = [entry.path for entry in entries if entry.is_file]
        if self._listed_directory is None:
            self._listed_directory, self._listed_files = PurePosixPath(directory), paths
            self._subdirectories = {str(parent) for path in paths for parent in PurePosixPath(path).parents}
        return paths

    def expand_glob(self, base_directory: str) -> list[str]:
        """Return the files and the directories that match `path`."""
        paths = [*self.list_files(base_directory), *self._subdirectories]
        # In fnmatch, "*" also matches "/". Without "**", a path must therefore have the depth of the pattern.
        candidates = (path for path in paths if "**" in self.path or path.count("/") == self.path.count("/"))
        return [path for path in candidates if fnmatchcase(path, self.path.replace("**/", "*"))]

    def _is_listed(self, path: str) -> bool:
        return self._listed_directory in PurePosixPath(path).parents


DirectoryTree = LocalTree | RemoteTree
