"""The `learned` combiner: softmax of log P(i) + sum_j w_j e_ji, with weights that are trained online on log loss.

e_ji is the evidence score. A weight depends on the confidence level (the code's total is below 2, below 5, below 20,
or at least 20) and on the context (one byte of the code):

    w_j = shared[family of j, level] * scale_j + g * individual[j, level] + h * individual[j, context]

The shared weights are few and strongly correlated, so they take Newton steps, as in a Kalman filter, and converge
within some dozens of labels. They are constrained to be nonnegative. The individual weights are many, and take Adagrad
steps. Their gains g and h are learned as shared[0] and shared[1], and decay if the individual weights are only noise.

A late label trains on the evidence and the individual weights as they were at the decision. These are stored in the
input's pending slot.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from postprob_actors import budget
from postprob_actors.messages import AWAITS_LABEL, DECIDES, LEARNS, Evidence, State, StateItems
from postprob_actors.plan import Characteristic, CountedCharacteristic, Plan
from postprob_primitives import allocation
from postprob_primitives.jit import (
    Array,
    ByteMatrix,
    Bytes,
    Float32Matrix,
    Float32Tensor,
    Floats,
    Indices,
    Integers,
    Matrix,
    Out,
    inline,
    kernel,
)
from postprob_primitives.numerics import softmax

_LEVEL_COUNT = 4
_MAX_CONTEXT_COUNT = 256
_MAX_FAMILY_COUNT = 24
"""Further families use the shared weights of the last one, which bounds the cost of a Newton step."""

_INITIAL_VARIANCE = 0.2
"""The initial variance of a shared weight."""
_LEVEL_CORRELATION = 0.8
"""The initial correlation between the shared weights of one family."""
_PROCESS_NOISE = 3e-5
"""The variance that each label adds to a shared weight."""

_LEVEL_LEARNING_RATE = 0.025
_CONTEXT_LEARNING_RATE = 0.03
_SQUARED_GRADIENT_DECAY = 0.999
_WEIGHT_DECAY = 4e-3
"""Shrinks an individual weight toward 0. Without it, the weights drift without bound over millions of labels."""

_STALENESS_SCALE = 100
"""A late label that follows this many other labels has half the learning rate, because its evidence is out of date."""
_MIN_TRAINING_ERROR = 2e-3
"""A label whose posterior is within this of 1 has a negligible gradient, and is not trained on."""

# The last axis of the individual weights.
_WEIGHT, _SQUARED_GRADIENT_SUM = range(2)

_WEIGHT_LAYOUT = np.dtype(
    [
        ("shared_offset", np.uint32),  # The index of the first shared weight of the characteristic's family.
        ("context_mask", np.uint32),  # The bits of the context that select a weight. 0 disables contexts.
        ("scale", np.float64),  # scale_j
    ],
    align=True,
)
"""The constants that locate and scale the weights of one characteristic."""
_WEIGHT_SELECTION = np.dtype(
    [("level", np.uint16), ("context", np.uint16), ("by_level", np.float32), ("by_code", np.float32)], align=True
)
"""A characteristic's level and context at one decision, and the two individual weights that they selected."""
WeightLayouts = Annotated[Array, _WEIGHT_LAYOUT, 1]
WeightSelections = Annotated[Array, _WEIGHT_SELECTION, 1]
WeightSelectionMatrix = Annotated[Array, _WEIGHT_SELECTION, 2]


class _Parameters(NamedTuple):
    individual: Array
    """Shape (characteristics, levels + contexts, 2): each weight, and its decayed sum of squared gradients."""
    shared: Array
    """The gains, padded to `_LEVEL_COUNT` entries, followed by the weight of each level of each family."""
    covariance: Array
    """The covariance matrix of `shared`."""


class _PendingEvidence(NamedTuple):
    """The data of each pending input at its decision. The first axis of each array is the slot index."""

    scores: Array
    selections: Array
    priors: Array
    label_counts: Array


class LearnedCombiner:
    """Holds the weights, and the evidence of the pending inputs."""

    def __init__(self, plan: Plan) -> None:
        characteristic_count = len(plan.characteristics)
        weight_capacity = budget.get_budget_bytes(plan, "weights") // 2 // (8 * max(characteristic_count, 1))
        context_count = min(1 << max(weight_capacity.bit_length() - 1, 0), _MAX_CONTEXT_COUNT)
        self._learning_rate = plan.combiner.rate
        self._layouts = _build_weight_layouts(plan, context_count)
        shared, covariance = _initialize_shared_weights(plan, self._layouts)
        individual = np.zeros((characteristic_count, _LEVEL_COUNT + context_count, 2), np.float32)
        self._parameters = _Parameters(individual, shared, covariance)

        self._pending_budget_bytes = budget.get_budget_bytes(plan, "pending_evidence") * 3 // 4
        self._pending = _PendingEvidence(
            scores=np.zeros((0, characteristic_count, 0), np.float32),
            selections=np.zeros((0, characteristic_count), _WEIGHT_SELECTION),
            priors=np.zeros((0, 0)),
            label_counts=np.zeros(0, np.int64),
        )
        self._pending_storage: _PendingEvidence | None = None
        """Lazily allocated arrays at the size of the budget. `_pending` is a prefix, and grows without a copy."""
        self._pending_shape = 0, 0
        """The slot count and the pattern count that `_pending` was sized for."""

        self._scratch = np.empty((3, max(characteristic_count, len(shared))))
        self._selections = np.empty(characteristic_count, _WEIGHT_SELECTION)

    def predict_and_learn(self, evidence: Evidence, prior: Array) -> Array:
        """Return the posterior of each row, and train on each row's label before the next row."""
        rows = evidence.rows
        if rows.slot_count and (rows.slot_count, prior.shape[1]) != self._pending_shape:
            self._resize_pending(rows.slot_count, prior.shape[1])
        posterior = np.empty(prior.shape)
        _predict_and_learn(
            rows.flags,
            rows.label,
            rows.slot_index,
            evidence.scores,
            evidence.totals,
            evidence.contexts,
            prior,
            rows.label_count,
            self._layouts,
            self._learning_rate,
            *self._parameters,
            *self._pending,
            self._scratch,
            self._selections,
            posterior,
        )
        return posterior

    def _resize_pending(self, slot_count: int, pattern_count: int) -> None:
        """Provide `slot_count` slots, up to the budget. A label beyond the budget is counted, but not trained on."""
        if self._pending_storage is None or self._pending_storage.scores.shape[2] != pattern_count:
            characteristic_count = len(self._layouts)
            slot_bytes = characteristic_count * (4 * pattern_count + _WEIGHT_SELECTION.itemsize) + 8 * pattern_count + 8
            capacity = max(self._pending_budget_bytes // slot_bytes, 1)
            self._pending_storage = _PendingEvidence(
                allocation.resize_lazily(self._pending.scores, (capacity, characteristic_count, pattern_count)),
                allocation.resize_lazily(self._pending.selections, (capacity, characteristic_count)),
                allocation.resize_lazily(self._pending.priors, (capacity, pattern_count)),
                allocation.resize_lazily(self._pending.label_counts, (capacity,)),
            )
        self._pending = _PendingEvidence(*(array[:slot_count] for array in self._pending_storage))
        self._pending_shape = slot_count, pattern_count

    def compute_weights(self, evidence: Evidence) -> Array:
        """Return w_j, with shape (characteristics, rows)."""
        individual, shared, _ = self._parameters
        weights = np.empty(evidence.totals.shape[::-1])
        _fill_weights(evidence.totals, evidence.contexts, self._layouts, individual, shared, self._selections, weights)
        return weights.T

    def get_used_bytes(self) -> int:
        return sum(array.nbytes for array in (*self._parameters, *self._pending))

    def export_state(self) -> StateItems:
        yield "learned/own", self._parameters.individual
        yield "learned/shared", self._parameters.shared
        yield "learned/covariance", self._parameters.covariance
        yield "learned/kept", self._pending.scores
        yield "learned/kept notes", self._pending.selections.view(np.uint8)
        yield "learned/kept priors", self._pending.priors
        yield "learned/kept times", self._pending.label_counts

    def restore_state(self, state: State) -> None:
        """Restore the saved weights. Characteristics and families that were added since keep their initial weights."""
        individual = state["learned/own"]
        # More characteristics can leave a budget for fewer contexts, which invalidates the weights by context.
        has_same_contexts = individual.shape[1] == self._parameters.individual.shape[1]
        if not has_same_contexts:
            individual = individual[:, :_LEVEL_COUNT]
        saved_parameters = _Parameters(individual, state["learned/shared"], state["learned/covariance"])
        for array, saved_array in zip(self._parameters, saved_parameters, strict=True):
            array[tuple(map(slice, saved_array.shape))] = saved_array
        self._pending = _PendingEvidence(
            scores=state["learned/kept"].copy(),
            selections=state["learned/kept notes"].copy().view(_WEIGHT_SELECTION),
            priors=state["learned/kept priors"].copy(),
            label_counts=state["learned/kept times"].copy(),
        )
        if not has_same_contexts:
            self._pending.selections["context"] = 0


def _build_weight_layouts(plan: Plan, context_count: int) -> Array:
    family_names = dict.fromkeys(characteristic.family for characteristic in plan.characteristics)
    # Family index 0 is reserved for the gains.
    index_by_family = {name: 1 + min(k, _MAX_FAMILY_COUNT - 1) for k, name in enumerate(family_names)}
    families = np.array([index_by_family[characteristic.family] for characteristic in plan.characteristics], np.int64)
    family_sizes = np.bincount(families)[families]
    layouts = np.zeros(len(plan.characteristics), _WEIGHT_LAYOUT)
    layouts["shared_offset"] = _LEVEL_COUNT * families
    # Joints and trees are redundant with one another, so a family of them contributes its mean. Single columns are
    # less redundant, and are scaled by 1 / sqrt(family size).
    is_single_column = [_is_single_column(characteristic) for characteristic in plan.characteristics]
    layouts["scale"] = 1 / np.where(is_single_column, np.sqrt(family_sizes), family_sizes)
    has_stable_codes = [_has_stable_codes(characteristic) for characteristic in plan.characteristics]
    layouts["context_mask"] = np.where(has_stable_codes, context_count - 1, 0)
    return layouts


def _is_single_column(characteristic: Characteristic) -> bool:
    return (
        isinstance(characteristic, CountedCharacteristic)
        and len(characteristic.terms) == 1
        and not characteristic.memory
    )


def _has_stable_codes(characteristic: Characteristic) -> bool:
    """Return whether a code keeps its meaning, which a regrown tree or a limited `memory` changes."""
    return isinstance(characteristic, CountedCharacteristic) and not characteristic.tree and not characteristic.memory


def _initialize_shared_weights(plan: Plan, layouts: Array) -> tuple[Array, Array]:
    """Return the initial shared weights and their covariance matrix."""
    family_count = min(len({characteristic.family for characteristic in plan.characteristics}), _MAX_FAMILY_COUNT)
    identity = np.eye(_LEVEL_COUNT)
    shared = np.full((1 + family_count) * _LEVEL_COUNT, min(2 / max(family_count, 1), 1.0))
    family_covariance = _INITIAL_VARIANCE * (_LEVEL_CORRELATION + (1 - _LEVEL_CORRELATION) * identity)
    covariance = np.kron(np.eye(1 + family_count), family_covariance)
    if family_count > 1:
        # A family with a limited `memory` starts at weight 0, and contributes only if it proves predictive.
        has_memory_limit = np.array([characteristic.memory for characteristic in plan.characteristics], np.bool_)
        for offset in set(layouts["shared_offset"][has_memory_limit].tolist()):
            levels = slice(offset, offset + _LEVEL_COUNT)
            shared[levels] = 0
            covariance[levels, levels] = _INITIAL_VARIANCE / 8 * identity
    gains = slice(_LEVEL_COUNT)
    shared[gains] = 0.7
    covariance[gains, gains] = 0.1 * identity
    return shared, covariance


@inline
def _select_individual_weights(
    row: int,
    totals: Float32Matrix,
    contexts: ByteMatrix,
    layouts: WeightLayouts,
    individual: Float32Tensor,
    out: WeightSelections,
) -> None:
    """Fill `out[j]` with the level and the context of characteristic j at `row`, and the weights that they select."""
    for j in range(len(out)):
        total = totals[j, row]
        selection = out[j]
        selection["level"] = (total >= 2) + (total >= 5) + (total >= 20)
        selection["context"] = contexts[j, row] & layouts[j]["context_mask"]
        level_weight = individual[j, selection["level"], _WEIGHT]
        context_weight = individual[j, np.uint64(_LEVEL_COUNT + selection["context"]), _WEIGHT]
        selection["by_level"] = level_weight
        selection["by_code"] = context_weight


@inline
def _compute_weight(layout: Any, selection: Any, shared: Floats) -> Any:
    """Return w_j, by the formula in the module docstring."""
    individual_term = shared[0] * selection["by_level"] + shared[1] * selection["by_code"]
    return shared[layout["shared_offset"] + selection["level"]] * layout["scale"] + individual_term


@kernel
def _fill_weights(
    totals: Float32Matrix,
    contexts: ByteMatrix,
    layouts: WeightLayouts,
    individual: Float32Tensor,
    shared: Floats,
    selections: Out[WeightSelections],
    out: Out[Matrix],
) -> None:
    """Fill `out[row, j]` with w_j. `selections` is scratch space."""
    for row in range(len(out)):
        _select_individual_weights(row, totals, contexts, layouts, individual, selections)
        for j in range(len(selections)):
            out[row, j] = _compute_weight(layouts[j], selections[j], shared)


@inline
def _apply_adagrad_step(
    individual: Float32Tensor, j: int, index: Any, gradient: float, learning_rate: float, epsilon: float
) -> None:
    """Update the weight w = individual[j, index] and its sum of squared gradients G, in float32.

    G = decay * G + gradient^2
    w += learning_rate * (gradient / sqrt(G + epsilon) - weight_decay * w)
    """
    decayed_sum = np.float32(_SQUARED_GRADIENT_DECAY) * individual[j, index, _SQUARED_GRADIENT_SUM]
    squared_sum = decayed_sum + np.float32(gradient * gradient)
    individual[j, index, _SQUARED_GRADIENT_SUM] = squared_sum
    step = np.float32(gradient) / np.sqrt(squared_sum + np.float32(epsilon))
    shrinkage = np.float32(_WEIGHT_DECAY) * individual[j, index, _WEIGHT]
    individual[j, index, _WEIGHT] += np.float32(learning_rate) * (step - shrinkage)


@inline
def _apply_newton_step(
    margins: Floats,
    step_size: float,
    curvature: float,
    process_noise: float,
    shared: Floats,
    covariance: Matrix,
    direction: Floats,
) -> None:
    """Apply a rank-one Kalman update, and project the shared weights onto w >= 0. `direction` is scratch space.

    direction = covariance @ margins
    damping = 1 / (1 + curvature * margins @ direction)
    shared += step_size * damping * direction
    covariance -= curvature * damping * outer(direction, direction)
    """
    direction[:] = 0.0
    for d in range(len(shared)):
        margin = margins[d]
        if margin:
            for k in range(len(shared)):
                direction[k] += margin * covariance[d, k]
    margin_variance = 0.0
    for d in range(len(shared)):
        margin_variance += margins[d] * direction[d]
    damping = 1.0 / (1.0 + curvature * margin_variance)
    downdate_scale = np.sqrt(curvature * damping)
    for d in range(len(shared)):
        shared[d] += step_size * damping * direction[d]
        direction[d] *= downdate_scale
    for d in range(len(shared)):
        component = direction[d]
        for k in range(len(shared)):
            covariance[d, k] -= component * direction[k]
    for d in range(len(shared)):
        covariance[d, d] += process_noise if margins[d] and covariance[d, d] < _INITIAL_VARIANCE else 0.0
        if shared[d] < 0.0:
            # Condition on shared[d] = 0, so that the correlated weights compensate.
            multiplier = shared[d] / covariance[d, d]
            for k in range(len(shared)):
                shared[k] -= multiplier * covariance[d, k]
            shared[d] = 0.0


@inline
def _fill_posterior(
    scores: Array,
    stride: int,
    prior: Floats,
    layouts: WeightLayouts,
    selections: WeightSelections,
    shared: Floats,
    out: Floats,
) -> None:
    """Fill `out`, which must be zeros, with one row's posterior. e_ji is `scores[j * stride + i]`."""
    pattern_count = len(out)
    log_odds = 0.0  # With two patterns only the difference matters, and it can stay in a register.
    for j in range(len(layouts)):
        weight = _compute_weight(layouts[j], selections[j], shared)
        if pattern_count == 2:
            log_odds += weight * (np.float64(scores[np.uint64(j * stride + 1)]) - scores[np.uint64(j * stride)])
        else:
            for i in range(pattern_count):
                out[i] += weight * scores[np.uint64(j * stride + i)]
    if pattern_count == 2:
        out[1] = log_odds
    softmax(out, prior, pattern_count)


@inline
def _train_on_label(
    label: int,
    posterior: Floats,
    scores: Array,
    stride: int,
    freshness: float,
    learning_rate: float,
    layouts: WeightLayouts,
    selections: WeightSelections,
    individual: Float32Tensor,
    shared: Floats,
    covariance: Matrix,
    scratch: Matrix,
) -> None:
    """Take one step on all weights, along d log P(label) / d w_j = sum_i P(i | x) (e_j,label - e_ji).

    Patterns with at most 1% of the error 1 - P(label) are omitted from the sum. `freshness`, in (0, 1], scales the
    steps down for a late label.
    """
    gradients = scratch[0]
    margins = scratch[1, : len(shared)]
    direction = scratch[2, : len(shared)]
    error = 1.0 - posterior[label]
    gradients[:] = 0.0
    for i in range(len(posterior)):
        probability = posterior[i]
        if i != label and probability > 0.01 * error:
            for j in range(len(layouts)):
                label_score = np.float64(scores[np.uint64(j * stride + label)])
                gradients[j] += probability * (label_score - scores[np.uint64(j * stride + i)])

    # The margins are the gradient with respect to the shared weights, divided by the error.
    margins[:] = 0.0
    level_gain_gradient = 0.0
    context_gain_gradient = 0.0
    level_rate = learning_rate * freshness * _LEVEL_LEARNING_RATE
    context_rate = learning_rate * freshness * _CONTEXT_LEARNING_RATE
    for j in range(len(layouts)):
        layout, selection, gradient = layouts[j], selections[j], gradients[j]
        margins[layout["shared_offset"] + selection["level"]] += gradient * layout["scale"]
        level_gain_gradient += gradient * selection["by_level"]
        context_gain_gradient += gradient * selection["by_code"]
        _apply_adagrad_step(individual, j, selection["level"], gradient, level_rate, 10.0)
        if layout["context_mask"]:
            context_index = np.uint64(_LEVEL_COUNT + selection["context"])
            _apply_adagrad_step(individual, j, context_index, gradient, context_rate, 1.0)
    margins[0] = level_gain_gradient
    margins[1] = context_gain_gradient
    for d in range(len(margins)):
        margins[d] /= error

    step_size = error * np.sqrt(freshness)
    # The curvature p (1 - p) has a lower bound. Without it, one confident error would cause a very large step.
    curvature = step_size * max(posterior[label], 0.25)
    process_noise = _PROCESS_NOISE * freshness * freshness
    _apply_newton_step(margins, step_size, curvature, process_noise, shared, covariance, direction)


@kernel
def _predict_and_learn(
    flags: Bytes,
    labels: Indices,
    slot_indices: Indices,
    block_scores: Float32Tensor,
    totals: Float32Matrix,
    contexts: ByteMatrix,
    priors: Matrix,
    label_count: int,
    layouts: WeightLayouts,
    learning_rate: float,
    individual: Out[Float32Tensor],
    shared: Out[Floats],
    covariance: Out[Matrix],
    pending_scores: Out[Float32Tensor],
    pending_selections: Out[WeightSelectionMatrix],
    pending_priors: Out[Matrix],
    pending_label_counts: Out[Integers],
    scratch: Out[Matrix],
    row_selections: Out[WeightSelections],
    out: Out[Matrix],
) -> None:
    """For each row in order, fill `out[row]` with its posterior, and then train on its label if it has one.

    A late label that follows n other labels has freshness = 1 / (1 + (n / _STALENESS_SCALE)^2).
    """
    characteristic_count = len(block_scores)
    pattern_count = out.shape[1]
    for row in range(len(flags)):
        label = labels[row]
        slot = slot_indices[row]
        has_slot = 0 <= slot < len(pending_scores)
        posterior = out[row]
        posterior[:] = 0.0
        freshness = 1.0
        label_count += flags[row] & LEARNS > 0

        # The scores of characteristic j start at scores[j * stride], either in the block or in a pending slot.
        if flags[row] & DECIDES:
            scores = block_scores.reshape(-1)[row * pattern_count :]
            stride = len(flags) * pattern_count
            prior = priors[row]
            selections = row_selections
            _select_individual_weights(row, totals, contexts, layouts, individual, selections)
        elif has_slot:
            scores = pending_scores.reshape(-1)[slot * characteristic_count * pattern_count :]
            stride = pattern_count
            prior = pending_priors[slot]
            selections = pending_selections[slot]
            staleness = (label_count - 1 - pending_label_counts[slot]) / _STALENESS_SCALE
            freshness = 1.0 / (1.0 + staleness * staleness)
        else:
            continue

        if flags[row] & AWAITS_LABEL and has_slot:
            pending_label_counts[slot] = label_count
            for i in range(pattern_count):
                pending_priors[slot, i] = prior[i]
            for j in range(characteristic_count):
                pending_selections[slot, j] = selections[j]
                for i in range(pattern_count):
                    pending_scores[slot, j, i] = scores[j * stride + i]

        _fill_posterior(scores, stride, prior, layouts, selections, shared, posterior)
        if not flags[row] & LEARNS or not prior[label] > 0.0 or 1.0 - posterior[label] < _MIN_TRAINING_ERROR:
            continue
        _train_on_label(
            label,
            posterior,
            scores,
            stride,
            freshness,
            learning_rate,
            layouts,
            selections,
            individual,
            shared,
            covariance,
            scratch,
        )
