"""A model in the form that the actors execute: plain data, with every name resolved to an index.

Declaring a column only appends to a plan, so values and characteristics keep their indices.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from postprob_actors.text.functions import CURRENT_TEXT_FUNCTIONS, TextFunctions
from postprob_primitives.jit import Array

LABEL = -1
"""The value index that refers to the label."""
NO_KEY = -1
"""The `Value.key` of a history that all inputs share."""
ValueType = Literal["number", "category", "word", "key", "pattern"]
"""A "word" is a bucket of a text, and a "key" is a bucket of a sparse column."""
ExtractionKind = Literal["number", "category", "time", "words", "sparse", "waveform", "sums", "own", "own-ordered"]
"""The kind "own" is a stateless plug-in, and "own-ordered" a stateful one."""


@dataclass(frozen=True)
class Value:
    """One float that is computed for each input. A category is represented by its hash."""

    name: str
    value_type: ValueType
    history_kind: Literal["", "rank", "earlier", "difference", "run"] = ""
    """How the tracker computes it from earlier rows. It is empty for a value that depends only on the input."""
    source: int = LABEL
    """The index of the value whose history is used."""
    lag: int = 1
    key: int = NO_KEY
    """The index of a value that groups the inputs, so that each group has a separate history."""


@dataclass(frozen=True)
class Extraction:
    """Specifies how to compute `value_count` consecutive values from the columns of one input."""

    kind: ExtractionKind
    columns: tuple[str, ...]
    first_value_index: int
    value_count: int = 1
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Term:
    """One component of a code: a value x, unchanged, binned by `edges`, or quantized to floor(levels * x + offset)."""

    value: int
    """The index of the value."""
    levels: float = 0
    offset: float = 0
    edges: tuple[float, ...] = ()


@dataclass(frozen=True)
class PriorKnowledge:
    """Prior knowledge about one code. `low` and `high` have an entry for each pattern."""

    values: tuple[float, ...]
    """The values that produce the code, one for each term."""
    kind: Literal["exact", "estimate", "range", "likelihood"]
    low: tuple[float, ...]
    """The probabilities, the likelihoods, or the lower bounds of a range."""
    high: tuple[float, ...] = ()
    """The upper bounds of a range, or the prior under which exact probabilities were stated."""
    weight: float = 0
    """The number of labels that an estimate is equivalent to."""


@dataclass(frozen=True)
class TreeSettings:
    """The settings of a randomized decision tree that is grown on recent labelled inputs. Its leaves are codes."""

    max_leaves: int
    min_split_size: int
    """The minimum number of inputs in a node that is split."""
    window: int
    """The maximum number of inputs that the tree is grown on."""
    lifetime: int
    """The upper limit on the nominal number of labels between two regrowths."""
    oblique: bool = False
    """Whether a node may test a weighted sum of several numbers."""
    candidate_count: int = 8
    """The number of random tests that are drawn for each node."""


@dataclass(frozen=True)
class CountedCharacteristic:
    """A characteristic that counts the labels of each of its codes."""

    name: str
    terms: tuple[Term, ...] = ()
    tree: TreeSettings | None = None
    variety: int | None = None
    """Richards' V_j, the number of distinct codes, if it is declared."""
    smoothing: float = 0
    memory: float = 0
    """If nonzero, the counts of a code are scaled down whenever their total exceeds this."""
    partitions: int = 1
    """The number of hash tables that the codes are divided among. Different shards can own them."""
    known: tuple[PriorKnowledge, ...] = ()
    family: str = ""
    """The characteristics of one family share a part of their learned weight."""


@dataclass(frozen=True)
class GaussianCharacteristic:
    """A characteristic that models several values with one multivariate normal distribution for each pattern."""

    name: str
    values: tuple[int, ...]
    """The indices of the numeric values."""
    covariance: Literal["spherical", "diagonal", "shared", "per-pattern"]
    shrinkage: float = 1
    """The weight of the shrinkage target of a covariance matrix, in labels."""
    memory: float = 0
    """If nonzero, the maximum weight of the earlier labels in a mean."""
    clip: float = 1000
    """The maximum difference between the log likelihoods of two patterns."""
    given: tuple[Array, Array] | None = None
    """The mean and the covariance matrix of each pattern, if the model declares them."""
    family: str = ""
    categories: tuple[int, ...] = ()
    """The indices of the categorical values."""
    indicators: int = 0
    """The maximum number of indicator (0 or 1) dimensions for the categorical values."""

    @property
    def dimensions(self) -> int:
        return len(self.values) + self.indicators

    def get_covariance_shape(self, pattern_count: int) -> tuple[int, int]:
        """Return the number of covariance matrices, including the pooled one, and their width (1 if diagonal)."""
        is_per_pattern = self.covariance in ("diagonal", "per-pattern")
        is_full = self.covariance in ("shared", "per-pattern")
        matrix_count = 1 + pattern_count if is_per_pattern else 1
        return matrix_count, self.dimensions if is_full else 1


Characteristic = CountedCharacteristic | GaussianCharacteristic


@dataclass(frozen=True)
class Combiner:
    """Specifies how the evidence is combined into a posterior. The kind "own" is a plug-in."""

    kind: Literal["fixed", "learned", "own"]
    form: Literal["sum", "product"] = "product"
    weights: Array | None = None
    """Shape (characteristics, patterns) or (characteristics, 1)."""
    variety_cap: int = 0
    """If nonzero, each characteristic is weighted by V_j, which is counted up to this limit."""
    rate: float = 0
    """The multiplier of the learned combiner's Adagrad learning rates."""
    plugin: Callable[..., Any] | None = None
    sum_weights: Callable[[Iterable[float]], float] = math.fsum
    """Computes the sum that normalizes the plug-in's weights. It may raise `OverflowError`."""


@dataclass(frozen=True)
class Rule:
    """A decision rule. Its actions are `actions`, followed by the patterns if it has no loss matrix."""

    actions: tuple[str, ...] = ()
    patterns: tuple[str, ...] = field(default=(), kw_only=True)
    """The patterns that `loss`, `priors` and `threshold` refer to."""
    loss: Array | None = None
    """Shape (actions, patterns). Without it, the most probable pattern is selected."""
    reject: int = -1
    """The index of the action to select if the maximum posterior is below `reject_below`."""
    reject_below: float = 0
    priors: tuple[float, ...] | None = None
    """The priors that the rule assumes in place of the model's."""
    minimax: bool = False
    threshold: tuple[int, float] | None = None
    """(pattern index, ratio): select that pattern if its likelihood ratio to the other pattern exceeds the ratio."""
    warmup: tuple[int, int] | None = None
    """(label count, action index): select that action until that many labels have been learned."""
    plugin: Callable[..., Any] | None = None

    def list_actions(self, patterns: tuple[str, ...]) -> tuple[str, ...]:
        return self.actions if self.loss is not None else self.actions + patterns

    def align_to_patterns(self, patterns: tuple[str, ...]) -> "Rule":
        """Return the rule with its tables reindexed by `patterns`, and zeros for a pattern that it does not list.

        A rule that was set during a run can list patterns that have not occurred yet.
        """
        if patterns == self.patterns or (self.loss is None and not self.priors and not self.threshold):
            return self
        # Index -1 selects the zero that is appended to each table.
        indices = [self.patterns.index(pattern) if pattern in self.patterns else -1 for pattern in patterns]
        loss = priors = threshold = None
        if self.loss is not None:
            loss = np.pad(self.loss, ((0, 0), (0, 1))).take(indices, axis=1)
        if self.priors:
            padded_priors = (*self.priors, 0.0)
            priors = tuple(padded_priors[index] for index in indices)
        if self.threshold and len(patterns) == 2:
            pattern_index, ratio = self.threshold
            threshold = indices.index(pattern_index), ratio
        return replace(self, patterns=patterns, loss=loss, priors=priors, threshold=threshold)


@dataclass(frozen=True)
class Plan:
    """Everything that an actor needs to know about a model."""

    values: tuple[Value, ...]
    extractions: tuple[Extraction, ...]
    characteristics: tuple[Characteristic, ...]
    tree_features: tuple[int, ...]
    """The indices of the values that trees may test."""
    combiner: Combiner
    rule: Rule
    patterns: tuple[str, ...]
    """The patterns that the model declares."""
    priors: tuple[float, ...] | None
    memory: int
    """The memory limit, in bytes."""
    horizon: int
    """The maximum number of inputs between an input and its label."""
    seed: int
    text_functions: TextFunctions = CURRENT_TEXT_FUNCTIONS
    max_plugin_magnitude: float = 1e100
    """A finite number from a plug-in must be smaller than this, so that its square and its differences are finite."""

    def get_prior(self, frequencies: Array) -> Array:
        """Return P(i) for each row: the declared priors if there are any, otherwise the learned `frequencies`."""
        return frequencies if self.priors is None else np.tile(self.priors, (len(frequencies), 1))
