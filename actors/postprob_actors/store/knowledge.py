"""Combine a model's prior knowledge about some codes with their counts, or substitute it for them."""

from typing import Any

import numpy as np

from postprob_actors.plan import CountedCharacteristic, Plan
from postprob_actors.store.count_tables import find_partition_number
from postprob_primitives.jit import (
    Array,
    Codes,
    Float32Matrix,
    Float32Vector,
    Floats,
    Integers,
    Matrix,
    Out,
    Tensor,
    inline,
    kernel,
)
from postprob_primitives.numerics import normalize_weights

CERTAIN = 1e30
"""The `Evidence.totals` of probabilities or likelihoods that the model declares exactly."""

_EXACT, _ESTIMATE, _RANGE, _LIKELIHOOD = range(4)
_KIND_BY_NAME = {"exact": _EXACT, "estimate": _ESTIMATE, "range": _RANGE, "likelihood": _LIKELIHOOD}
_BISECTION_STEP_COUNT = 40


class PriorKnowledgeTable:
    """The prior knowledge of one characteristic, sorted by code.

    `codes` has the code of each entry of `characteristic.known`. Only the codes in `partition_numbers` are applied.
    """

    def __init__(
        self, plan: Plan, characteristic: CountedCharacteristic, codes: Array, partition_numbers: list[int]
    ) -> None:
        self._is_product = plan.combiner.form == "product"
        self._smoothing = characteristic.smoothing if self._is_product else 0.0
        self._is_owned = np.isin(np.arange(characteristic.partitions), partition_numbers).astype(np.int64)
        order = np.argsort(codes)
        entries = [characteristic.known[k] for k in order]
        self._codes = codes[order][None]
        self._kinds = np.array([_KIND_BY_NAME[entry.kind] for entry in entries])
        self._weights = np.array([entry.weight for entry in entries], np.float64)
        self._bounds = np.array([(entry.low, entry.high or [0] * len(entry.low)) for entry in entries], np.float64)

    def adjust_evidence(self, codes: Array, frequencies: Array, prior: Array, scores: Array, totals: Array) -> None:
        """Overwrite the counted `scores` and `totals` of each row whose code has an entry."""
        _adjust_evidence(
            self._codes,
            self._kinds,
            self._weights,
            self._bounds,
            self._is_owned,
            self._smoothing,
            self._is_product,
            codes[None],
            frequencies,
            prior,
            np.empty(frequencies.shape[1]),
            scores,
            totals,
        )


@inline
def _project_onto_ranges(probabilities: Floats, low: Floats, high: Floats) -> None:
    """Replace `probabilities` by the nearest distribution within the ranges.

    That is clip(probabilities + shift, low, high), with the shift that makes the sum 1, which is found by bisection.
    """
    min_shift, max_shift = -1.0, 1.0
    for _ in range(_BISECTION_STEP_COUNT):
        shift = (min_shift + max_shift) / 2
        total = 0.0
        for i in range(len(probabilities)):
            total += min(max(probabilities[i] + shift, low[i]), high[i])
        if total < 1.0:
            min_shift = shift
        else:
            max_shift = shift
    for i in range(len(probabilities)):
        probabilities[i] = min(max(probabilities[i] + min_shift, low[i]), high[i])


@inline
def _find_entry(sorted_codes: Array, code: Any) -> int:
    """Return the index of `code` in `sorted_codes`, which is not empty, or -1 if it is absent."""
    first, last = 0, len(sorted_codes) - 1
    while first < last:
        middle = (first + last) // 2
        if sorted_codes[middle] < code:
            first = middle + 1
        else:
            last = middle
    return first if sorted_codes[first] == code else -1


@kernel
def _adjust_evidence(
    known_codes: Codes,
    kinds: Integers,
    weights: Floats,
    bounds: Tensor,
    is_owned: Integers,
    smoothing: float,
    is_product: bool,
    codes: Codes,
    frequencies: Matrix,
    prior: Matrix,
    probabilities: Out[Floats],
    scores: Out[Float32Matrix],
    totals: Out[Float32Vector],
) -> None:
    """Recompute a_ji for each row whose code has an entry, from the entry's `low` and `high` (see `PriorKnowledge`).

    exact:       a = low
    likelihood:  a = low * prior, normalized
    estimate:    a = (n * counted + weight * low) / (n + weight), with n = total + smoothing
    range:       a = counted, projected onto [low, high]

    The scores are a_ji, divided by the prior that it assumes if `is_product`. `probabilities` is scratch space.
    """
    for row in range(len(totals)):
        code = codes[0, row]
        entry = _find_entry(known_codes[0], code)
        if entry < 0 or not is_owned[find_partition_number(code, len(is_owned))]:
            continue
        kind = kinds[entry]
        weight = weights[entry]
        low, high = bounds[entry, 0], bounds[entry, 1]
        counted_weight = totals[row] + smoothing

        for i in range(len(probabilities)):
            if is_product:
                counted = scores[row, i] * frequencies[row, i]
            else:
                counted = scores[row, i] if counted_weight else prior[row, i]
            if kind == _ESTIMATE:
                probabilities[i] = (counted_weight * counted + weight * low[i]) / (counted_weight + weight)
            elif kind == _RANGE:
                probabilities[i] = counted
            elif kind == _LIKELIHOOD:
                probabilities[i] = low[i] * prior[row, i]
            else:
                probabilities[i] = low[i]
        if kind == _RANGE:
            _project_onto_ranges(probabilities, low, high)
        normalize_weights(probabilities)

        for i in range(len(probabilities)):
            if not is_product:
                scores[row, i] = probabilities[i]
            elif kind in (_EXACT, _LIKELIHOOD):
                assumed_prior = high[i] if high[i] else prior[row, i]
                scores[row, i] = probabilities[i] / assumed_prior if assumed_prior else 0.0
            else:
                scores[row, i] = probabilities[i] / frequencies[row, i]
        totals[row] = max(totals[row] + weight, 1.0) if kind in (_ESTIMATE, _RANGE) else CERTAIN
