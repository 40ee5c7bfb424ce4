"""Prior knowledge: the `[[characteristic.known]]` table, and its conversion to the form that the stores use."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from postprob.model.fields import NonNegativeFloat, PositiveFloat, StrictModel
from postprob.model.limits import limit_magnitude
from postprob.model.planning_context import PlanningContext
from postprob.model.probabilities import (
    MIN_PROBABILITY,
    SUMMATION_MARGIN,
    ByName,
    Probabilities,
    Probability,
    order_by_patterns,
)
from postprob.schema.errors import ModelError, suggest_names
from postprob.schema.names import canonicalize_name
from postprob_actors.plan import PriorKnowledge, Term

CellValue = str | Annotated[int, Field(ge=-(1 << 63), lt=1 << 64)] | float | bool

_RANGE_TOLERANCE = 1e-9 + SUMMATION_MARGIN


class KnownValue(StrictModel):
    """Prior knowledge of one value: exactly one of `probabilities`, `range` and `likelihoods`."""

    value: CellValue | list[CellValue]
    probabilities: Probabilities | None = None
    weight: Annotated[PositiveFloat, limit_magnitude(1e-12, 10**15)] | None = None
    """Makes `probabilities` an estimate that counts as this many events."""
    under: Probabilities | None = None
    """The priors under which `probabilities` is stated."""
    range: ByName[tuple[Probability, Probability]] | None = None
    likelihoods: ByName[Annotated[NonNegativeFloat, limit_magnitude(MIN_PROBABILITY, 10**15)]] | None = None

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        if sum(table is not None for table in (self.probabilities, self.range, self.likelihoods)) != 1:
            raise ModelError("needs exactly one of probabilities, range and likelihoods", "Keep one of them.")
        if ((self.weight or self.under) and not self.probabilities) or (self.weight and self.under):
            raise ModelError("has a misplaced weight or under", "Give at most one of them, beside probabilities.")
        if self.under and min(self.under.values()) == 0:
            raise ModelError("is stated under a prior of 0", "Give every pattern a prior above 0 in `under`.")
        if self.range and not _contains_distribution(list(self.range.values())):
            raise ModelError(
                "has ranges that no probabilities satisfy",
                "Write each as [low, high], so that probabilities within the ranges can sum to 1.",
            )
        return self

    @property
    def pattern_table(self) -> Mapping[str, Any]:
        return self.probabilities or self.range or self.likelihoods or {}


def _contains_distribution(ranges: Sequence[tuple[float, float]]) -> bool:
    return (
        all(low <= high for low, high in ranges)
        and math.fsum(low for low, _ in ranges) <= 1 + _RANGE_TOLERANCE
        and math.fsum(high for _, high in ranges) >= 1 - _RANGE_TOLERANCE
    )


def build_prior_knowledge(
    entries: Sequence[KnownValue], declared_values: Sequence[CellValue], terms: Sequence[Term], context: PlanningContext
) -> tuple[PriorKnowledge, ...]:
    """Convert the `entries` of a characteristic with these `terms`. Any `declared_values` are the only ones allowed."""
    declared_names = [canonicalize_name(value) or "" for value in declared_values]
    declared_hashes = set(map(context.hash_category, declared_names)) if entries else set()
    knowledge_by_code: dict[tuple[float, ...], PriorKnowledge] = {}
    for entry in entries:
        cells = entry.value if isinstance(entry.value, list) else [entry.value]
        location = f"known for {entry.value!r}:"
        if len(cells) != len(terms):
            remedy = f"Give a list of {len(terms)}, in the order of `of`."
            raise ModelError(f"{location} the value has {len(cells)} elements", remedy)
        if declared_names and context.hash_category(canonicalize_name(cells[0]) or "") not in declared_hashes:
            raise ModelError(f"{location} the value is not in `values`", suggest_names(str(cells[0]), declared_names))
        values = tuple(_encode_cell(cell, term, context, location) for cell, term in zip(cells, terms, strict=True))
        code = tuple(
            bisect_right(term.edges, value) if term.edges else value for value, term in zip(values, terms, strict=True)
        )
        if code in knowledge_by_code:
            raise ModelError(f"{location} the value is given twice", "Keep one entry for it.")
        knowledge_by_code[code] = _convert_entry(entry, values, context.patterns, location)
    return tuple(knowledge_by_code.values())


def _encode_cell(cell: CellValue, term: Term, context: PlanningContext, location: str) -> float:
    """Return the number that the actors hold for `cell`. For a level, that is the rank in the middle of the level."""
    if cell == "":
        return math.nan
    value_type = context.values[term.value].value_type
    if value_type == "pattern":
        pattern = canonicalize_name(cell)
        if pattern not in context.patterns:
            raise ModelError(f"{location} the value is not a pattern", f"The patterns: {', '.join(context.patterns)}.")
        return float(context.patterns.index(pattern))
    if value_type != "number":
        return context.hash_category(canonicalize_name(cell))
    if isinstance(cell, str) or (term.levels and cell not in range(1, int(term.levels) + 1)):
        raise ModelError(f"{location} the value identifies no bin", "Give a number in the bin, or a level from 1 up.")
    return (cell - 0.5 - term.offset) / term.levels if term.levels else float(cell)


def _convert_entry(
    entry: KnownValue, values: tuple[float, ...], patterns: Sequence[str], location: str
) -> PriorKnowledge:
    if entry.range is not None:
        lows, highs = zip(*order_by_patterns(entry.range, patterns, f"{location} range"), strict=True)
        return PriorKnowledge(values, "range", lows, highs)
    if entry.likelihoods is not None:
        likelihoods = order_by_patterns(entry.likelihoods, patterns, f"{location} likelihoods")
        return PriorKnowledge(values, "likelihood", likelihoods)
    probabilities = order_by_patterns(entry.probabilities or {}, patterns, f"{location} probabilities")
    if entry.weight:
        return PriorKnowledge(values, "estimate", probabilities, weight=entry.weight)
    stated_priors = order_by_patterns(entry.under, patterns, f"{location} under") if entry.under else ()
    return PriorKnowledge(values, "exact", probabilities, stated_priors)
