"""The scores of a whole run, cached for blocks of segments so that a new label rescores only its own block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from postprob.metrics import Tally
from postprob_primitives.jit import Array

_MAX_BLOCK_INPUTS = 1 << 18
_MAX_BLOCK_SEGMENTS = 32


@dataclass
class _Block:
    first_segment: int
    last_segment: int
    start_t: int
    stop_t: int
    tally: Tally | None
    """None if it must be computed."""


class ScoreCache:
    def __init__(self, saved_blocks: Sequence[Sequence[Any]] = ()) -> None:
        self._blocks = [
            _Block(first, last, start_t, stop_t, tally and Tally.decode_counts(tally))
            for first, last, start_t, stop_t, tally in saved_blocks
        ]

    def add_segment(self, number: int, start_t: int, stop_t: int, tally: Tally | None) -> None:
        """`tally`, if given, scores the segment's inputs by their own labels. The cache takes it over."""
        self._append_block(_Block(number, number, start_t, stop_t, tally))

    def invalidate_inputs(self, t: Array) -> None:
        if len(t):
            for index in np.unique(np.searchsorted([block.stop_t for block in self._blocks], t, "right")):
                self._blocks[index].tally = None

    def compute_tally(self, score_segments: Callable[[range], Tally]) -> Tally:
        """Return the whole run's scores, calling `score_segments` for each block that has none."""
        total = Tally()
        for block in self._blocks:
            block.tally = block.tally or score_segments(range(block.first_segment, block.last_segment + 1))
            total.add_tally(block.tally)
        return total

    def encode_blocks(self) -> list[list[Any]]:
        return [
            [
                block.first_segment,
                block.last_segment,
                block.start_t,
                block.stop_t,
                block.tally and block.tally.encode_counts(),
            ]
            for block in self._blocks
        ]

    def _append_block(self, block: _Block) -> None:
        last = self._blocks[-1] if self._blocks else None
        if (
            last is None
            or block.stop_t - last.start_t > _MAX_BLOCK_INPUTS
            or block.last_segment - last.first_segment >= _MAX_BLOCK_SEGMENTS
        ):
            self._blocks.append(block)
            return
        if last.tally and block.tally:
            last.tally.add_tally(block.tally)
        else:
            last.tally = None
        last.last_segment, last.stop_t = block.last_segment, block.stop_t
