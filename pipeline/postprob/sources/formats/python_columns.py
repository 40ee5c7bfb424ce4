"""Convert a column of Python objects to cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from postprob.schema.scalars import to_builtin
from postprob.sources.cells import Cells
from postprob.sources.mixed_cells import MixedCells
from postprob_primitives import buffers


def convert_python_column(values: Sequence[Any]) -> Cells:
    """Like `Cells.from_python`, but a float among strings keeps its value whatever decimal mark the strings use."""
    cells = Cells.from_python(values)
    if not cells.is_untyped:
        return cells
    floats = [value if type(value) is float else None for value in map(to_builtin, values)]
    return MixedCells(cells.values, is_untyped=True, numbers=buffers.from_optional(floats, np.float64))
