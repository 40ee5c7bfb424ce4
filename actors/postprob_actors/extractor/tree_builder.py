"""Grow a randomized decision tree on recent labelled inputs.

Each node draws a few candidate tests, each of which separates two of its inputs that have different labels, and keeps
the candidate with the lowest Gini impurity. It then tries other thresholds on the same feature. Half of the features
are drawn from those that the previous tree tested near its root, so that informative features are retained among
hundreds of uninformative ones.
"""

from typing import Any

import numpy as np

from postprob_actors.extractor.tree_nodes import MAX_TERM_COUNT, NODE, Nodes, encode_leaf, evaluate_test
from postprob_actors.plan import TreeSettings
from postprob_primitives.jit import Array, Bytes, Codes, Floats, Indices, IntegerMatrix, Matrix, Out, inline, kernel
from postprob_primitives.numerics import mix_bits, reduce_to_range

_MAX_SCORED_ROWS = 128
"""The maximum number of a node's inputs on which a candidate is scored. A set of them is two 64-bit words."""
_MAX_INHERITED_NODES = 31
"""The number of nodes of the previous tree, in breadth-first order, whose features are preferred."""


class TreeBuilder:
    """Grows trees, and owns the scratch arrays that they share. `is_numeric` marks the features that are numbers."""

    def __init__(self, is_numeric: Array) -> None:
        self._is_numeric = is_numeric
        self._inherited_features = np.empty(_MAX_INHERITED_NODES, np.int32)
        self._best_feature = np.empty(1, np.int32)
        self._pattern_bitsets = np.empty((_MAX_SCORED_ROWS + 1, 2), np.uint64)
        self._feature_scales = np.zeros(len(is_numeric))
        self._candidate = np.zeros(1, NODE)

    def grow_tree(
        self,
        tree: TreeSettings,
        seed: int,
        window: Array,
        labels: Array,
        pattern_count: int,
        previous_node_count: int,
        nodes: Array,
    ) -> tuple[int, Array]:
        """Replace the tree in `nodes` by one that is grown on the last `tree.window` inputs of `window`.

        Return the new node count, and the codes of those inputs, with shape (1, inputs).
        """
        input_count = min(tree.window, len(labels))
        row_order, row_buffer = np.empty((2, input_count), np.int32)
        row_ranges = np.empty((len(nodes), 2), np.int64)
        bitset_indices = np.full(pattern_count, -1, np.int32)
        codes = np.empty((1, input_count), np.uint64)
        node_count = _grow_tree(
            window,
            labels,
            self._is_numeric,
            seed,
            tree.min_split_size,
            tree.candidate_count,
            MAX_TERM_COUNT if tree.oblique else 1,
            min(previous_node_count, _MAX_INHERITED_NODES),
            row_order,
            row_buffer,
            row_ranges,
            bitset_indices,
            self._inherited_features,
            self._best_feature,
            self._pattern_bitsets,
            self._feature_scales,
            self._candidate,
            nodes,
            codes,
        )
        return node_count, codes


@inline
def _estimate_scale(column: Floats, shuffled_rows: Indices) -> Any:
    """Return the mean absolute difference between the values of consecutive rows of `shuffled_rows`."""
    total = 0.0
    pair_count = 0
    for k in range(min(len(shuffled_rows) - 1, _MAX_SCORED_ROWS)):
        difference = abs(column[shuffled_rows[k]] - column[shuffled_rows[k + 1]])
        if np.isfinite(difference):
            total += difference
            pair_count += 1
    return max(total / max(pair_count, 1), 1e-30)


@inline
def _draw_candidate(
    candidate: Any,
    window: Matrix,
    first_row: int,
    second_row: int,
    is_numeric: Bytes,
    preferred_features: Indices,
    preferred_only: bool,
    feature_scales: Floats,
    max_term_count: int,
    rng_state: Any,
) -> bool:
    """Set `candidate` to a random test that separates two rows, and return whether such a test was found.

    With x and y the values of the two rows, a numeric feature has weight 1 in an axis-parallel test, and weight
    clip((y - x) / scale, -4, 4) / scale in an oblique one. The threshold lies at a random 10% to 90% of the distance
    between the rows' weighted sums.
    """
    term_count = 0
    first_sum = 0.0
    second_sum = 0.0
    for _ in range(1 if preferred_only else 4 * max_term_count + 8):
        rng_state = mix_bits(rng_state)
        if (len(preferred_features) > 0) & (preferred_only | (rng_state & np.uint64(1) > 0)):
            feature = np.uint64(preferred_features[reduce_to_range(rng_state, len(preferred_features))])
        else:
            feature = np.uint64(reduce_to_range(rng_state, len(window)))
        x = window[feature, np.uint64(first_row)]
        y = window[feature, np.uint64(second_row)]
        if x == y or (x != x and y != y):
            continue
        if not term_count:
            for k in range(MAX_TERM_COUNT):
                candidate["feature"][k] = feature
                candidate["weight"][k] = 0.0
        if is_numeric[feature] and np.isfinite(x - y):
            scale = feature_scales[feature]
            weight = np.float32(1.0 if max_term_count == 1 else min(max((y - x) / scale, -4.0), 4.0) / scale)
            candidate["feature"][term_count] = feature
            candidate["weight"][term_count] = weight
            term_count += 1
            first_sum += weight * x
            second_sum += weight * y
            if term_count == max_term_count:
                break
        elif not term_count:
            candidate["weight"][0] = 1.0
            candidate["terms"] = 1
            if is_numeric[feature]:  # Test whether the number is present and finite.
                candidate["low"] = -1e308
                candidate["high"] = 1e308
            else:
                # The second row more often has the rarer pattern. Testing for its category sends an unseen category
                # to the side of the more common pattern.
                category = y if y == y else x
                candidate["low"] = category
                candidate["high"] = category
            return True
    fraction = 0.1 + 0.8 / 1024 * reduce_to_range(mix_bits(rng_state), 1024)
    candidate["low"] = -np.inf
    candidate["high"] = first_sum + fraction * (second_sum - first_sum)
    candidate["terms"] = term_count
    return term_count > 0


@inline
def _count_set_bits(word: Any) -> Any:
    """Return the population count of a 64-bit word. LLVM recognizes this idiom, and emits one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@inline
def _evaluate_test_as_bitset(node: Any, window: Matrix, rows: Indices) -> Any:
    """Return a 64-bit word whose bit k is set if `rows[k]` passes the node's test."""
    bitset = np.uint64(0)
    if node["terms"] > 1:
        for k in range(min(len(rows), 64)):
            bitset |= np.uint64(evaluate_test(node, True, window, np.uint32(rows[k]))) << np.uint64(k)
    else:
        for k in range(min(len(rows), 64)):
            bitset |= np.uint64(evaluate_test(node, False, window, np.uint32(rows[k]))) << np.uint64(k)
    return bitset


@inline
def _build_pattern_bitsets(rows: Indices, labels: Indices, bitset_indices: Indices, pattern_bitsets: Codes) -> int:
    """Build a bitset of the scored rows for each pattern among them, and return the number of those patterns.

    If all of `rows` have one label, return 1 without a bitset. `bitset_indices` is all -1 before and after the call.
    """
    # Move a row with another label to the front, so that the scored rows of an impure node are impure too.
    for k in range(1, len(rows)):
        if labels[np.uint32(rows[k])] != labels[np.uint32(rows[0])]:
            rows[1], rows[k] = rows[k], rows[1]
            break
    else:
        return 1
    bitset_count = 0
    for k in range(min(len(rows), _MAX_SCORED_ROWS)):
        pattern = np.uint32(labels[np.uint32(rows[k])])
        if bitset_indices[pattern] < 0:
            bitset_indices[pattern] = bitset_count
            pattern_bitsets[bitset_count, 0] = 0
            pattern_bitsets[bitset_count, 1] = 0
            bitset_count += 1
        pattern_bitsets[np.uint32(bitset_indices[pattern]), k >> 6] |= np.uint64(1) << np.uint64(k & 63)
    for k in range(min(len(rows), _MAX_SCORED_ROWS)):
        bitset_indices[np.uint32(labels[np.uint32(rows[k])])] = -1
    return bitset_count


@inline
def _compute_purity(candidate: Any, window: Matrix, rows: Indices, pattern_bitsets: Codes) -> Any:
    """Return the sum over both children of sum_i n_i^2 / n, or 0 if a child is empty.

    A child has n rows, and n_i of them have pattern i. The result is len(rows) * (1 - weighted Gini impurity).
    """
    low_word = _evaluate_test_as_bitset(candidate, window, rows)
    high_word = _evaluate_test_as_bitset(candidate, window, rows[64:])
    left_size = _count_set_bits(low_word) + _count_set_bits(high_word)
    left_squares = 0
    right_squares = 0
    for i in range(len(pattern_bitsets)):
        pattern_low_word, pattern_high_word = pattern_bitsets[i, 0], pattern_bitsets[i, 1]
        left_count = _count_set_bits(pattern_low_word & low_word) + _count_set_bits(pattern_high_word & high_word)
        right_count = _count_set_bits(pattern_low_word & ~low_word) + _count_set_bits(pattern_high_word & ~high_word)
        left_squares += left_count * left_count
        right_squares += right_count * right_count
    if not 0 < left_size < len(rows):
        return 0.0
    return left_squares / left_size + right_squares / (len(rows) - left_size)


@inline
def _partition_rows(node: Any, window: Matrix, rows: Indices, row_buffer: Indices) -> int:
    """Stably move the rows that pass the node's test to the front of `rows`, and return their number."""
    left_count = np.uint64(0)
    right_count = np.uint64(0)
    for start in range(0, len(rows), 64):
        chunk = rows[start : start + 64]
        bitset = _evaluate_test_as_bitset(node, window, chunk)
        for k in range(len(chunk)):
            # Writing to both sides and advancing only one avoids a branch.
            row = chunk[k]
            rows[left_count] = row
            row_buffer[right_count] = row
            left_count += bitset & np.uint64(1)
            right_count += ~bitset & np.uint64(1)
            bitset >>= np.uint64(1)
    for k in range(right_count):
        rows[left_count + k] = row_buffer[k]
    return int(left_count)


@inline
def _fill_shuffled_rows(first_row: int, rng_state: Any, out: Indices) -> Any:
    """Fill `out` with a Fisher-Yates shuffle of the row indices from `first_row` on. Return the new `rng_state`."""
    for k in range(len(out)):
        rng_state = mix_bits(rng_state)
        swap_index = np.uint64(reduce_to_range(rng_state, k + 1))
        out[k] = out[swap_index]
        out[swap_index] = first_row + k
    return rng_state


@inline
def _draw_row_pair(rows: Indices, labels: Indices, rng_state: Any) -> tuple[int, int]:
    """Return two random elements of `rows` that have different labels. Such a pair must exist."""
    first_row = rows[reduce_to_range(rng_state, len(rows))]
    k = reduce_to_range(rng_state << np.uint64(32), len(rows))
    while labels[np.uint32(rows[np.uint64(k)])] == labels[np.uint32(first_row)]:
        k = k + 1 if k + 1 < len(rows) else 0
    return first_row, rows[k]


@kernel
def _grow_tree(
    window: Matrix,
    labels: Indices,
    is_numeric: Bytes,
    seed: int,
    min_split_size: int,
    max_candidate_count: int,
    max_term_count: int,
    inherited_node_count: int,
    row_order: Out[Indices],
    row_buffer: Out[Indices],
    row_ranges: Out[IntegerMatrix],
    bitset_indices: Out[Indices],
    inherited_features: Out[Indices],
    best_feature: Out[Indices],
    pattern_bitsets: Out[Codes],
    feature_scales: Out[Floats],
    candidate_array: Out[Nodes],
    nodes: Out[Nodes],
    codes: Out[Codes],
) -> int:
    """Grow a tree breadth first on the last len(row_order) inputs of `window`, and return its node count.

    Nodes are split until `nodes` is full. `codes[0]` receives the leaf code of each input, and the other output arrays
    are scratch space. The rows of node n are row_order[row_ranges[n, 0] : row_ranges[n, 1]].
    """
    inherited_count = 0
    for node in nodes[:inherited_node_count]:
        inherited_features[inherited_count] = node["feature"][0]
        inherited_count += node["terms"] > 0
    window_offset = len(labels) - len(row_order)
    # After the shuffle, the first rows of every node are a uniform sample of it.
    rng_state = _fill_shuffled_rows(window_offset, mix_bits(seed), row_order)
    if max_term_count > 1:
        for feature in range(len(window)):
            feature_scales[feature] = _estimate_scale(window[feature], row_order)

    candidate = candidate_array[0]
    row_ranges[0, 0], row_ranges[0, 1] = 0, len(row_order)
    node_count = 1
    node_index = 0
    while node_index < node_count:
        node = nodes[node_index]
        start, stop = row_ranges[node_index, 0], row_ranges[node_index, 1]
        rows = row_order[start:stop]
        scored_rows = rows[:_MAX_SCORED_ROWS]
        can_split = len(rows) >= min_split_size and node_count + 2 <= len(nodes)
        pattern_count = _build_pattern_bitsets(rows, labels, bitset_indices, pattern_bitsets) if can_split else 1
        candidate_count = min(max_candidate_count, len(rows) // 2 + 1) if pattern_count > 1 else 0
        # A refinement is a candidate with another threshold on the best feature so far.
        refinement_count = candidate_count // 2 if max_term_count == 1 else 0

        best_purity = 0.0
        for attempt in range(candidate_count + refinement_count):
            is_refinement = attempt >= candidate_count
            if is_refinement and not (best_purity and is_numeric[best_feature[0]]):
                break
            rng_state = mix_bits(rng_state)
            first_row, second_row = _draw_row_pair(scored_rows, labels, rng_state)
            preferred_features = best_feature if is_refinement else inherited_features[:inherited_count]
            is_found = _draw_candidate(
                candidate,
                window,
                first_row,
                second_row,
                is_numeric,
                preferred_features,
                is_refinement,
                feature_scales,
                max_term_count,
                ~rng_state,
            )
            if not is_found:
                continue
            purity = _compute_purity(candidate, window, scored_rows, pattern_bitsets[:pattern_count])
            if purity > best_purity:
                best_purity = purity
                nodes[node_index] = candidate
                best_feature[0] = candidate["feature"][0]
                if best_purity >= len(rows):  # Both children are pure.
                    break

        if best_purity:
            middle = start + _partition_rows(node, window, rows, row_buffer)
            node["child"] = node_count
            row_ranges[node_count, 0], row_ranges[node_count, 1] = start, middle
            row_ranges[node_count + 1, 0], row_ranges[node_count + 1, 1] = middle, stop
            node_count += 2
        else:
            node["terms"] = 0
            node["child"] = node_index - 1
            node["low"] = np.nan
            for row in rows:
                codes[0, np.uint64(row - window_offset)] = encode_leaf(node_index)
        node_index += 1
    return node_count
