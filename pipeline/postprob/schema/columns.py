"""The kind of a column, as the log declares it, and the Arrow type in which each kind is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

ColumnKind = Literal["number", "category", "text", "time", "array", "sparse"]

DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())
ARROW_TYPES: dict[ColumnKind, pa.DataType] = {
    "number": pa.float64(),
    "category": DICTIONARY_TYPE,
    "text": pa.string(),
    "time": pa.timestamp("us"),
    "array": pa.list_(pa.float64()),
    "sparse": pa.string(),  # A JSON object with sorted keys, whose values are numbers or strings.
}


@dataclass(frozen=True)
class Column:
    """A column's declaration. An array is stored flattened, and its `shape` is None if the lengths vary."""

    kind: ColumnKind
    shape: tuple[int, ...] | None = None


def build_arrow_schema(columns: Mapping[str, Column]) -> pa.Schema:
    return pa.schema([(name, ARROW_TYPES[column.kind]) for name, column in columns.items()])
