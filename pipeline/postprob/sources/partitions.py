"""Partition columns, whose value is the same in all rows of a file and is stored outside it, as in country=DE/."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from postprob.schema.columns import ColumnKind
from postprob.sources.cells import Cells
from postprob.sources.kind_inference import find_first_value, infer_column
from postprob_primitives import buffers

HIVE_DIRECTORY_REGEX = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class PartitionValue:
    """The value of one column in all rows of a file. A column that the file itself holds takes precedence."""

    name: str
    value: Any
    text_kind: ColumnKind | None = None
    """The kind of the column if `value` is text from a path, and None if `value` has its own type."""
    is_optional: bool = False
    """Whether it is a column only if the request names it. A path may contain an unrelated directory such as seed=1."""

    def build_cells(self, row_count: int) -> Cells:
        if self.text_kind is None:
            cells = Cells.from_python([self.value])
        else:
            cells = replace(Cells.from_text(buffers.from_strings([self.value])), declared_kind=self.text_kind)
        values = cells.values.dictionary_encode() if cells.has_strings and cells.values[0].is_valid else cells.values
        return replace(cells, values=values.take(buffers.from_numpy(np.zeros(row_count, np.int32))))


def parse_hive_partitions(paths: Sequence[str], base_directories: Sequence[str]) -> list[tuple[PartitionValue, ...]]:
    """Return the values in the NAME=VALUE directories of each path.

    A column is optional unless it is below the path's entry in `base_directories`, or differs between the paths.
    """
    texts_by_path = [_parse_directories(PurePosixPath(path).parent.parts) for path in paths]
    distinct_texts: defaultdict[str, dict[str | None, None]] = defaultdict(dict)  # The values are ordered sets.
    nested_names: set[str] = set()
    for path, base_directory, text_by_name in zip(paths, base_directories, texts_by_path, strict=True):
        if text_by_name:
            nested_names.update(
                _parse_directories(PurePosixPath(path).parts[len(PurePosixPath(base_directory).parts) : -1])
            )
        for name, text in text_by_name.items():
            distinct_texts[name][text] = None
    kind_by_name = {name: _infer_kind(list(texts)) for name, texts in distinct_texts.items()}
    optional_names = {name for name, texts in distinct_texts.items() if len(texts) == 1} - nested_names
    return [
        tuple(PartitionValue(name, text, kind_by_name[name], name in optional_names) for name, text in texts.items())
        for texts in texts_by_path
    ]


def _parse_directories(directory_names: Sequence[str]) -> dict[str, str | None]:
    matches = filter(None, map(HIVE_DIRECTORY_REGEX.fullmatch, directory_names))
    return {unquote(match[1]): None if match[2] == _HIVE_NULL else unquote(match[2]) for match in matches}


def _infer_kind(texts: list[str | None]) -> ColumnKind:
    """Infer the kind from all files, because the first file's value, such as 12 before 007, may mislead."""
    cells = Cells.from_text(buffers.from_strings(texts))
    first_row = find_first_value(cells)
    kind = "category" if first_row is None else infer_column(cells[first_row:]).kind
    return kind if kind in ("number", "time") else "category"
