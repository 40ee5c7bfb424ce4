"""A ring buffer of the latest labelled inputs, and the schedule, counted in labels, for regrowing trees on them."""

import numpy as np

from postprob_actors import budget
from postprob_actors.messages import LEARNS, RowMetadata, State, StateItems, TreeRegrowth
from postprob_actors.plan import CountedCharacteristic, Plan
from postprob_primitives import allocation
from postprob_primitives.jit import Array, Bytes, Indices, Matrix, Out, kernel

_FIRST_GROWTH_LABEL_COUNT = 8
_NEVER = 1 << 62
_INVERSE_GOLDEN_RATIO = 0.6180339887
_REGROWTH_FRACTION = 0.8
"""A tree is regrown when the label count has increased by about this fraction, unless its lifetime ends earlier."""


class TrainingWindow:
    """Label n of the run, and the tree features of its input, are stored at ring index n % capacity."""

    def __init__(self, plan: Plan) -> None:
        self._trees = {
            j: characteristic.tree
            for j, characteristic in enumerate(plan.characteristics)
            if isinstance(characteristic, CountedCharacteristic) and characteristic.tree
        }
        self._feature_value_indices = np.array(plan.tree_features, np.int32)
        feature_count = len(plan.tree_features)
        self._input_bytes = 8 * feature_count + 4
        max_window = max((tree.window for tree in self._trees.values()), default=0)
        capacity = min(max_window, max(budget.get_budget_bytes(plan, "window") // self._input_bytes, 1))
        self._features = allocation.allocate_lazy_zeros(feature_count * capacity).reshape(feature_count, capacity)
        self._labels = np.zeros(capacity, np.int32)
        self._first_label_index = 0
        """No earlier label is in the buffer. It is nonzero only after a restore."""
        self._due_label_counts = np.full(len(self._trees), _FIRST_GROWTH_LABEL_COUNT)
        self.next_regrowth = _FIRST_GROWTH_LABEL_COUNT if self._trees else _NEVER
        """The label count at which the next tree is due."""

    def add_labelled_rows(self, rows: RowMetadata, values: Array) -> None:
        if self._trees:
            _add_labelled_rows(
                rows.flags,
                rows.label,
                values,
                self._feature_value_indices,
                rows.label_count,
                self._features,
                self._labels,
            )

    def take_due_regrowth(self, label_count: int) -> TreeRegrowth | None:
        """Reschedule the trees that are due, and return a request to regrow them if there is any training data."""
        if label_count < self.next_regrowth:
            return None
        due_characteristics = []
        for tree_index, (j, tree) in enumerate(self._trees.items()):
            if self._due_label_counts[tree_index] <= label_count:
                due_characteristics.append(j)
                self._due_label_counts[tree_index] = _schedule_regrowth(tree_index, tree.lifetime, label_count)
        self.next_regrowth = int(self._due_label_counts.min())
        max_window = max(self._trees[j].window for j in due_characteristics)
        input_count = min(max_window, len(self._labels), label_count - self._first_label_index)
        if not input_count or not len(self._features):
            return None
        return TreeRegrowth(due_characteristics, *self._copy_latest_inputs(label_count, input_count))

    def _copy_latest_inputs(self, label_count: int, input_count: int) -> tuple[Array, Array]:
        """Return the features and the labels of the latest `input_count` inputs, oldest first."""
        capacity = len(self._labels)
        stop = label_count % max(capacity, 1)
        before_wraparound = slice(capacity + min(stop - input_count, 0), None)
        after_wraparound = slice(max(stop - input_count, 0), stop)
        features = np.concatenate([self._features[:, before_wraparound], self._features[:, after_wraparound]], axis=1)
        labels = np.concatenate([self._labels[before_wraparound], self._labels[after_wraparound]])
        return features, labels

    def get_used_bytes(self, label_count: int) -> int:
        return min(label_count, len(self._labels)) * self._input_bytes

    def export_state(self, label_count: int) -> StateItems:
        input_count = min(len(self._labels), label_count - self._first_label_index)
        features, labels = self._copy_latest_inputs(label_count, input_count)
        yield "window/values", features
        yield "window/labels", labels
        yield "window/due", self._due_label_counts

    def restore_state(self, state: State, label_count: int) -> None:
        """Restore the latest saved inputs that fit. Features that were added to the plan since are NaN."""
        saved_labels, saved_features = state["window/labels"], state["window/values"]
        input_count = min(len(saved_labels), len(self._labels))
        latest = slice(len(saved_labels) - input_count, None)
        self._first_label_index = label_count - input_count
        ring_indices = np.arange(self._first_label_index, label_count) % max(len(self._labels), 1)
        self._labels[ring_indices] = saved_labels[latest]
        self._features[:, ring_indices] = allocation.resize_array(
            saved_features[:, latest], (len(self._features), input_count), np.nan
        )
        self._due_label_counts = allocation.resize_array(
            state["window/due"], self._due_label_counts.shape, label_count + _FIRST_GROWTH_LABEL_COUNT
        )
        self.next_regrowth = int(self._due_label_counts.min(initial=_NEVER))


def _schedule_regrowth(tree_index: int, lifetime: int, label_count: int) -> int:
    """Return the label count at which a tree that is regrown now is next due.

    Each tree scales the interval by its own factor between 0.6 and 1.4, so that some trees are always recent. The
    result is aligned to a power of two, so that batches are split less often and trees share a copy of the window.
    """
    interval = min(int(_REGROWTH_FRACTION * label_count), lifetime)
    stagger_factor = 0.6 + 0.8 * (tree_index * _INVERSE_GOLDEN_RATIO % 1)
    alignment = max((1 << interval.bit_length()) // 8, min((1 << label_count.bit_length()) // 16, 256), 4)
    return (label_count + int(stagger_factor * interval)) // alignment * alignment + alignment


@kernel
def _add_labelled_rows(
    flags: Bytes,
    labels: Indices,
    values: Matrix,
    feature_value_indices: Indices,
    label_count: int,
    ring_features: Out[Matrix],
    ring_labels: Out[Indices],
) -> None:
    """Append the label and the features of each row that learns to the ring, which has had `label_count` inputs."""
    capacity = len(ring_labels)
    for feature in range(-1, len(feature_value_indices)):  # The pass for -1 copies the labels.
        ring_index = label_count % capacity
        for row in range(len(flags)):
            if flags[row] & LEARNS:
                if feature < 0:
                    ring_labels[ring_index] = labels[row]
                else:
                    ring_features[feature, ring_index] = values[feature_value_indices[feature], row]
                ring_index = ring_index + 1 if ring_index + 1 < capacity else 0
