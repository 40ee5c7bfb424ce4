"""A count store: the partitions and the Gaussians that one shard owns, and the evidence that they produce."""

import numpy as np

from postprob_actors import budget
from postprob_actors.messages import Block, Evidence, State, StateItems
from postprob_actors.plan import CountedCharacteristic, GaussianCharacteristic, Plan
from postprob_actors.store.count_tables import CountTables
from postprob_actors.store.counts import score_and_count
from postprob_actors.store.gaussian import GaussianModel, convert_to_probabilities
from postprob_actors.store.knowledge import PriorKnowledgeTable
from postprob_primitives.jit import Array, ByteMatrix, Codes, Float32Tensor, Out, kernel
from postprob_primitives.numerics import log


class CountStore:
    """Partitions are assigned to shards round-robin, in the plan's order, and a Gaussian counts as one partition.

    The counted characteristics have the first local indices, and the Gaussians follow.
    """

    def __init__(self, plan: Plan, shard_index: int, shard_count: int) -> None:
        self._plan = plan
        partition_counts = [
            characteristic.partitions if isinstance(characteristic, CountedCharacteristic) else 1
            for characteristic in plan.characteristics
        ]
        all_keys = [(j, number) for j, count in enumerate(partition_counts) for number in range(count)]
        owned_keys = all_keys[shard_index::shard_count]
        owned_characteristics = {j: plan.characteristics[j] for j, _ in owned_keys}
        self.counted_characteristics = {
            j: characteristic
            for j, characteristic in owned_characteristics.items()
            if isinstance(characteristic, CountedCharacteristic)
        }
        self._partition_keys = [(j, number) for j, number in owned_keys if j in self.counted_characteristics]
        self.tables = CountTables(plan, self.counted_characteristics, self._partition_keys)
        self._gaussians = {
            j: GaussianModel(j, characteristic)
            for j, characteristic in owned_characteristics.items()
            if isinstance(characteristic, GaussianCharacteristic)
        }
        self._characteristic_indices = np.array([*self.counted_characteristics, *self._gaussians], np.int64)
        self._local_indices = {j: local_index for local_index, j in enumerate(self._characteristic_indices.tolist())}
        self._knowledge_by_local_index: dict[int, PriorKnowledgeTable] = {}
        self._has_split_characteristic = any(count > 1 for count in partition_counts)
        self._is_product = plan.combiner.form == "product"
        self._needs_contexts = plan.combiner.kind == "learned"
        self._empty_contexts = np.empty((len(self._local_indices), 0), np.uint8)
        self._pattern_count = 0
        self._pattern_capacity = 0

    def add_prior_knowledge(self, characteristic_index: int, codes: Array) -> None:
        """Enable a characteristic's prior knowledge. `codes` has the code of each of its entries."""
        characteristic = self.counted_characteristics[characteristic_index]
        partition_numbers = [number for j, number in self._partition_keys if j == characteristic_index]
        knowledge = PriorKnowledgeTable(self._plan, characteristic, codes, partition_numbers)
        self._knowledge_by_local_index[self._local_indices[characteristic_index]] = knowledge

    def process_block(self, block: Block, codes: Array) -> Evidence:
        """Return the evidence for each row of `block`, and learn each row's label before the next row."""
        rows = block.rows
        row_count, pattern_count = rows.frequencies.shape
        if pattern_count > self._pattern_count:
            self._set_pattern_count(pattern_count)
            self.tables.ensure_pattern_capacity(pattern_count)
        scores = np.empty((len(self._local_indices), row_count, pattern_count), np.float32)
        totals = np.empty((len(self._local_indices), row_count), np.float32)
        if self._has_split_characteristic or len(codes) + len(self._gaussians) < len(scores):
            # The codes in other shards' partitions, and the Gaussians that were dropped, abstain.
            scores[: len(codes)] = 1 if self._is_product else 0
            scores[len(codes) :] = 0
            totals[:] = 0

        score_and_count(self.tables, rows, codes, self._is_product, scores, totals)
        for local_index, knowledge in self._knowledge_by_local_index.items():
            prior = self._plan.get_prior(rows.frequencies)
            knowledge.adjust_evidence(
                codes[local_index], rows.frequencies, prior, scores[local_index], totals[local_index]
            )
        contexts = np.zeros(totals.shape, np.uint8) if self._needs_contexts else self._empty_contexts
        _finalize_counted_evidence(codes, self._is_product, scores, contexts)

        for j, gaussian in self._gaussians.items():
            local_index = self._local_indices[j]
            gaussian_scores, gaussian_totals = scores[local_index], totals[local_index]
            gaussian.score_and_learn(rows, block.values, self._pattern_capacity, gaussian_scores, gaussian_totals)
            if not self._is_product:
                prior = self._plan.get_prior(rows.frequencies)
                convert_to_probabilities(prior, gaussian_totals, np.empty(pattern_count), gaussian_scores)
        return Evidence(rows, self._characteristic_indices, scores, totals, contexts)

    def _set_pattern_count(self, pattern_count: int) -> None:
        """Record the pattern count, and drop the Gaussians that would exceed their memory budget with it."""
        self._pattern_count = pattern_count
        self._pattern_capacity = budget.compute_pattern_capacity(pattern_count)
        retained_indices = budget.select_gaussians_within_budget(self._plan, self._pattern_capacity)
        self._gaussians = {j: gaussian for j, gaussian in self._gaussians.items() if j in retained_indices}

    def get_usage(self) -> dict[str, int]:
        usage = self.tables.get_usage()
        usage["bytes"] += sum(gaussian.get_used_bytes() for gaussian in self._gaussians.values())
        usage["gaussians_dropped"] = len(self._local_indices) - len(self.counted_characteristics) - len(self._gaussians)
        return usage

    def export_state(self) -> StateItems:
        yield "store/patterns", np.array([self._pattern_count])
        yield from self.tables.export_state()
        for gaussian in self._gaussians.values():
            yield from gaussian.export_state()

    def restore_state(self, state: State) -> None:
        self._set_pattern_count(int(state["store/patterns"][0]))
        self.tables.restore_state(state, self._pattern_count)
        for gaussian in self._gaussians.values():
            gaussian.restore_state(state)

    def adopt_state(self, previous: "CountStore") -> None:
        """Continue from the state of `previous`, a store that was built from an earlier plan."""
        self._set_pattern_count(previous._pattern_count)
        self.tables.adopt_state(previous.tables, self._pattern_count)
        for j in self._gaussians.keys() & previous._gaussians.keys():
            self._gaussians[j].restore_state(dict(previous._gaussians[j].export_state()))


@kernel
def _finalize_counted_evidence(
    codes: Codes, is_product: bool, scores: Out[Float32Tensor], contexts: Out[ByteMatrix]
) -> None:
    """Replace the counted characteristics' scores by their logarithms if `is_product`, and fill their contexts.

    A context is bits 24 to 31 of the code. `contexts` is empty if the combiner does not use them.
    """
    if is_product:
        flat_scores = scores.reshape(-1)
        for k in range(codes.size * scores.shape[2]):
            flat_scores[k] = log(np.float64(flat_scores[k]))
    flat_codes = codes.reshape(-1)
    flat_contexts = contexts.reshape(-1)
    for k in range(min(len(flat_codes), len(flat_contexts))):
        flat_contexts[k] = flat_codes[k] >> np.uint64(24)
