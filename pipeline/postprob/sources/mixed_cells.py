"""Cells of a column in which some values are typed numbers and the others are text, as in a spreadsheet."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from postprob.schema.names import decode_dictionary
from postprob.sources.cells import Cells
from postprob_primitives import buffers


@dataclass(frozen=True)
class MixedCells(Cells):
    """`values` has the text of every cell. A typed number does not depend on the decimal mark, or indicate it."""

    numbers: pa.Array = field(kw_only=True)
    """The float64 value of each typed number, and null for any other cell."""

    @classmethod
    def from_values(cls, strings: Sequence[str | None], numbers: Sequence[float | None]) -> "MixedCells":
        values = Cells.from_text(buffers.from_strings(strings)).values
        return cls(values, is_untyped=True, numbers=buffers.from_optional(numbers, np.float64))

    def __getitem__(self, rows: slice) -> "MixedCells":
        return replace(self, values=self.values[rows], numbers=self.numbers[rows])


def get_text_values(cells: Cells) -> pa.Array:
    """Return the strings of `cells`, with null for each typed number."""
    if isinstance(cells, MixedCells):
        return buffers.set_null_unless(cells.values, ~buffers.get_validity_mask(cells.numbers))
    return cells.values


def filter_cells(cells: Cells, mask: pa.Array) -> Cells:
    """Return the cells where `mask` is true. No dictionary entry of a removed cell remains."""
    if isinstance(cells, MixedCells):
        cells = replace(cells, numbers=cells.numbers.filter(mask))
    return replace(cells, values=decode_dictionary(cells.values.filter(mask)))
