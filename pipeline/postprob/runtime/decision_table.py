"""Decisions as a table for users, with the columns t, label, decision, p_<pattern>..., id, and then the inputs."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from postprob.model.rules import Rule
from postprob.runtime.outcomes import OutcomeBuilder
from postprob.schema.events import (
    INPUT,
    EventBatch,
    build_dictionary_array,
    create_change_batch,
    create_empty_decisions,
)
from postprob.schema.names import decode_dictionary
from postprob.schema.outcomes import Outcomes
from postprob_primitives import buffers


def build_decision_table(
    outcomes: Outcomes, events: EventBatch, patterns: Sequence[str], input_schema: pa.Schema | None = None
) -> pa.Table:
    """Build the rows of one batch. `patterns` and `input_schema` are the whole table's; the batch may lack some."""
    row_count, has_posterior = len(outcomes.action), np.asarray(outcomes.posterior.any(axis=1))
    columns = {
        "t": buffers.from_numpy(np.arange(outcomes.first, outcomes.first + row_count)),
        "label": decode_dictionary(build_dictionary_array(outcomes.label, outcomes.patterns)),
        "decision": decode_dictionary(build_dictionary_array(outcomes.action, outcomes.actions)),
    }
    probabilities = dict(zip(outcomes.patterns, outcomes.posterior.T, strict=True))
    for pattern in patterns:
        columns[f"p_{pattern}"] = buffers.from_numpy(probabilities.get(pattern, np.zeros(row_count)), has_posterior)
    if events.ids is None:
        columns["id"] = pa.nulls(row_count, pa.string())
    else:
        columns["id"] = events.ids.filter(buffers.from_numpy(events.kind == INPUT))
    for field in input_schema or ():
        name = f"input.{field.name}" if field.name in columns else field.name
        is_present = field.name in events.inputs.schema.names
        columns[name] = decode_dictionary(events.inputs[field.name] if is_present else pa.nulls(row_count, field.type))
    return pa.table(columns)


def build_empty_decision_table(patterns: Sequence[str], input_schema: pa.Schema | None) -> pa.Table:
    """Build a table without rows, so that a stream of tables has a schema even if there is no decision."""
    events = create_change_batch([])
    outcomes = OutcomeBuilder().build_outcomes(events, create_empty_decisions(), Rule())
    return build_decision_table(outcomes, events, patterns, input_schema)
