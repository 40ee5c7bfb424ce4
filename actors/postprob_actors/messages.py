"""The data that the actors exchange.

    extractor --ValueBatch--> tracker --Block--> shards --Evidence--> decider --> Decisions

A batch is a sequence of consecutive rows. The tracker splits it into blocks, within which the patterns and the trees
do not change.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from postprob_primitives.jit import Array

# The bits of a row's flags.
DECIDES = 1
"""The row gets a posterior and an action."""
ADVANCES_HISTORY = 2
"""The row is the run's next input, and enters the history."""
LEARNS = 4
"""The row has a label to learn."""
AWAITS_LABEL = 8
"""The row's label may arrive later, so the data needed to learn it is stored in a pending slot."""

# The flags of each kind of row.
QUERY = DECIDES
UNLABELLED = DECIDES | ADVANCES_HISTORY
LABELLED = DECIDES | ADVANCES_HISTORY | LEARNS
PENDING = DECIDES | ADVANCES_HISTORY | AWAITS_LABEL
LATE_LABEL = LEARNS

ABSENT = -1.2345678912345678e-300
"""The sentinel value on which a characteristic abstains. A missing value is NaN, and is counted like any other."""
NO_CODE = np.uint64(0)
"""The code of a characteristic that abstains. It also marks an empty slot in a hash table of codes."""

State = Mapping[str, Array]
"""An actor's learned state, as named arrays. The names and the layouts are part of the snapshot format."""
StateItems = Iterator[tuple[str, Array]]


@dataclass(slots=True)
class Steps:
    """The operations that the rows of a batch request. Each array has one element for each row."""

    flags: Array
    label: Array
    """The pattern index, on rows that learn. Patterns are indexed in the order of declaration or first occurrence."""
    t: Array
    """On a late label, the index of its input in the run."""
    patterns: tuple[str, ...]


@dataclass(slots=True)
class RowLayout:
    """The layout of inputs that bypass Arrow, which is possible if all extractions are plain numbers and categories."""

    column_indices: Array
    """The input column of each of the plan's values. It is arbitrary for a value that depends on earlier rows."""
    category_indices: list[int]
    """The indices of the input columns that are categories."""


@dataclass(slots=True)
class ValueBatch:
    """The extractor's output for a batch of inputs."""

    values: Array
    """Shape (values, inputs). The values that depend on earlier rows are uninitialized."""
    cells: Mapping[int, list[tuple[Any, ...]]]
    """For the value index of each stateful plug-in characteristic, the plug-in's arguments for each input."""


@dataclass(slots=True)
class RowMetadata:
    """The data about the rows of a block that every stage receives."""

    flags: Array
    label: Array
    slot_index: Array
    """The pending slot that a pending input writes, or that its late label reads. It is -1 on other rows."""
    frequencies: Array
    """Shape (rows, patterns): P(i) as learned before each row."""
    label_count: int
    """The number of labels learned before the block."""
    slot_count: int
    """An exclusive upper bound on the indices of the pending slots in use."""


@dataclass(slots=True)
class TreeRegrowth:
    """A request to regrow some trees, with the latest labelled inputs as the training data."""

    characteristics: list[int]
    window: Array
    """Shape (tree features, inputs), with the oldest input first."""
    labels: Array


@dataclass(slots=True)
class Block:
    """Consecutive rows for the shards to process."""

    rows: RowMetadata
    values: Array
    """Shape (values, rows)."""
    regrowth: TreeRegrowth | None
    """The trees to regrow before the first row."""


@dataclass(slots=True)
class Evidence:
    """The output of one shard's characteristics for a block."""

    rows: RowMetadata
    characteristics: Array
    """The characteristic index of each entry along the first axis of the arrays below."""
    scores: Array
    """Shape (characteristics, rows, patterns): log(a_ji / P(i)), or a_ji if the combiner's form is "sum"."""
    totals: Array
    """Shape (characteristics, rows): the number of labels that support the evidence. 0 means that it abstains."""
    contexts: Array
    """Shape (characteristics, rows): one byte of the code, with which the learned combiner selects a weight."""


@dataclass(slots=True)
class EvidenceSums:
    """Evidence summed over a shard's characteristics, which is all that a fixed combiner needs."""

    rows: RowMetadata
    sums: Array
    """Shape (rows, patterns). The sums are in fixed point, so that they do not depend on the order of summation."""


@dataclass(slots=True)
class Decisions:
    """The decider's output, with one row for each row that decides."""

    posterior: Array
    """Shape (rows, patterns). A row is all zeros if there is no posterior."""
    action: Array
    """The action index, or -1 for no decision."""
    adjusted_posterior: Array
    """The posterior under the priors that the decision rule assumes."""


@dataclass(slots=True)
class ShardDiagnostics:
    """A shard's part of the explanation of a block of queries."""

    evidence: Evidence
    varieties: Array
    """Shape (counted characteristics, rows): V_j, the number of distinct codes."""
    counts: dict[int, Array]
    """By characteristic index, the count of each pattern for the first row's code."""
    paths: dict[int, tuple[int, Array, Array]]
    """For each tree: the label count when it was grown, the nodes that test the first row, and which tests passed."""


@dataclass(slots=True)
class DeciderDiagnostics:
    """The decider's part of the explanation of a block of queries."""

    evidence: Evidence
    weights: Array
    """The combiner's weights, in the shape of `evidence.scores`."""
    prior: Array
