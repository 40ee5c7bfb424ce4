"""The decision trees of one shard. Each tree is a characteristic, and an input's code is the leaf that it reaches.

A tree is a joint of several values that is selected by its predictive power, and is periodically regrown.
"""

from typing import Annotated

import numpy as np

from postprob_actors import budget
from postprob_actors.extractor.tree_builder import TreeBuilder
from postprob_actors.extractor.tree_nodes import NODE, decode_leaf, encode_leaf, evaluate_test
from postprob_actors.messages import NO_CODE, RowMetadata, State, StateItems, TreeRegrowth
from postprob_actors.plan import CountedCharacteristic, Plan, TreeSettings
from postprob_primitives import allocation
from postprob_primitives.jit import Array, Codes, Indices, IntegerMatrix, Matrix, Out, kernel

NodeMatrix = Annotated[Array, NODE, 2]

# The columns of a tree's header. `_GROWN_AT` is the label count at its last regrowth.
_LOCAL_INDEX, _IS_OBLIQUE, _NODE_COUNT, _GROWN_AT = range(4)
_INTERLEAVED_TRAVERSAL_COUNT = 64


class Forest:
    """Holds `trees`, a dict by characteristic index. `local_indices` has each tree's index in the shard's codes."""

    def __init__(self, plan: Plan, trees: dict[int, TreeSettings], local_indices: list[int]) -> None:
        self._seed = plan.seed
        self._trees = trees
        self._tree_index_by_characteristic = {j: tree_index for tree_index, j in enumerate(trees)}
        self._feature_value_indices = np.array(plan.tree_features, np.intp)
        is_numeric = [plan.values[value_index].value_type == "number" for value_index in plan.tree_features]
        self._builder = TreeBuilder(np.array(is_numeric, np.uint8))

        max_node_count = max(2 * tree.max_leaves - 1 for tree in trees.values())
        nodes = allocation.allocate_lazy_zeros(len(trees) * max_node_count, NODE)
        self._nodes = nodes.reshape(len(trees), max_node_count)
        self._headers = np.array(
            [(local_index, tree.oblique, 0, 0) for local_index, tree in zip(local_indices, trees.values(), strict=True)]
        )
        self._cursors = np.empty(_INTERLEAVED_TRAVERSAL_COUNT, np.int32)

        plan_tree_count = sum(
            isinstance(characteristic, CountedCharacteristic) and characteristic.tree is not None
            for characteristic in plan.characteristics
        )
        self._leaf_budget = max(budget.get_budget_bytes(plan, "trees") // (2 * NODE.itemsize * plan_tree_count), 2)

    def __contains__(self, characteristic_index: int) -> bool:
        return characteristic_index in self._trees

    def fill_codes(self, values: Array, codes: Array) -> None:
        """Fill the trees' rows of the shard's `codes`."""
        features = values.take(self._feature_value_indices, axis=0)
        _fill_leaf_codes(self._nodes, self._headers, features, self._cursors, codes)

    def regrow_tree(
        self, characteristic_index: int, regrowth: TreeRegrowth, rows: RowMetadata
    ) -> tuple[int, int, Array]:
        """Regrow one tree. Return its local index, its leaf count, and the codes of the inputs that it was grown on."""
        tree = self._trees[characteristic_index]
        tree_index = self._tree_index_by_characteristic[characteristic_index]
        pattern_count = rows.frequencies.shape[1]
        # More patterns need more leaves. With few patterns, additional leaves would mostly fit noise.
        leaves_per_pattern = max(128, min(tree.window, len(regrowth.labels)) // 64)
        max_leaf_count = min(tree.max_leaves, self._leaf_budget, pattern_count * leaves_per_pattern)
        seed = self._seed + (characteristic_index << 40) + rows.label_count
        local_index, _, previous_node_count, _ = self._headers[tree_index].tolist()
        nodes = self._nodes[tree_index, : 2 * max_leaf_count - 1]
        node_count, codes = self._builder.grow_tree(
            tree, seed, regrowth.window, regrowth.labels, pattern_count, previous_node_count, nodes
        )
        self._headers[tree_index, _NODE_COUNT] = node_count
        self._headers[tree_index, _GROWN_AT] = rows.label_count
        return local_index, node_count // 2 + 1, codes

    def trace_paths(self, codes: Array) -> dict[int, tuple[int, Array, Array]]:
        """Return the first row's path from the root of each tree, in the form of `ShardDiagnostics.paths`."""
        paths = {}
        for j, allocated_nodes, header in zip(self._trees, self._nodes, self._headers.tolist(), strict=True):
            nodes = allocated_nodes[: header[_NODE_COUNT]]
            parent_by_child = {
                nodes["child"][parent] + side: int(parent)
                for parent in np.flatnonzero(nodes["terms"])
                for side in (0, 1)
            }
            path = [decode_leaf(codes[header[_LOCAL_INDEX], 0])]
            while path[0] in parent_by_child:
                path.insert(0, parent_by_child[path[0]])
            inner_nodes = nodes[path[:-1]]
            paths[j] = header[_GROWN_AT], inner_nodes, inner_nodes["child"] == path[1:]
        return paths

    def get_used_bytes(self) -> int:
        return int(self._headers[:, _NODE_COUNT].sum()) * NODE.itemsize

    def export_state(self) -> StateItems:
        """Yield one array for each tree: its node count, its label count when grown, and its nodes."""
        for j, nodes, header in zip(self._trees, self._nodes, self._headers, strict=True):
            yield f"tree/{j}", np.append(header[_NODE_COUNT:], nodes[: header[_NODE_COUNT]].view(np.int64))

    def restore_state(self, state: State) -> None:
        for j, nodes, header in zip(self._trees, self._nodes, self._headers, strict=True):
            if f"tree/{j}" in state:
                saved_tree = state[f"tree/{j}"]
                header[_NODE_COUNT:] = saved_tree[:2]
                nodes[: header[_NODE_COUNT]] = saved_tree[2:].view(NODE)


@kernel
def _fill_leaf_codes(
    forest: NodeMatrix, headers: IntegerMatrix, features: Matrix, cursors: Out[Indices], codes: Out[Codes]
) -> None:
    """Fill `codes` with each row's leaf code in each tree, or with NO_CODE if the tree has not been grown.

    Up to len(cursors) traversals advance together, one level at a time, so that their cache misses overlap. If there
    are few rows, those traversals are in several trees. Each cursor is the current node index of one traversal.
    """
    row_count = codes.shape[1]
    max_group_size = max(len(cursors) // max(row_count, 1), 1)
    for first_tree in range(0, len(forest), max_group_size):
        group_size = min(max_group_size, len(forest) - first_tree)
        for start in range(0, row_count, len(cursors)):
            chunk_size = min(len(cursors), row_count - start)
            cursors[: group_size * chunk_size] = 0
            has_inner_node = 1
            while has_inner_node:
                has_inner_node = 0
                for tree in range(first_tree, first_tree + group_size):
                    if not headers[tree, _NODE_COUNT]:
                        continue
                    nodes = forest[tree]
                    is_oblique = headers[tree, _IS_OBLIQUE] > 0
                    tree_cursors = cursors[(tree - first_tree) * chunk_size :]
                    for k in range(chunk_size):
                        node = nodes[np.uint32(tree_cursors[k])]
                        is_passed = evaluate_test(node, is_oblique, features, np.uint64(start + k))
                        tree_cursors[k] = node["child"] + 1 - is_passed
                        has_inner_node |= node["terms"]
            for tree in range(first_tree, first_tree + group_size):
                out = codes[headers[tree, _LOCAL_INDEX], start:]
                tree_cursors = cursors[(tree - first_tree) * chunk_size :]
                for k in range(chunk_size):
                    out[k] = encode_leaf(tree_cursors[k]) if headers[tree, _NODE_COUNT] else NO_CODE
