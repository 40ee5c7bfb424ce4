"""Read the Arrow IPC file and stream formats. A Feather file is an IPC file."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from postprob.sources.cells import CellBlock
from postprob.sources.column_layout import ColumnLayout
from postprob.sources.files import SourceFile
from postprob.sources.formats.arrow_blocks import read_record_batches

_IPC_FILE_MAGIC_NUMBER = b"ARROW1"


def read_file(file: SourceFile, layout: ColumnLayout) -> Iterator[CellBlock]:
    """Yield the rows of `file`, validating each record batch before it is used."""
    with file.open() as stream:
        is_file_format = stream.read(len(_IPC_FILE_MAGIC_NUMBER)) == _IPC_FILE_MAGIC_NUMBER
        stream.seek(0)
        if is_file_format:
            reader = pa.ipc.open_file(stream)
            batch_count = reader.num_record_batches
            batches_with_progress = ((reader.get_batch(i), (i + 1) / batch_count) for i in range(batch_count))
        else:
            reader = pa.ipc.open_stream(stream)
            batches_with_progress = ((batch, stream.tell() / stream.size()) for batch in reader)
        progress = 0.0

        def validate_batches() -> Iterator[pa.RecordBatch]:
            nonlocal progress
            for batch, batch_progress in batches_with_progress:
                batch.validate(full=True)  # Arrow does not check the offsets, and corrupt ones crash the process.
                progress = batch_progress
                yield batch

        for block in read_record_batches(reader.schema, validate_batches(), layout, total_row_count=None):
            yield replace(block, progress=progress)
