"""Convert values to codes, for the characteristics of one shard. A code is a hash of the levels of its terms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from postprob_actors import budget
from postprob_actors.extractor.forest import Forest
from postprob_actors.messages import ABSENT, ADVANCES_HISTORY, NO_CODE, State, StateItems
from postprob_actors.plan import CountedCharacteristic, Plan, Term
from postprob_primitives import allocation
from postprob_primitives.jit import Array, Bytes, Codes, Float32Matrix, Floats, Integers, Matrix, Out, inline, kernel
from postprob_primitives.numerics import float_to_bits, mix_bits, reduce_to_range

_TERM = np.dtype(
    [
        ("local_index", np.int64),
        ("value_index", np.int64),
        ("first_edge", np.int64),
        ("edge_count", np.int64),
        ("levels", np.float64),
        ("offset", np.float64),
    ],
    align=True,
)
Terms = Annotated[Array, _TERM, 1]

_CANONICAL_NAN_BITS = np.uint64(0x7FF8 << 48)
_INITIAL_CODE = np.uint64(1)
"""The code of zero terms. Its bit is also set in every longer code, so that no hash equals NO_CODE."""
_MAX_DECLARED_VARIETY = 1 << 20


class Coder:
    """Computes the codes of `characteristics`, a dict by characteristic index whose order gives the local indices."""

    def __init__(self, plan: Plan, characteristics: dict[int, CountedCharacteristic]) -> None:
        self._characteristic_indices = list(characteristics)
        self._terms, self._edges = _pack_terms([characteristic.terms for characteristic in characteristics.values()])
        trees = {j: characteristic.tree for j, characteristic in characteristics.items() if characteristic.tree}
        tree_local_indices = [local_index for local_index, j in enumerate(characteristics) if j in trees]
        self.forest = Forest(plan, trees, tree_local_indices) if trees else None

        variety_capacity = budget.get_budget_bytes(plan, "weights") // 32 // max(len(plan.characteristics), 1)
        set_size = 2 * min(plan.combiner.variety_cap, max(variety_capacity, 1))
        seen_codes = allocation.allocate_lazy_zeros(len(characteristics) * set_size, np.uint64)
        self._seen_codes = seen_codes.reshape(len(characteristics), set_size)
        """For each characteristic, a hash set of its codes that is at most half full."""
        self._seen_counts = np.zeros(len(characteristics), np.int64)
        self._declared_varieties = np.array(
            [characteristic.variety or 0 for characteristic in characteristics.values()], np.int64
        )

    def compute_codes(self, values: Array) -> Array:
        """Return the codes for a block's `values`, with shape (characteristics, rows)."""
        codes = np.empty((len(self._characteristic_indices), values.shape[1]), np.uint64)
        _fill_codes(values, self._terms, self._edges, codes)
        if self.forest:
            self.forest.fill_codes(values, codes)
        return codes

    def count_varieties(self, flags: Array, codes: Array) -> Array:
        """Return V_j at each row: the declared variety, or else the number of distinct codes up to and including it."""
        varieties = np.empty(codes.shape, np.float32)
        _count_varieties(flags, codes, self._declared_varieties, self._seen_codes, self._seen_counts, varieties)
        return varieties

    def get_used_bytes(self) -> int:
        return 16 * int(self._seen_counts.sum()) + (self.forest.get_used_bytes() if self.forest else 0)

    def export_state(self) -> StateItems:
        for local_index in np.flatnonzero(self._seen_counts):
            code_set = self._seen_codes[local_index]
            yield f"variety/{self._characteristic_indices[local_index]}", np.sort(code_set[code_set != NO_CODE])
        if self.forest:
            yield from self.forest.export_state()

    def restore_state(self, state: State) -> None:
        for local_index, j in enumerate(self._characteristic_indices):
            if f"variety/{j}" in state:
                self._add_seen_codes(local_index, state[f"variety/{j}"])
        if self.forest:
            self.forest.restore_state(state)

    def _add_seen_codes(self, local_index: int, codes: Array) -> None:
        selection = slice(local_index, local_index + 1)
        _count_varieties(
            np.full(len(codes), ADVANCES_HISTORY, np.uint8),
            codes[None],
            self._declared_varieties[selection],
            self._seen_codes[selection],
            self._seen_counts[selection],
            np.empty((1, len(codes)), np.float32),
        )


def compute_known_codes(characteristic: CountedCharacteristic) -> Array:
    """Return the code of each entry of the characteristic's prior knowledge."""
    terms = [replace(term, value=k) for k, term in enumerate(characteristic.terms)]
    values = np.array([entry.values for entry in characteristic.known]).T.copy()
    codes = np.empty((1, values.shape[1]), np.uint64)
    _fill_codes(values, *_pack_terms([terms]), codes)
    return np.ravel(codes)


def _pack_terms(terms_by_characteristic: Sequence[Sequence[Term]]) -> tuple[Array, Array]:
    """Return the terms as `_TERM` records, and the concatenation of their bin edges."""
    records = []
    edges: list[float] = []
    for local_index, terms in enumerate(terms_by_characteristic):
        for term in terms:
            records.append((local_index, term.value, len(edges), len(term.edges), term.levels, term.offset))
            edges += term.edges
    return np.array(records, _TERM), np.array(edges, np.float64)


@inline
def _extend_code(code: Any, level: float) -> Any:
    """Hash the level of one more term into `code`. The result is NO_CODE once any level is ABSENT."""
    # Adding 0.0 converts -0.0 to 0.0.
    level_bits = float_to_bits(level + 0.0) if level == level else _CANONICAL_NAN_BITS
    return NO_CODE if (code == NO_CODE) | (level == ABSENT) else mix_bits(code ^ level_bits) | _INITIAL_CODE


@kernel
def _fill_codes(values: Matrix, terms: Terms, all_edges: Floats, codes: Out[Codes]) -> None:
    """Fill `codes[local_index, row]` with the hash of the levels of that characteristic's terms.

    The level of a value x is the number of edges <= x, or floor(x * levels + offset), or x itself.
    """
    initialized_count = 0
    for term in terms:
        # A characteristic's codes are initialized just before its first term, so that they are in the CPU cache.
        codes[initialized_count : term["local_index"] + 1] = _INITIAL_CODE
        initialized_count = term["local_index"] + 1
        column = values[term["value_index"]]
        out = codes[term["local_index"]]
        levels, offset = term["levels"], term["offset"]
        if term["edge_count"]:
            edges = all_edges[term["first_edge"] : term["first_edge"] + term["edge_count"]]
            for row in range(len(out)):
                bin_index = 0
                for k in range(len(edges)):
                    bin_index += column[row] >= edges[k]
                out[row] = _extend_code(out[row], float(bin_index) if column[row] == column[row] else np.nan)
        else:
            for row in range(len(out)):
                out[row] = _extend_code(out[row], np.floor(column[row] * levels + offset) if levels else column[row])
    codes[initialized_count:] = _INITIAL_CODE


@kernel
def _count_varieties(
    flags: Bytes,
    codes: Codes,
    declared_varieties: Integers,
    seen_codes: Out[Codes],
    seen_counts: Out[Integers],
    out: Out[Float32Matrix],
) -> None:
    """Fill `out[j, row]` with V_j, and add the codes of the rows that advance the history to `seen_codes[j]`.

    The new code of a query counts for that row only.
    """
    set_size = seen_codes.shape[1]
    for j in range(len(codes)):
        for row in range(len(flags)):
            code = codes[j, row]
            is_unrecorded = False
            if not declared_varieties[j] and code != NO_CODE and 2 * seen_counts[j] < set_size:
                slot = reduce_to_range(code, set_size)
                while seen_codes[j, slot] != code and seen_codes[j, slot] != NO_CODE:
                    slot = slot + 1 if slot + 1 < set_size else 0
                is_unrecorded = seen_codes[j, slot] == NO_CODE
                if is_unrecorded and flags[row] & ADVANCES_HISTORY:
                    seen_codes[j, slot] = code
                    seen_counts[j] += 1
                    is_unrecorded = False
            if declared_varieties[j]:
                out[j, row] = min(declared_varieties[j], _MAX_DECLARED_VARIETY)
            else:
                out[j, row] = seen_counts[j] + is_unrecorded
