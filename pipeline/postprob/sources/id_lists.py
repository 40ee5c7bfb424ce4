"""Read a list of ids."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from postprob.schema.errors import InputError
from postprob.schema.names import canonicalize_id
from postprob.sources.request import ReadRequest
from postprob.sources.source import Source, open_sources
from postprob_primitives import buffers


def read_id_list(data: object, id_column: str, file_options: Mapping[str, Any]) -> pa.Array:
    """Return the distinct ids of a list or a set, of a table's `id_column`, or of a file that has one on each line."""
    if isinstance(data, list | tuple | set | frozenset | range) and not any(isinstance(item, Mapping) for item in data):
        return buffers.from_strings(list(dict.fromkeys(filter(None, map(canonicalize_id, data)))))
    id_arrays = [ids for source in open_sources(data) for ids in _read_source_ids(source, id_column, file_options)]
    return pa.chunked_array(id_arrays, pa.string()).unique()


def _read_source_ids(source: Source, id_column: str, file_options: Mapping[str, Any]) -> list[pa.Array]:
    try:
        request = ReadRequest(id=id_column, skip_undeclared=True, **file_options)
        return [chunk.ids for chunk in source.read_chunks(request)]
    except InputError as error:
        if not source.size_bytes:
            raise
        try:
            chunks = list(source.read_chunks(ReadRequest(id="1", **{**file_options, "header": False})))
        except InputError:
            raise error from None
        if any(chunk.columns for chunk in chunks):  # With several columns, the first need not be the id.
            raise
        return [chunk.ids for chunk in chunks]
