"""Limits on the size of an input, and the sizes of the blocks in which it is read."""

from postprob.schema.errors import InputError

MAX_COLUMN_COUNT = 10_000
MAX_LINE_BYTES = 16 * 2**20
MAX_ARRAY_SIZE = 2**20
"""The maximum number of elements in one cell of an array column."""

SAMPLE_ROWS = 1_000
"""The number of rows from which the kind of a column is inferred, in every format."""
HEADER_SEARCH_ROW_COUNT = 50
"""The number of leading rows that are searched for the header."""

MAX_BLOCK_ROW_COUNT = 2**20
ARROW_SEGMENT_BYTES = 24 * 2**20
"""The size of the text that Arrow parses in one call."""
PYTHON_SEGMENT_BYTES = 4 * 2**20
"""The size of the text that is parsed into Python objects at a time. They need about ten times as much memory."""

_BLOCK_BYTES = 32 * 2**20
_WIDE_BLOCK_BYTES = 48 * 2**20
_WIDE_BLOCK_ROW_COUNT = 2**15
_PYTHON_BLOCK_CELL_COUNT = 2**20


def check_column_count(source_name: str, column_count: int) -> None:
    """Raise `InputError` if `column_count` exceeds `MAX_COLUMN_COUNT`."""
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{source_name}: there are {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}",
            "Remove some columns, or store the numbers of a signal or an image in one array column.",
        )


def compute_block_row_count(bytes_per_row: float) -> int:
    """Return the number of rows in a block of Arrow arrays.

    Each column has a fixed cost per block, so a block of up to `_WIDE_BLOCK_ROW_COUNT` rows has a larger byte budget.
    """
    bytes_per_row = max(bytes_per_row, 1)
    wide_row_count = min(_WIDE_BLOCK_BYTES / bytes_per_row, _WIDE_BLOCK_ROW_COUNT)
    return min(MAX_BLOCK_ROW_COUNT, int(max(1, _BLOCK_BYTES / bytes_per_row, wide_row_count)))


def compute_python_block_row_count(column_count: int) -> int:
    """Return the number of rows in a block whose cells are held as Python objects."""
    return max(SAMPLE_ROWS, _PYTHON_BLOCK_CELL_COUNT // max(column_count, 16))
