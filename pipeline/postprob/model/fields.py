"""The Pydantic base class and the bounded number types of a model file's tables."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from postprob.model.limits import limit_magnitude

SmallCount = Annotated[int, Field(ge=1, le=4096)]
NonNegativeFloat = Annotated[float, Field(ge=0, le=1e15)]
PositiveFloat = Annotated[float, Field(gt=0, le=1e15)]
PseudoCount = Annotated[PositiveFloat, limit_magnitude(1e-12, 1_000_000)]
"""A weight in events. Evidence is stored as float32, which a smaller weight underflows and a larger one rounds away."""
MemoryLength = Annotated[NonNegativeFloat, limit_magnitude(0.001, 10**15)]
"""A number of events to remember, or 0 for no limit."""


class StrictModel(BaseModel):
    """An immutable table that rejects unknown keys.

    A validator raises `ModelError` with a predicate such as "is empty", and the caller puts the key before it.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )
