"""A paired comparison of the logged decisions with an alternative's decisions on the same inputs.

The field names of the result types are JSON keys.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from postprob.metrics.arrays import (
    BoolArray,
    CountArray,
    FloatArray,
    IndexArray,
    divide_or_none,
    map_name_indices,
    merge_names,
    pad_to_shape,
)
from postprob.metrics.batch_means import BatchMeans
from postprob.metrics.scoring import (
    append_no_decision_row,
    compute_losses,
    select_predicted_patterns,
    split_into_chunks,
)
from postprob.metrics.tally import Tally
from postprob.schema.outcomes import Outcomes

MAX_LISTED_CHANGED_INPUTS = 10

LossBasis = Literal["alternative", "logged", "own", "zero-one"]
"""The loss table under which the two sides are compared. `_select_loss_tables` defines each value."""


@dataclass(frozen=True)
class ActionChange:
    """The number of inputs whose action changes from `logged` to `alternative`. None means no decision."""

    logged: str | None
    alternative: str | None
    count: int


@dataclass(frozen=True)
class SideScores:
    """The metrics of one side of the comparison."""

    accuracy: float | None
    log_loss: float | None
    mean_loss: float | None
    """The mean loss under the side's own loss table, or None if it has none."""


@dataclass(frozen=True)
class CostComparison:
    """The mean losses of both sides over labelled inputs. A negative `difference` favours the alternative."""

    basis: LossBasis | Literal["mixed"] | None
    """The loss table that was applied, or "mixed" if the basis changed during the run."""
    bases: dict[LossBasis, int]
    """The number of inputs that were compared on each basis."""
    logged: float | None
    alternative: float | None
    difference: float | None
    interval: tuple[float, float] | None
    """The 95% confidence interval of `difference`."""
    bounds: tuple[float, float] | None
    """The minimum and maximum of the mean difference over all inputs, over all values of the missing labels."""


@dataclass(frozen=True)
class Comparison:
    """The decisions that change under an alternative, and the resulting difference in loss."""

    events: int
    labelled: int
    changed: int
    changes: list[ActionChange]
    first_changed: list[int]
    """The indices `t` of the first `MAX_LISTED_CHANGED_INPUTS` inputs whose decision changes."""
    logged: SideScores
    alternative: SideScores
    cost: CostComparison

    def as_dict(self) -> dict[str, Any]:
        """Return the comparison as a dict that serializes to strict JSON."""
        return asdict(self)


def compare(pairs: Iterable[tuple[Outcomes, Outcomes]]) -> Comparison:
    """Compare (logged, alternative) batches of the same inputs. Patterns and actions are matched by name."""
    logged_tally = Tally()
    alternative_tally = Tally()
    change_counter = _ChangeCounter()
    cost_accumulator = _CostAccumulator()
    for logged, alternative in pairs:
        if logged.first != alternative.first or len(logged.label) != len(alternative.label):
            raise ValueError(
                "the two batches of a pair must cover the same inputs: "
                f"the logged batch has {len(logged.label)} inputs from t={logged.first}, "
                f"the alternative has {len(alternative.label)} from t={alternative.first}"
            )
        logged_tally.add(logged)
        alternative_tally.add(alternative)
        loss_tables = _select_loss_tables(logged, alternative)
        logged_chunks = split_into_chunks(logged, len(loss_tables.patterns))
        alternative_chunks = split_into_chunks(alternative, len(loss_tables.patterns))
        for logged_chunk, alternative_chunk in zip(logged_chunks, alternative_chunks, strict=True):
            change_counter.add_pair(logged_chunk, alternative_chunk)
            cost_accumulator.add_pair(logged_chunk, alternative_chunk, loss_tables)
    changes = change_counter.list_changes()
    return Comparison(
        events=logged_tally.events,
        labelled=logged_tally.labelled,
        changed=sum(change.count for change in changes),
        changes=changes,
        first_changed=change_counter.first_changed_indices,
        logged=SideScores(logged_tally.accuracy, logged_tally.log_loss, logged_tally.mean_loss),
        alternative=SideScores(alternative_tally.accuracy, alternative_tally.log_loss, alternative_tally.mean_loss),
        cost=cost_accumulator.compute_cost(),
    )


class _ChangeCounter:
    """Counts the inputs for each (logged, alternative) pair of actions whose names differ."""

    def __init__(self) -> None:
        self.first_changed_indices: list[int] = []
        self._actions: tuple[str, ...] = ()
        # The counts are indexed by [logged action + 1, alternative action + 1], so index 0 is "no decision".
        self._pair_counts: CountArray = np.zeros((1, 1), np.int64)

    def add_pair(self, logged: Outcomes, alternative: Outcomes) -> None:
        self._actions = merge_names(merge_names(self._actions, logged.actions), alternative.actions)
        size = len(self._actions) + 1
        rows = (map_name_indices(logged.actions, self._actions) + 1).take(logged.action)
        columns = (map_name_indices(alternative.actions, self._actions) + 1).take(alternative.action)
        changed_indices = np.flatnonzero(rows != columns)
        self._pair_counts = pad_to_shape(self._pair_counts, (size, size))
        np.add.at(self._pair_counts.reshape(-1), rows[changed_indices] * size + columns[changed_indices], 1)
        remaining_count = MAX_LISTED_CHANGED_INPUTS - len(self.first_changed_indices)
        self.first_changed_indices += (logged.first + changed_indices[:remaining_count]).tolist()

    def list_changes(self) -> list[ActionChange]:
        """Return the changes that occurred, the most frequent first."""
        action_names = (None, *self._actions)
        changes = [
            ActionChange(action_names[row], action_names[column], int(self._pair_counts[row, column]))
            for row, column in zip(*self._pair_counts.nonzero(), strict=True)
        ]
        return sorted(changes, key=lambda change: -change.count)


@dataclass(frozen=True)
class _LossTables:
    """One loss table for each side, with a common column for each of `patterns`.

    A table has a row for each of the side's actions or, on the zero-one basis, for each of its predicted patterns.
    Its last row is for the index -1: no decision or no prediction.
    """

    basis: LossBasis
    patterns: tuple[str, ...]
    logged: FloatArray
    alternative: FloatArray

    def get_row_indices(self, outcomes: Outcomes) -> IndexArray:
        """Return each input's row in the table of the side that `outcomes` belongs to."""
        return select_predicted_patterns(outcomes) if self.basis == "zero-one" else outcomes.action


def _select_loss_tables(logged: Outcomes, alternative: Outcomes) -> _LossTables:
    """Put the decisions of both sides on one scale of loss, using the first basis that applies.

    - "alternative": the alternative's loss table, if it has the actions of both sides.
    - "logged": the logged loss table, if it has the actions of both sides.
    - "own": each side's own loss table, if both have one.
    - "zero-one": a loss of 1 for each incorrect prediction.
    """
    all_actions = {*logged.actions, *alternative.actions}
    source_by_basis: dict[LossBasis, Outcomes] = {"alternative": alternative, "logged": logged}
    for basis, source in source_by_basis.items():
        if source.loss is not None and all_actions <= set(source.actions):
            return _LossTables(
                basis,
                source.patterns,
                logged=_reindex_loss_table(source, logged.actions, source.patterns),
                alternative=_reindex_loss_table(source, alternative.actions, source.patterns),
            )
    if logged.loss is not None and alternative.loss is not None:
        alternative_patterns = set(alternative.patterns)
        shared_patterns = tuple(pattern for pattern in logged.patterns if pattern in alternative_patterns)
        return _LossTables(
            "own",
            shared_patterns,
            logged=_reindex_loss_table(logged, logged.actions, shared_patterns),
            alternative=_reindex_loss_table(alternative, alternative.actions, shared_patterns),
        )
    all_patterns = merge_names(logged.patterns, alternative.patterns)
    return _LossTables(
        "zero-one",
        all_patterns,
        logged=_build_zero_one_table(logged.patterns, all_patterns),
        alternative=_build_zero_one_table(alternative.patterns, all_patterns),
    )


def _reindex_loss_table(source: Outcomes, actions: tuple[str, ...], patterns: tuple[str, ...]) -> FloatArray:
    """Return `source.loss` with a row for each of `actions` and for no decision, and a column for each pattern."""
    assert source.loss is not None
    rows = map_name_indices(actions, source.actions)
    columns = map_name_indices(patterns, source.patterns)[:-1]
    loss_table: FloatArray = append_no_decision_row(source.loss)[np.ix_(rows, columns)]
    return loss_table


def _build_zero_one_table(predicted_patterns: tuple[str, ...], label_patterns: tuple[str, ...]) -> FloatArray:
    """Return the zero-one loss table, with a last column for an unseen label, which no prediction matches."""
    correct_columns = map_name_indices(predicted_patterns, label_patterns)
    is_incorrect: BoolArray = correct_columns[:, None] != np.arange(len(label_patterns) + 1)
    return is_incorrect.astype(float)


class _CostAccumulator:
    """The paired losses of the labelled inputs, and bounds on the loss difference of the unlabelled inputs."""

    def __init__(self) -> None:
        self._input_count_by_basis: Counter[LossBasis] = Counter()
        self._logged_loss_sum = 0.0
        self._alternative_loss_sum = 0.0
        self._labelled_differences = BatchMeans()
        self._min_unlabelled_difference = 0.0
        self._max_unlabelled_difference = 0.0

    def add_pair(self, logged: Outcomes, alternative: Outcomes, loss_tables: _LossTables) -> None:
        label = map_name_indices(logged.patterns, loss_tables.patterns).take(logged.label)
        logged_rows = loss_tables.get_row_indices(logged)
        alternative_rows = loss_tables.get_row_indices(alternative)
        logged_losses = compute_losses(loss_tables.logged, logged_rows, label)
        alternative_losses = compute_losses(loss_tables.alternative, alternative_rows, label)
        self._input_count_by_basis[loss_tables.basis] += len(label)
        self._logged_loss_sum += float(logged_losses.sum())
        self._alternative_loss_sum += float(alternative_losses.sum())
        self._labelled_differences.add_values((alternative_losses - logged_losses).take(np.flatnonzero(label >= 0)))
        unlabelled_indices = np.flatnonzero(label < 0)
        if len(unlabelled_indices) and loss_tables.logged.size:
            self._update_bounds(logged_rows[unlabelled_indices], alternative_rows[unlabelled_indices], loss_tables)

    def compute_cost(self) -> CostComparison:
        differences = self._labelled_differences
        input_count = self._input_count_by_basis.total()
        bounds = None
        if input_count:
            min_difference = self._min_unlabelled_difference + differences.total
            max_difference = self._max_unlabelled_difference + differences.total
            bounds = (min_difference / input_count, max_difference / input_count)
        bases = dict(self._input_count_by_basis)
        return CostComparison(
            basis="mixed" if len(bases) > 1 else next(iter(bases), None),
            bases=bases,
            logged=divide_or_none(self._logged_loss_sum, differences.count),
            alternative=divide_or_none(self._alternative_loss_sum, differences.count),
            difference=differences.mean,
            interval=differences.compute_interval(),
            bounds=bounds,
        )

    def _update_bounds(self, logged_rows: IndexArray, alternative_rows: IndexArray, loss_tables: _LossTables) -> None:
        """Add the minimum and maximum loss difference, over all possible labels, of each unlabelled input."""
        # Each pair of rows is encoded as one integer, so that each distinct pair is evaluated only once.
        radix = len(loss_tables.alternative)
        pair_codes, counts = np.unique((logged_rows + 1) * radix + alternative_rows + 1, return_counts=True)
        logged_losses = loss_tables.logged[pair_codes // radix - 1]
        alternative_losses = loss_tables.alternative[pair_codes % radix - 1]
        differences = alternative_losses - logged_losses
        self._min_unlabelled_difference += float(counts @ differences.min(axis=1))
        self._max_unlabelled_difference += float(counts @ differences.max(axis=1))
