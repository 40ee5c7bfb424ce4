"""The node of a decision tree. Its test is low <= sum_k weight[k] * x[feature[k]] <= high.

This one form covers equality with a category, a threshold on a number, and an oblique split on several numbers.
"""

from typing import Annotated, Any

import numpy as np

from postprob_primitives.jit import Array, Matrix, inline

MAX_TERM_COUNT = 4
NODE = np.dtype(
    [
        ("low", np.float64),
        ("high", np.float64),
        # The next node is `child` if the test passes, and `child` + 1 otherwise. A leaf's test always fails, and its
        # `child` + 1 is the leaf itself.
        ("child", np.int32),
        ("terms", np.int32),  # The number of terms in use, which is 0 in a leaf.
        ("feature", np.uint16, MAX_TERM_COUNT),
        ("weight", np.float32, MAX_TERM_COUNT),
    ],
    align=True,
)
Nodes = Annotated[Array, NODE, 1]


@inline
def evaluate_test(node: Any, is_oblique: bool, features: Matrix, row: Any) -> Any:
    """Return whether `row` passes the node's test. Unused terms have weight 0, so `is_oblique` may be set for them."""
    total = node["weight"][0] * features[node["feature"][0], row]
    if is_oblique:
        for k in range(1, MAX_TERM_COUNT):
            total += node["weight"][k] * features[node["feature"][k], row]
    return (total >= node["low"]) & (total <= node["high"])


@inline
def encode_leaf(node_index: int) -> Any:
    """Return a leaf's code: its index in the lower 32 bits, and a multiplicative hash of it in the upper 32 bits.

    The hash distributes consecutive indices evenly over a count table.
    """
    return np.uint64(node_index + 1) * np.uint64(0x9E3779B9 << 32) | np.uint64(node_index)


def decode_leaf(code: Any) -> int:
    """Return the node index that `encode_leaf` stored in `code`."""
    return int(code) & 0xFFFFFFFF
