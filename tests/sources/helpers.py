"""Read a whole source into Python values, or up to its first error."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

from postprob.schema.errors import InputError
from postprob.sources import ReadRequest, open_sources

SHARED_DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"
requires_shared_data = pytest.mark.skipif(not SHARED_DATA_DIRECTORY.is_dir(), reason="../shared/data is absent")


@dataclass
class Table:
    """The kind and the values of each input column, and the labels."""

    kinds: dict[str, str]
    values: dict[str, list]
    labels: list

    def __getitem__(self, column_name):
        return self.values[column_name]


class ReadFailure(NamedTuple):
    row_count: int
    """The number of rows that were yielded before the error."""
    message: str


def read_chunks(data, **request_fields):
    return [chunk for source in open_sources(data) for chunk in source.read_chunks(ReadRequest(**request_fields))]


def read_table(data, **request_fields):
    """Read all rows. A column has None in the rows that precede its declaration."""
    chunks = read_chunks(data, **request_fields)
    columns = chunks[-1].columns if chunks else {}
    values = {name: [] for name in columns}
    for chunk in chunks:
        chunk.inputs.validate(full=True)
        for name in columns:
            values[name] += chunk.inputs[name].to_pylist() if name in chunk.columns else [None] * chunk.row_count
    labels = [label for chunk in chunks if chunk.labels is not None for label in chunk.labels.to_pylist()]
    return Table({name: column.kind for name, column in columns.items()}, values, labels)


def read_until_error(data, **request_fields):
    """Return the `ReadFailure` for `data`. Fail the test if reading it raises no `InputError`."""
    row_count = 0
    try:
        for source in open_sources(data):
            for chunk in source.read_chunks(ReadRequest(**request_fields)):
                row_count += chunk.row_count
    except InputError as error:
        return ReadFailure(row_count, str(error))
    pytest.fail("expected InputError, but the data was read without an error")
