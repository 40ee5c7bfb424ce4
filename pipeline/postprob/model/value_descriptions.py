"""What a kind of characteristic uses to describe an input's values as text, for `explain`."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from postprob_actors.messages import ABSENT
from postprob_actors.plan import Plan, Term
from postprob_primitives.jit import Array

TextLookup = Callable[[float], str | None]
"""Returns the category, word or sparse entry that has a hash, or None if it is not found."""
TreePath = tuple[int, Array, Array]
"""The label count when the tree was grown, the nodes from its root to the input's leaf, and their tests' outcomes."""


class Description(NamedTuple):
    """The `name` and `value` of one characteristic in an explanation."""

    name: str
    value: str


@dataclass(frozen=True)
class ExplanationContext:
    plan: Plan
    patterns: tuple[str, ...]
    values: Array
    """The explained input's value for each of `plan.values`."""
    tree_paths: Mapping[int, TreePath]
    """Keyed by the index in `plan.characteristics`."""
    find_text: TextLookup

    def describe_term(self, term: Term) -> str:
        """Describe the term's value with its bin, as in "width = 1.5 (from 1, below 2)"."""
        value = float(self.values[term.value])
        if math.isnan(value) or not (term.levels or term.edges):
            return self.describe_value(term.value)
        if term.levels:
            level = math.floor(value * term.levels + term.offset) + 1
            level_count = math.ceil(term.levels + term.offset)
            ranked_index = self.plan.values[term.value].source
            return f"{self.describe_value(ranked_index)} (level {level} of {level_count} by rank)"
        bin_index = bisect_right(term.edges, value)
        bounds = []
        if bin_index > 0:
            bounds.append(f"from {term.edges[bin_index - 1]:g}")
        if bin_index < len(term.edges):
            bounds.append(f"below {term.edges[bin_index]:g}")
        return f"{self.describe_value(term.value)} ({', '.join(bounds)})"

    def describe_value(self, value_index: int) -> str:
        """Describe one value of the input, as in "colour = red"."""
        name = self.plan.values[value_index].name
        value = float(self.values[value_index])
        value_type = self.plan.values[value_index].value_type
        if value == ABSENT:
            return f"{name} has no {'key' if value_type == 'key' else 'word'} here"
        if math.isnan(value):
            return f"{name} is missing"
        relation = "has" if value_type in ("word", "key") else "="
        return f"{name} {relation} {self.format_value(value_index, value)}"

    def format_value(self, value_index: int, value: float) -> str:
        """Format `value` according to the type of `plan.values[value_index]`. A hash without text is shown in hex."""
        value_type = self.plan.values[value_index].value_type
        if value_type == "number":
            return f"{value:.10g}"
        if value_type == "pattern":
            return self.patterns[int(value)]
        return self.find_text(value) or f"#{hash(value) & 0xFFFFFF:06x}"


@dataclass
class Condition:
    """The conjunction of several constraints on one value."""

    low: float = -math.inf
    """The exclusive lower bound."""
    high: float = math.inf
    """The inclusive upper bound."""
    predicate: str = ""
    """A constraint that supersedes all others, such as "= red" or "is missing"."""
    excluded_values: list[str] = field(default_factory=list)

    def add_bound(self, limit: float, above: bool) -> None:
        """Add the constraint value > `limit` if `above` is true, and otherwise value <= `limit`."""
        if above:
            self.low = max(self.low, limit)
        else:
            self.high = min(self.high, limit)

    def describe_subject(self, subject: str) -> str:
        """Format the condition for the value that is named `subject`."""
        if self.predicate:
            return f"{subject} {self.predicate}"
        if self.excluded_values:
            return f"{subject} ≠ {', '.join(dict.fromkeys(self.excluded_values))}"
        has_low = self.low > -math.inf
        has_high = self.high < math.inf
        if has_low and has_high:
            return f"{self.low:.6g} < {subject} ≤ {self.high:.6g}"
        if has_high:
            return f"{subject} ≤ {self.high:.6g}"
        if has_low:
            return f"{subject} > {self.low:.6g}"
        return f"{subject} is given"
