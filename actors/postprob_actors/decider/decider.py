"""The decider actor: combine the shards' evidence into a posterior, and then select an action."""

from typing import Any

import numpy as np

from postprob_actors.decider.fixed_combiner import compute_fixed_posterior
from postprob_actors.decider.learned_combiner import LearnedCombiner
from postprob_actors.decider.plugin_combiner import compute_plugin_posterior
from postprob_actors.decider.rules import ActionSelector
from postprob_actors.messages import (
    DECIDES,
    LATE_LABEL,
    LEARNS,
    DeciderDiagnostics,
    Decisions,
    Evidence,
    RowMetadata,
    ShardDiagnostics,
    State,
    StateItems,
)
from postprob_actors.plan import CountedCharacteristic, Plan
from postprob_primitives.jit import Array, Float32Matrix, Integers, Out, kernel


class Decider:
    """Applies the plan's combiner and decision rule to every row, in order."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._learned_combiner = LearnedCombiner(plan) if plan.combiner.kind == "learned" else None
        self._action_selector = ActionSelector(plan)
        self._characteristic_indices = np.arange(len(plan.characteristics))
        self._has_prior_knowledge = any(
            characteristic.known if isinstance(characteristic, CountedCharacteristic) else characteristic.given
            for characteristic in plan.characteristics
        )

    def decide_blocks(self, patterns: tuple[str, ...], *shard_outputs: list[Any]) -> Decisions:
        """Decide on a batch. `shard_outputs` has a list for each shard, with its evidence or sums for each block."""
        block_decisions = []
        for block_index, first_part in enumerate(shard_outputs[0]):
            rows = first_part.rows
            parts = [first_part] if len(shard_outputs) == 1 else [output[block_index] for output in shard_outputs]
            posterior = self._compute_posterior(rows, parts, patterns)
            block_decisions.append((rows, self._action_selector.select_actions(rows, posterior, patterns)))
        return concatenate_decisions(block_decisions, len(patterns))

    def _compute_posterior(self, rows: RowMetadata, parts: list[Any], patterns: tuple[str, ...]) -> Array:
        """Return the posterior of each row of one block. `parts` has each shard's evidence or sums."""
        plan = self._plan
        prior = plan.get_prior(rows.frequencies)
        if self._learned_combiner:
            evidence = self._merge_evidence(parts)
            if self._has_prior_knowledge:
                # A declared probability of 0 excludes a pattern regardless of the learned weight.
                is_excluded = np.isneginf(evidence.scores)
                prior = np.where(is_excluded.any(axis=0), 0.0, prior)
                evidence.scores = np.where(is_excluded, 0, evidence.scores)
            posterior = self._learned_combiner.predict_and_learn(evidence, prior)
        elif plan.combiner.plugin:
            evidence = self._merge_evidence(parts)
            posterior = compute_plugin_posterior(
                plan.combiner.plugin, evidence, prior, patterns[: prior.shape[1]], plan.combiner.sum_weights
            )
        else:
            posterior = compute_fixed_posterior(parts, prior, plan.combiner.form == "product")
        if not (rows.label_count or plan.priors or self._has_prior_knowledge):
            # There is no posterior until the first label has been learned.
            is_learning = rows.flags & LEARNS > 0
            posterior[np.cumsum(is_learning) - is_learning == 0] = 0
        return posterior

    def _merge_evidence(self, parts: list[Evidence]) -> Evidence:
        """Merge the shards' evidence in the plan's order of characteristics.

        If several shards own partitions of a characteristic, all but one report zeros for a row, so adding is exact.
        """
        first_part = parts[0]
        if len(parts) == 1 and first_part.characteristics.tobytes() == self._characteristic_indices.tobytes():
            return first_part
        characteristic_count = len(self._characteristic_indices)
        scores = np.zeros((characteristic_count, *first_part.scores.shape[1:]), np.float32)
        totals = np.zeros(scores.shape[:2], np.float32)
        contexts = np.zeros((characteristic_count, first_part.contexts.shape[1]), np.uint8)
        for part in parts:
            contexts[part.characteristics] = part.contexts
            flat_part_scores = part.scores.reshape(len(part.scores), scores[0].size)
            _scatter_add(part.characteristics, flat_part_scores, scores.reshape(characteristic_count, -1))
            _scatter_add(part.characteristics, part.totals, totals)
        return Evidence(first_part.rows, self._characteristic_indices, scores, totals, contexts)

    def inspect_evidence(self, shards: list[ShardDiagnostics]) -> DeciderDiagnostics:
        """Return the merged evidence for a block of queries, with the weights and the prior that apply to it."""
        combiner = self._plan.combiner
        evidence = self._merge_evidence([shard.evidence for shard in shards])
        weights = np.ones(evidence.scores.shape)
        if self._learned_combiner:
            weights *= self._learned_combiner.compute_weights(evidence)[:, :, None]
        elif combiner.weights is not None:
            weights *= combiner.weights[:, None]
        if combiner.variety_cap:
            for shard in shards:
                weights[shard.evidence.characteristics[: len(shard.varieties)]] = shard.varieties[:, :, None]
        return DeciderDiagnostics(evidence, weights, self._plan.get_prior(evidence.rows.frequencies))

    def get_usage(self) -> dict[str, int]:
        return {"bytes": self._learned_combiner.get_used_bytes() if self._learned_combiner else 0}

    def export_state(self) -> StateItems:
        yield from self._action_selector.export_state()
        if self._learned_combiner:
            yield from self._learned_combiner.export_state()

    def restore_state(self, state: State) -> None:
        self._action_selector.restore_state(state)
        if self._learned_combiner:
            self._learned_combiner.restore_state(state)


def concatenate_decisions(block_decisions: list[tuple[RowMetadata, Decisions]], pattern_count: int) -> Decisions:
    """Concatenate the rows that decide, and pad their posteriors with zeros to `pattern_count` columns."""
    if len(block_decisions) == 1:
        rows, decisions = block_decisions[0]
        if decisions.posterior.shape[1] == pattern_count and _is_every_row_deciding(rows.flags):
            return decisions
    deciding_rows = [np.flatnonzero(rows.flags & DECIDES) for rows, _ in block_decisions]
    row_count = sum(map(len, deciding_rows))
    shape = row_count, pattern_count
    result = Decisions(np.zeros(shape), np.empty(row_count, np.int32), np.zeros(shape))
    start = 0
    for row_indices, (_, decisions) in zip(deciding_rows, block_decisions, strict=True):
        stop = start + len(row_indices)
        block_pattern_count = decisions.posterior.shape[1]
        result.posterior[start:stop, :block_pattern_count] = decisions.posterior[row_indices]
        result.adjusted_posterior[start:stop, :block_pattern_count] = decisions.adjusted_posterior[row_indices]
        result.action[start:stop] = decisions.action[row_indices]
        start = stop
    return result


def _is_every_row_deciding(flags: Array) -> bool:
    """Search for the only flags that lack DECIDES: those of a late label, and the 0 of a label that is not learned."""
    flag_bytes = flags.tobytes()
    return 0 not in flag_bytes and LATE_LABEL not in flag_bytes


@kernel
def _scatter_add(indices: Integers, source: Float32Matrix, out: Out[Float32Matrix]) -> None:
    """Add `source[k]` to `out[indices[k]]`."""
    for k in range(len(indices)):
        target = out[indices[k]]
        for column in range(len(target)):
            target[column] += source[k, column]
