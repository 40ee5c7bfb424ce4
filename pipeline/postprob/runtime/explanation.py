"""Explain one logged decision: rebuild the state to just before it, and query the actors with its input."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from postprob.engines.pipeline import QUERY_STEP, ActorPipeline
from postprob.log.column_encoding import INPUT_PREFIX
from postprob.log.reader import LogReader
from postprob.model.explanation import Share
from postprob.runtime.arithmetic_detection import run_with_logged_model
from postprob.runtime.decision import build_posterior
from postprob.runtime.indexed_lookup import IndexedLookup
from postprob.runtime.input_lookup import LoggedInput, read_logged_input
from postprob.runtime.replay import create_mismatch_error, rebuild_state
from postprob.schema.changes import RuleChange
from postprob.schema.errors import InputError
from postprob.schema.names import canonicalize_id

_MAX_SEARCHED_SEGMENTS = 8


@dataclass(frozen=True)
class Explanation:
    """A decision, split into a share for each characteristic.

    With `scale="log"`, each pattern's `base` and shares sum to the logarithm of its posterior. With
    `scale="probability"` they sum to the posterior. With `scale="own"`, a plug-in combiner's, the shares are the a_ji.
    """

    t: int
    id: str | None
    logged_at: str
    receipt: str | None
    input: dict[str, Any]
    label: str | None
    decision: str | None
    posterior: dict[str, float]
    risk: dict[str, float]
    rule: dict[str, Any]
    """The decision rule in force, with the input `since` which it applied and the logged `reason`."""
    prior: dict[str, float]
    scale: str
    base: dict[str, float | None]
    """The prior's share. On the log scale it includes the normalizing constant."""
    characteristics: list[Share]
    """In descending order of their absolute share for the most probable pattern."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def explain_logged_decision(log: LogReader, t: int | None, id: object, options: Mapping[str, Any]) -> Explanation:
    if (t is None) == (id is None):
        raise InputError("the decision to explain is ambiguous or missing", "Give either its t or its id.")
    lookup = IndexedLookup(log)
    input_index = lookup.find_input_index(str(canonicalize_id(id))) if t is None else t
    logged_input = read_logged_input(log, input_index)
    label = lookup.find_label(input_index, logged_input.event.labels[0].as_py())
    explain_input = partial(_explain_input, log, logged_input, input_index, label)
    return run_with_logged_model(log, options, explain_input, log.read_position(logged_input.segment_number))


def _explain_input(
    log: LogReader, logged_input: LoggedInput, t: int, label: str | None, pipeline: ActorPipeline
) -> Explanation:
    rebuild_state(pipeline, log, stop_t=t)
    configuration, patterns, logged = pipeline.configuration, pipeline.patterns, logged_input.decision
    replayed = pipeline.process_rows([QUERY_STEP], [[logged_input.cells.get(name) for name in configuration.columns]])
    posterior, action_index = replayed.posterior[0], replayed.action[0]
    action = pipeline.actions[action_index] if action_index >= 0 else None
    if action != logged.action or build_posterior(patterns, posterior.tolist()) != logged.posterior:
        raise create_mismatch_error(pipeline, log, t)
    [inspection] = pipeline.inspect_inputs(logged_input.event.inputs, 1)
    text_index = _LoggedTextIndex(log, logged_input, pipeline)
    breakdown = pipeline.arithmetic.explain_decision(
        configuration, patterns, inspection, posterior, text_index.find_text
    )
    rule_change = next((change for change in reversed(configuration.changes) if isinstance(change, RuleChange)), None)
    adjusted_posterior = replayed.adjusted_posterior[0].tolist()
    return Explanation(
        t=t,
        id=logged.id,
        logged_at=logged_input.logged_at.isoformat(),
        receipt=logged.receipt,
        input=logged_input.cells,
        label=label,
        decision=logged.action,
        posterior=logged.posterior,
        risk=replace(logged, _rule=pipeline.plan.rule, _adjusted_posterior=adjusted_posterior).risk,
        rule={
            **configuration.decision.model_dump(mode="json", exclude_defaults=True),
            "since": rule_change.t if rule_change else 0,
            "reason": rule_change.reason if rule_change else None,
        },
        prior=breakdown.prior,
        scale=breakdown.scale,
        base=breakdown.base,
        characteristics=breakdown.characteristics,
    )


class _LoggedTextIndex:
    """Finds the text behind a hash, which is all that the actors store.

    It searches the input's own cells and words first, then the categories of its segment and of the preceding ones.
    """

    def __init__(self, log: LogReader, logged_input: LoggedInput, pipeline: ActorPipeline) -> None:
        self._hash_categories = partial(pipeline.arithmetic.hash_categories, pipeline.configuration)
        self._text_by_hash = pipeline.arithmetic.index_input_texts(pipeline.configuration, logged_input.cells)
        last = logged_input.segment_number
        self._unsearched_segments = map(log.read_segment, range(last, max(last - _MAX_SEARCHED_SEGMENTS, 0), -1))

    def find_text(self, text_hash: float) -> str | None:
        while text_hash not in self._text_by_hash and (segment := next(self._unsearched_segments, None)):
            input_names = [name for name in segment.column_names if name.startswith(INPUT_PREFIX)]
            for column in segment.read_columns(*input_names).values():
                if pa.types.is_dictionary(column.type):
                    hashes = self._hash_categories(column.dictionary).tolist()
                    text_by_hash = dict(zip(hashes, column.dictionary.to_pylist(), strict=True))
                    self._text_by_hash = text_by_hash | self._text_by_hash
        return self._text_by_hash.get(text_hash)
