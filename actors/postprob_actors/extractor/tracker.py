"""The tracker actor, which is the ordered stage of extraction.

One tracker receives every row. It computes the values that depend on earlier rows, and splits each batch into blocks
wherever a pattern is added or a tree is due to be regrown.
"""

import numpy as np

from postprob_actors.extractor.history import History
from postprob_actors.extractor.pending_inputs import PendingInputTable
from postprob_actors.extractor.plugins import StatefulPlugin
from postprob_actors.extractor.training_window import TrainingWindow
from postprob_actors.messages import DECIDES, LABELLED, LATE_LABEL, PENDING, Block, State, StateItems, Steps, ValueBatch
from postprob_actors.plan import Plan
from postprob_primitives.jit import Array

_MAX_BLOCK_BYTES = 16 << 20
"""The maximum size of the codes and the evidence of one block, chosen so that they stay in the CPU cache."""


class Tracker:
    """Owns the state that depends on the order of rows, except for the counts and the weights."""

    def __init__(self, plan: Plan) -> None:
        self._characteristic_count = max(len(plan.characteristics), 1)
        self._pending_inputs = PendingInputTable(plan)
        self._history = History(plan)
        self._window = TrainingWindow(plan)
        self._plugins = [
            StatefulPlugin(extraction, plan) for extraction in plan.extractions if extraction.kind == "own-ordered"
        ]

    def build_blocks(self, steps: Steps, batch: ValueBatch) -> list[Block]:
        """Split a batch into blocks, with all values filled in. `batch` has the values of the rows that decide.

        A labelled input whose label is a new pattern must be decided without that pattern. It is therefore processed
        twice: as a pending input, and then as its own late label.
        """
        pending_inputs, window = self._pending_inputs, self._window
        flags, labels, t = steps.flags, steps.label, steps.t
        values = batch.values
        if values.shape[1] < len(flags):
            values = np.zeros((len(values), len(flags)))
            values[:, flags & DECIDES > 0] = batch.values
        row_bytes = self._characteristic_count * (12 + 4 * len(steps.patterns))  # A code, a total and the scores.
        max_row_count = max(_MAX_BLOCK_BYTES // row_bytes, 1)
        plugin_cells = [(plugin, iter(batch.cells.get(plugin.value_index, ()))) for plugin in self._plugins]

        blocks: list[Block] = []
        start = 0
        is_label_deferred = False
        # Trees that become due at the last row are regrown by an empty block, so that a query never changes the state.
        while start < len(flags) or pending_inputs.label_count >= window.next_regrowth:
            regrowth = window.take_due_regrowth(pending_inputs.label_count)
            stop = start + (1 if is_label_deferred else max_row_count)
            rows = pending_inputs.register_rows(
                flags[start:stop], labels[start:stop], t[start:stop], window.next_regrowth
            )
            stop = start + len(rows.flags)
            if stop > start or regrowth:
                block = Block(rows, _slice_writable_columns(values, start, stop), regrowth)
                for plugin, cells_by_input in plugin_cells:
                    plugin.fill_values(rows, cells_by_input, steps.patterns, block.values)
                self._history.fill_values(rows, block.values)
                window.add_labelled_rows(rows, block.values)
                blocks.append(block)

            if is_label_deferred:  # The input has been decided. Repeat its row as a late label.
                flags[start] = LATE_LABEL
                t[start] = pending_inputs.input_count - 1
                is_label_deferred = False
            elif stop > start or start == len(flags):
                start = stop
            elif flags[start] == LABELLED:  # The label of this input is a new pattern.
                if flags is steps.flags:
                    flags, t = flags.copy(), t.copy()
                flags[start] = PENDING
                is_label_deferred = True
            else:  # This late label is a new pattern.
                pending_inputs.add_pattern()
        return blocks

    def get_usage(self) -> dict[str, int]:
        usage = self._pending_inputs.get_usage() | self._history.get_usage()
        usage["bytes"] += self._window.get_used_bytes(self._pending_inputs.label_count)
        return usage

    def export_state(self) -> StateItems:
        yield from self._history.export_state()
        yield from self._export_state_except_history()

    def restore_state(self, state: State) -> None:
        self._history.restore_state(state)
        self._restore_state_except_history(state)

    def adopt_state(self, previous: "Tracker") -> None:
        """Continue from the state of `previous`, a tracker that was built from an earlier plan."""
        self._history.adopt_state(previous._history)
        self._restore_state_except_history(dict(previous._export_state_except_history()))

    def _export_state_except_history(self) -> StateItems:
        yield from self._pending_inputs.export_state()
        yield from self._window.export_state(self._pending_inputs.label_count)
        for plugin in self._plugins:
            yield from plugin.export_state()

    def _restore_state_except_history(self, state: State) -> None:
        self._pending_inputs.restore_state(state)
        self._window.restore_state(state, self._pending_inputs.label_count)
        for plugin in self._plugins:
            plugin.restore_state(state)


def _slice_writable_columns(values: Array, start: int, stop: int) -> Array:
    """Return values[:, start:stop] as a contiguous, writable array. It is a copy unless `values` itself qualifies."""
    if stop - start == values.shape[1] and values.flags.writeable:
        return values
    return values[:, start:stop].copy()
