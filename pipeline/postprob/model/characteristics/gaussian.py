"""The `gaussian` kind: a multivariate normal density for each pattern, with learned or given parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from postprob.model.characteristics.base import Characteristic
from postprob.model.fields import MemoryLength, PositiveFloat, StrictModel
from postprob.model.limits import FixedMemoryBudget, format_megabytes, limit_magnitude
from postprob.model.planning_context import Bins, PlanningContext
from postprob.model.probabilities import ByName, order_by_patterns
from postprob.model.value_descriptions import Description, ExplanationContext
from postprob.schema.columns import Column
from postprob.schema.errors import ModelError
from postprob_actors import budget
from postprob_actors.plan import GaussianCharacteristic
from postprob_primitives.jit import Array

_MAX_VALUE_COUNT = 1024
_MAX_DESCRIBED_VALUE_COUNT = 8
_UNRANKED_BINS = Bins(edges=(0.0,))
"""A Gaussian reads raw values. Bins with an edge keep the context from adding a rank that nothing would use."""

# Within these limits, the squared distance of an input of similar magnitude is finite.
_Mean = Annotated[float, limit_magnitude(0, 1e50)]
_Covariance = Annotated[float, limit_magnitude(1e-100, 1e100)]


class GaussianParameters(StrictModel):
    mean: _Mean | list[_Mean]
    variance: _Covariance | list[_Covariance] | list[list[_Covariance]]
    """One variance for all dimensions, a diagonal, or a covariance matrix."""


class Gaussian(Characteristic):
    example = [{"kind": "gaussian", "columns": ["length", "width"]}]
    accepts_characteristics = True

    kind: Literal["gaussian"]
    columns: Annotated[list[str], Field(min_length=1)]
    covariance: Literal["spherical", "diagonal", "shared", "per-pattern"] = "per-pattern"
    shrinkage: Annotated[PositiveFloat, limit_magnitude(1e-12, 10**15)] = 1
    memory: MemoryLength = 0
    clip: Annotated[float, Field(gt=0, le=1000), limit_magnitude(0.001, 1000)] = 1000
    indicators: Annotated[int, Field(ge=0, le=1024)] = 0
    given: ByName[GaussianParameters] | None = None

    def list_dependencies(self) -> list[str]:
        return list(self.columns)

    def list_pattern_tables(self) -> Iterator[Mapping[str, Any]]:
        if self.given:
            yield self.given

    def get_implied_columns(self, column_names: Sequence[str]) -> dict[str, Column]:
        """Infer from the length of the given means whether the columns are numbers or a single array."""
        if not self.given or list(column_names) != self.columns:
            return {}
        dimension_count = max(np.size(parameters.mean) for parameters in self.given.values())
        if dimension_count == len(column_names):
            return dict.fromkeys(column_names, Column("number"))
        if len(column_names) == 1:
            return {column_names[0]: Column("array", (dimension_count,))}
        return {}

    def plan_characteristics(self, context: PlanningContext) -> list[GaussianCharacteristic]:
        parts = (part for name in dict.fromkeys(self.columns) for part in context.resolve_parts(name, _UNRANKED_BINS))
        value_indices = context.list_raw_indices(parts)
        number_indices = tuple(index for index in value_indices if context.values[index].value_type == "number")
        category_indices = tuple(index for index in value_indices if context.values[index].value_type != "number")
        if category_indices and (self.given or not self.indicators):
            name = context.values[category_indices[0]].name
            remedy = f'Leave it out, or declare it under [columns]: "{name}" = "number".'
            raise ModelError(f'needs numbers, and "{name}" is not read as one', remedy)
        if not 1 <= len(value_indices) <= _MAX_VALUE_COUNT:
            raise ModelError(f"has {len(value_indices)} columns", f"Give it from 1 to {_MAX_VALUE_COUNT}.")
        context.values.add_tree_features(value_indices)
        planned = GaussianCharacteristic(
            name=self.get_name(),
            values=number_indices,
            covariance="per-pattern" if self.given else self.covariance,
            shrinkage=self.shrinkage,
            memory=self.memory,
            clip=self.clip,
            family=self.get_name(),
            categories=category_indices,
            indicators=self.indicators if category_indices else 0,
        )
        if context.fixed_memory:
            _reserve_memory(planned, len(context.patterns), context.fixed_memory)
        if self.given:
            planned = replace(planned, given=_stack_parameters(self.given, len(number_indices), context.patterns))
        return [planned]

    def describe_input(self, index: int, context: ExplanationContext) -> Description:
        planned = context.plan.characteristics[index]
        assert isinstance(planned, GaussianCharacteristic)
        descriptions = list(map(context.describe_value, planned.values[:_MAX_DESCRIBED_VALUE_COUNT]))
        if len(planned.values) > _MAX_DESCRIBED_VALUE_COUNT:
            descriptions.append("...")
        return Description(planned.name, ", ".join(descriptions))


def _reserve_memory(gaussian: GaussianCharacteristic, pattern_count: int, fixed_memory: FixedMemoryBudget) -> None:
    """Raise `ModelError` if `gaussian` would exceed the budget of all Gaussians, and so abstain, from the start."""
    byte_count = budget.estimate_gaussian_bytes(gaussian, budget.compute_pattern_capacity(pattern_count))
    budget_bytes = budget.compute_component_bytes(fixed_memory.memory, "gaussians")
    if byte_count > budget_bytes:
        raise ModelError(
            f"needs {format_megabytes(byte_count)}, and memory leaves {format_megabytes(budget_bytes)} for Gaussians",
            'Reduce columns or indicators, use covariance = "diagonal", or raise memory.',
        )
    fixed_memory.reserve_bytes(byte_count, "columns or indicators")


def _stack_parameters(
    given: Mapping[str, GaussianParameters], dimension_count: int, patterns: Sequence[str]
) -> tuple[Array, Array]:
    """Return the means and the covariance matrices, both indexed by pattern."""
    means = np.empty((len(patterns), dimension_count))
    covariances = np.empty((len(patterns), dimension_count, dimension_count))
    for index, parameters in enumerate(order_by_patterns(given, patterns, "given")):
        try:
            means[index] = np.reshape(parameters.mean, dimension_count)
            covariances[index] = _build_covariance_matrix(np.array(parameters.variance), dimension_count)
        except ValueError:
            raise ModelError(
                f"given.{patterns[index]} is not a Gaussian in {dimension_count} dimensions",
                f"Give {dimension_count} means, and a positive variance, {dimension_count} of them, "
                "or a symmetric positive definite matrix.",
            ) from None
    return means, covariances


def _build_covariance_matrix(variance: Array, dimension_count: int) -> Array:
    """Expand `variance` to a matrix. Raise `ValueError` unless it is symmetric, positive definite and of that size."""
    if variance.ndim == 2:
        matrix = variance.reshape(dimension_count, dimension_count)
    else:
        matrix = np.diag(np.broadcast_to(variance, dimension_count))
    if (matrix != matrix.T).any():
        raise ValueError("the covariance matrix is not symmetric")
    np.linalg.cholesky(matrix)  # Raises LinAlgError, a ValueError, unless the matrix is positive definite.
    return matrix
