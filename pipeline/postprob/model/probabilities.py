"""Tables that are keyed by pattern or by action, such as priors and losses."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from postprob.model.limits import limit_length, limit_magnitude
from postprob.schema.errors import ModelError
from postprob.schema.names import MAX_PATTERN_COUNT, canonicalize_name

T = TypeVar("T")


SUMMATION_MARGIN = 1e-12
"""Widens a tolerance on a sum of probabilities by more than the rounding error of the built-in `sum`.

Release 0.1.0 validated with `sum`, whose result depends on the Python version. A model is validated again whenever
its run is opened, so `math.fsum` must accept every model that any version accepted.
"""
_SUM_TOLERANCE = 0.0011 + SUMMATION_MARGIN
"""Allows thirds to be written as 0.333."""


def _canonicalize_keys(table: Any) -> Any:
    """Canonicalize the keys in the same way as labels, so that 1, 1.0 and "1" are one name."""
    if not isinstance(table, Mapping):
        return table
    canonical_table = {canonicalize_name(name): entry for name, entry in table.items()}
    if not canonical_table or None in canonical_table:
        raise ModelError("is empty, or has an entry without a name", "Give an entry for each pattern or action.")
    if len(canonical_table) < len(table):
        raise ModelError("has two spellings of one name", "Keep one: 1 and 1.0 are the same, as are true and TRUE.")
    return canonical_table


def _check_sum_is_one(table: dict[str, float]) -> dict[str, float]:
    total = math.fsum(table.values())
    if abs(total - 1) > _SUM_TOLERANCE:
        raise ModelError(f"sum to {total:g}, not 1", "Give every pattern's probability.")
    return table


ByName = Annotated[dict[str, T], BeforeValidator(_canonicalize_keys), limit_length(MAX_PATTERN_COUNT)]
MIN_PROBABILITY = 1e-20
"""The ratio of two nonzero probabilities or likelihoods must be a normal float32."""
Probability = Annotated[float, Field(ge=0, le=1), limit_magnitude(MIN_PROBABILITY, 1)]
Probabilities = Annotated[ByName[Probability], AfterValidator(_check_sum_is_one)]


def order_by_patterns(table: Mapping[str, T], patterns: Sequence[str], key: str) -> tuple[T, ...]:
    """Return the entries of `table` in the order of `patterns`. `key` locates the table in an error message."""
    remedy = f"Give an entry for every pattern, and for nothing else: {', '.join(patterns)}."
    for pattern in patterns:
        if pattern not in table:
            raise ModelError(f'{key} has no entry for the pattern "{pattern}"', remedy)
    for name in table:
        if name not in patterns:
            raise ModelError(f'{key} names "{name}", which is not among the patterns', remedy)
    return tuple(table[pattern] for pattern in patterns)
