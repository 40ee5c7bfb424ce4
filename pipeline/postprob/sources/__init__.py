"""Read files, streams and in-memory tables as chunks of typed columns.

Data passes through three stages, so that the same events produce the same chunks in every format:

1. `source.open_sources` finds the files and selects a reader from `file_formats.FILE_FORMATS`.
2. The reader, a module of `formats`, yields `CellBlock`s of the columns that a `ColumnLayout` selects.
   `SourceLayout` adds partition columns, and `key_routing` decides which keys of sparse rows are columns.
3. `ChunkBuilder` infers the kind of each column (`kind_inference`), converts its cells to that kind (`conversion`),
   and yields `Chunk`s.
"""

from postprob.sources.chunk import Chunk
from postprob.sources.conversion import convert_row
from postprob.sources.files import STANDARD_INPUT_NAME
from postprob.sources.key_routing import OTHER_KEYS, KeyRoles, route_keys
from postprob.sources.kind_inference import infer_row_columns
from postprob.sources.notices import collect_notices
from postprob.sources.request import ReadRequest
from postprob.sources.source import Source, is_external_data, open_sources

__all__ = [
    "OTHER_KEYS",
    "STANDARD_INPUT_NAME",
    "Chunk",
    "KeyRoles",
    "ReadRequest",
    "Source",
    "collect_notices",
    "convert_row",
    "infer_row_columns",
    "is_external_data",
    "open_sources",
    "route_keys",
]
