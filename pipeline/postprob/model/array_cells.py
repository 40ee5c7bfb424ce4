"""Groups of the cells of an array. A cell's index is its position in row-major order."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np

from postprob.model.value_table import MAX_PLAN_SIZE
from postprob.schema.errors import ModelError
from postprob_primitives.jit import Array

CellGroups = Mapping[str, Array]
"""The cell indices of each group, keyed by the suffix of the group's name."""

_MAX_CELL_COUNT = 1 << 22


def check_cell_count(shape: Sequence[int]) -> None:
    if math.prod(shape) > _MAX_CELL_COUNT:
        raise ModelError(f"has over {_MAX_CELL_COUNT:,} cells", "Use a smaller image.")


def split_into_blocks(shape: Sequence[int], block_counts: Sequence[int], block_noun: str) -> CellGroups:
    """Split each axis into `block_counts[axis]` nearly equal ranges. `block_noun` names the blocks in an error."""
    if math.prod(block_counts) > MAX_PLAN_SIZE:
        raise ModelError(f"has over {MAX_PLAN_SIZE:,} {block_noun}", "Use a few zones, projections or tuples.")
    cells = np.arange(math.prod(shape)).reshape(shape)
    axis_ranges = [np.array_split(np.arange(length), count) for length, count in zip(shape, block_counts, strict=True)]
    groups = {}
    for position, ranges in zip(product(*map(range, block_counts)), product(*axis_ranges), strict=True):
        groups[format_position(position)] = cells[np.ix_(*ranges)].ravel()
    return groups


def format_position(position: Iterable[int | np.integer]) -> str:
    """Format a position as the suffix of a name, counted from 1: `(0, 2)` gives " [1, 3]"."""
    return f" [{', '.join(str(index + 1) for index in position)}]"
