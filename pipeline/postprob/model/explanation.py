"""Attribute a posterior to the characteristics, from the actors' diagnostics."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from postprob.model.configuration import ModelConfiguration
from postprob.model.value_descriptions import ExplanationContext, TextLookup, TreePath
from postprob_actors.messages import Block, DeciderDiagnostics, ShardDiagnostics
from postprob_actors.plan import Plan
from postprob_actors.store.knowledge import CERTAIN
from postprob_primitives.jit import Array

__all__ = ["EvidenceBreakdown", "Inspection", "Share", "TextLookup", "compute_importance", "explain_decision"]

Inspection = tuple[Block, list[ShardDiagnostics], DeciderDiagnostics]

_MAX_IMPORTANCE_SHARE = 20
"""Bounds the magnitude of one share in `compute_importance`, because a share can be minus infinity."""


@dataclass(frozen=True)
class Share:
    """One characteristic's contribution to a decision."""

    name: str
    value: str
    counts: dict[str, float] | None
    """How often that value had occurred with each pattern. None for a Gaussian."""
    given: bool
    """Whether the model file gave its evidence exactly."""
    weight: float | dict[str, float]
    share: dict[str, float | None]
    """None stands for minus infinity: the pattern is ruled out."""


@dataclass(frozen=True)
class EvidenceBreakdown:
    """The fields of an `Explanation` that come from the arithmetic."""

    prior: dict[str, float]
    scale: str
    base: dict[str, float | None]
    characteristics: list[Share]


def explain_decision(
    configuration: ModelConfiguration,
    patterns: tuple[str, ...],
    inspection: Inspection,
    posterior: Array,
    find_text: TextLookup,
) -> EvidenceBreakdown:
    """Split `posterior` into shares, ordered by the magnitude of their effect on the most probable pattern."""
    plan = configuration.build_plan()
    block, shards, decider = inspection
    if plan.combiner.plugin:
        scale = "own"
        shares = decider.evidence.scores[:, 0]
    else:
        scale = "log" if plan.combiner.form == "product" else "probability"
        shares = _compute_shares(decider, plan.combiner.form)[:, 0]
    if not patterns:
        return EvidenceBreakdown(prior={}, scale=scale, base={}, characteristics=[])

    prior = decider.prior[0]
    top_pattern = int(posterior.argmax())
    if scale == "log" and posterior.any():
        with np.errstate(divide="ignore"):
            base = np.log(prior) + math.log(posterior[top_pattern] / prior[top_pattern]) - shares[:, top_pattern].sum()
    else:
        base = np.zeros_like(prior) if shares.any() else prior

    context = ExplanationContext(plan, patterns, block.values[:, 0], _merge_tree_paths(shards), find_text)
    characteristic_shares = []
    for index in np.argsort(-np.abs(shares[:, top_pattern]), kind="stable").tolist():
        description = configuration.planner.source_tables[index].describe_input(index, context)
        shard_counts = [shard.counts[index] for shard in shards if index in shard.counts]
        weights = decider.weights[index, 0]
        characteristic_shares.append(
            Share(
                name=description.name,
                value=description.value,
                counts=_key_by_pattern(patterns, np.sum(shard_counts, axis=0)) if shard_counts else None,
                given=bool(decider.evidence.totals[index, 0] >= CERTAIN / 2),
                weight=float(weights[0]) if (weights == weights[0]).all() else _key_by_pattern(patterns, weights),
                share=_key_by_pattern(patterns, shares[index]),
            )
        )
    return EvidenceBreakdown(
        _key_by_pattern(patterns, prior), scale, _key_by_pattern(patterns, base), characteristic_shares
    )


def compute_importance(plan: Plan, inspections: Iterable[Inspection]) -> list[tuple[str, float]]:
    """Return each characteristic's fraction of the evidence on the inspected inputs, in descending order.

    The evidence of one input is the range of its shares over the patterns. The trees of a family are added together.
    """
    evidence_by_name: Counter[str] = Counter()
    for _, shards, decider in inspections:
        shares = np.clip(_compute_shares(decider, plan.combiner.form), -_MAX_IMPORTANCE_SHARE, _MAX_IMPORTANCE_SHARE)
        evidence_sums = np.ptp(shares, axis=2).sum(axis=1)
        tree_paths = _merge_tree_paths(shards)
        for index, planned in enumerate(plan.characteristics):
            evidence_by_name[planned.family if index in tree_paths else planned.name] += evidence_sums[index]
    total = sum(evidence_by_name.values())
    return [(name, evidence / total) for name, evidence in evidence_by_name.most_common() if evidence]


def _compute_shares(decider: DeciderDiagnostics, form: str) -> Array:
    """Return the weighted scores, with the axes (characteristic, row, pattern).

    For the "sum" form, each row's shares sum to 1. For the "product" form they are logarithms, centred over the
    patterns, which changes no posterior.
    """
    scores = decider.evidence.scores.astype(np.float64)
    shares: Array = np.where(decider.weights == 0, 0, scores) * decider.weights
    if form == "sum":
        return np.asarray(shares / np.maximum(shares.sum(axis=(0, 2), keepdims=True), 1e-300))
    is_finite = np.isfinite(scores)
    finite_counts = np.maximum(is_finite.sum(axis=2, keepdims=True), 1)
    means = np.where(is_finite, shares, 0).sum(axis=2, keepdims=True) / finite_counts
    return np.where(np.isfinite(shares), shares - means, -np.inf)


def _merge_tree_paths(shards: Iterable[ShardDiagnostics]) -> dict[int, TreePath]:
    return {index: path for shard in shards for index, path in shard.paths.items()}


def _key_by_pattern(patterns: Sequence[str], values: Array) -> dict[str, Any]:
    """Return a dict from pattern to value, with None for each value that is not finite."""
    return {
        pattern: value if math.isfinite(value) else None
        for pattern, value in zip(patterns, values.tolist(), strict=True)
    }
