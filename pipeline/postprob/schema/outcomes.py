"""Decisions paired with their labels: the input of the metrics, the reports and what-if."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True)
class Outcomes:
    """A batch of consecutive inputs that were decided under one rule.

    From one batch to the next, `patterns` is append-only, while `actions` may change with the rule.
    """

    first: int
    """The index `t` of the batch's first input in the run, counted from 0."""
    patterns: tuple[str, ...]
    actions: tuple[str, ...]
    label: NDArray[np.int32]
    """Each input's index into `patterns` after late labels and corrections, or -1 if it has no label."""
    action: NDArray[np.int32]
    """Each input's index into `actions`, or -1 if no decision was made."""
    posterior: NDArray[np.float64]
    """Shape (inputs, patterns). A pattern that was not yet known has 0, and a row without a posterior is all 0."""
    loss: NDArray[np.float64] | None = None
    """The rule's loss table, with shape (actions, patterns), or None if the rule has none."""
    reject: int = -1
    """The index of the reject action in `actions`, or -1 if the rule has none."""
    inputs: pa.RecordBatch | None = None
    """The logged input columns, or None if they were not requested from the reader."""
