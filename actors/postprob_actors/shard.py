"""The shard actor: a count store, and the coder for the characteristics that the store owns.

A block has far fewer values than codes, so a shard receives values and never sends its codes.
"""

import numpy as np

from postprob_actors.evidence_sums import sum_evidence
from postprob_actors.extractor.coder import Coder, compute_known_codes
from postprob_actors.messages import Block, Evidence, EvidenceSums, ShardDiagnostics, State, StateItems
from postprob_actors.plan import Plan
from postprob_actors.store.counts import replace_counts
from postprob_actors.store.store import CountStore
from postprob_primitives.jit import Array


class Shard:
    """Computes the evidence of its characteristics for each row, and then learns the row's label."""

    def __init__(self, plan: Plan, shard_index: int, shard_count: int) -> None:
        self._combiner = plan.combiner
        self._store = CountStore(plan, shard_index, shard_count)
        self._coder = Coder(plan, self._store.counted_characteristics)
        for j, characteristic in self._store.counted_characteristics.items():
            if characteristic.known:
                self._store.add_prior_knowledge(j, compute_known_codes(characteristic))

    def process_blocks(self, blocks: list[Block]) -> list[Evidence | EvidenceSums]:
        """Return the evidence for each block: weighted and summed for a fixed combiner, otherwise in full."""
        if self._combiner.kind == "fixed":
            return [sum_evidence(self._apply_weights(*self._process_block(block))) for block in blocks]
        return [self._process_block(block)[0] for block in blocks]

    def inspect_block(self, block: Block) -> ShardDiagnostics:
        """Return the evidence for a block of queries, with the counts and tree paths of its first row."""
        evidence, codes = self._process_block(block)
        pattern_count = evidence.scores.shape[2]
        counts = {
            j: self._store.tables.get_counts(local_index, codes[local_index, 0], pattern_count)
            for local_index, j in enumerate(self._store.counted_characteristics)
        }
        paths = self._coder.forest.trace_paths(codes) if self._coder.forest else {}
        return ShardDiagnostics(evidence, self._coder.count_varieties(block.rows.flags, codes), counts, paths)

    def _process_block(self, block: Block) -> tuple[Evidence, Array]:
        """Regrow the trees that are due, and return the block's evidence and codes."""
        regrowth, forest = block.regrowth, self._coder.forest
        if regrowth and forest:
            pattern_count = block.rows.frequencies.shape[1]
            for j in regrowth.characteristics:
                if j in forest:
                    local_index, leaf_count, training_codes = forest.regrow_tree(j, regrowth, block.rows)
                    labels = regrowth.labels[-training_codes.shape[1] :]
                    replace_counts(self._store.tables, local_index, training_codes, labels, leaf_count, pattern_count)
        codes = self._coder.compute_codes(block.values)
        return self._store.process_block(block, codes), codes

    def _apply_weights(self, evidence: Evidence, codes: Array) -> Evidence:
        """Multiply the scores by the weights of a fixed combiner, and return `evidence`."""
        if self._combiner.variety_cap:
            evidence.scores[: len(codes)] *= self._coder.count_varieties(evidence.rows.flags, codes)[:, :, None]
        if self._combiner.weights is not None:
            weights = self._combiner.weights[evidence.characteristics, None]
            evidence.scores = np.where(weights > 0, evidence.scores, 0) * weights  # 0 * log 0 is defined as 0.
        return evidence

    def get_usage(self) -> dict[str, int]:
        usage = self._store.get_usage()
        usage["bytes"] += self._coder.get_used_bytes()
        return usage

    def export_state(self) -> StateItems:
        yield from self._coder.export_state()
        yield from self._store.export_state()

    def restore_state(self, state: State) -> None:
        self._coder.restore_state(state)
        self._store.restore_state(state)

    def adopt_state(self, previous: "Shard") -> None:
        """Continue from the state of `previous`, a shard that was built from an earlier plan."""
        self._coder.restore_state(dict(previous._coder.export_state()))
        self._store.adopt_state(previous._store)
