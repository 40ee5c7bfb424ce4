"""The `image` kind: a code for each cell, zone, projection or random tuple of cells of an array or a board."""

import math
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from postprob.model.array_cells import CellGroups, check_cell_count, format_position, split_into_blocks
from postprob.model.characteristics.base import BinnedKind
from postprob.model.fields import SmallCount
from postprob.model.planning_context import Part, PlanningContext, join_parts
from postprob.model.sampling import sample_indices
from postprob.schema.errors import ModelError

_DEFAULT_ZONES_PER_AXIS = 4
_BYTES_PER_CELL_INDEX = 4


class Image(BinnedKind):
    example = [{"kind": "image", "column": "picture", "shape": [4, 4], "use": "zones", "zones": [2, 2]}]

    kind: Literal["image"]
    column: str | None = None
    """An array column."""
    columns: list[str] = []
    """One column for each cell, in row-major order."""
    shape: Annotated[list[SmallCount], Field(max_length=8)] = []
    use: Literal["cells", "zones", "projections", "tuples"] = "cells"
    zones: list[SmallCount] = []
    """The number of zones along each axis."""
    tuples: SmallCount = 32
    size: Annotated[int, Field(ge=1, le=64)] = 6
    """The number of cells in a tuple."""

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        if (self.column is None) == (not self.columns):
            raise ModelError("needs either column or columns", "Name one array column, or a column for each cell.")
        if self.zones and self.use != "zones":
            raise ModelError("has zones that it does not use", 'Add use = "zones".')
        return self

    def get_default_name(self) -> str:
        return f"{self.use} of {self.column or 'the image'}"

    def list_dependencies(self) -> list[str]:
        return list(self.columns) if self.column is None else [self.column]

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        shape = self._resolve_shape(context)
        grouping_count = len(shape) if self.use == "projections" else 1
        context.reserve_bytes(_BYTES_PER_CELL_INDEX * math.prod(shape) * grouping_count, "shape")
        match self.use:
            case "cells":
                return self._plan_single_cells(context, split_into_blocks(shape, shape, "cells"))
            case "zones":
                zone_counts = np.minimum(self.zones or _DEFAULT_ZONES_PER_AXIS, shape).tolist()
                return self._plan_cell_sums(context, split_into_blocks(shape, zone_counts, "zones"))
            case "projections":
                return self._plan_cell_sums(context, _split_into_projections(shape))
            case "tuples":
                return self._plan_tuples(context, shape)

    def _resolve_shape(self, context: PlanningContext) -> tuple[int, ...]:
        data_shape: tuple[int, ...] | None = (len(self.columns),)
        if self.column:
            context.check_column_kind(self.column, "array")
            data_shape = context.columns[self.column].shape
        shape = tuple(self.shape) or data_shape
        if not shape or (data_shape and math.prod(shape) != math.prod(data_shape)):
            raise ModelError("has a shape that does not fit its cells", "Give shape = [rows, columns] for all cells.")
        if self.zones and len(self.zones) != len(shape):
            raise ModelError("has zones that do not fit its shape", f"Give a number for each of {len(shape)} axes.")
        check_cell_count(shape)
        return shape

    def _plan_tuples(self, context: PlanningContext, shape: tuple[int, ...]) -> list[Part]:
        rng = context.create_rng(self.get_name())
        cell_count = math.prod(shape)
        cell_tuples = [sample_indices(rng, cell_count, min(self.size, cell_count)) for _ in range(self.tuples)]
        used_cells = dict.fromkeys(cell for cell_tuple in cell_tuples for cell in cell_tuple)
        groups = {format_position(np.unravel_index(cell, shape)): np.array([cell]) for cell in used_cells}
        part_by_cell = dict(zip(used_cells, self._plan_single_cells(context, groups), strict=True))
        return [
            join_parts([part_by_cell[cell] for cell in cell_tuple], f" {number}")
            for number, cell_tuple in enumerate(cell_tuples, 1)
        ]

    def _plan_single_cells(self, context: PlanningContext, groups: CellGroups) -> list[Part]:
        """Return a part for each one-cell group. A cell that has its own column need not be a number."""
        if not self.columns:
            return self._plan_cell_sums(context, groups)
        for column in self.columns:
            context.check_column_kind(column, "number", "category", "text")
        return [
            replace(context.resolve_parts(self.columns[cell], self.bins)[0], suffix=suffix)
            for suffix, [cell] in groups.items()
        ]

    def _plan_cell_sums(self, context: PlanningContext, groups: CellGroups) -> list[Part]:
        for column in self.columns:
            context.check_column_kind(column, "number")
        return context.plan_cell_sums(self.list_dependencies(), self.get_name(), groups, self.bins)


def _split_into_projections(shape: tuple[int, ...]) -> CellGroups:
    """Group the cells by their index along each axis: for a matrix, into its rows and then into its columns."""
    cells = np.arange(math.prod(shape)).reshape(shape)
    return {
        f", axis {axis + 1} at {index + 1}": cells.take(index, axis).ravel()
        for axis, length in enumerate(shape)
        for index in range(length)
    }
