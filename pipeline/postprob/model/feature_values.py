"""Compute the value and the code of each characteristic for each input, with the actors that a run uses.

Nothing is counted or decided, so only the extractor, the tracker and the step from values to codes take part.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from postprob.model.configuration import ModelConfiguration
from postprob.model.schema import Model
from postprob.schema.columns import ARROW_TYPES, Column
from postprob.schema.events import EventBatch
from postprob_actors.extractor.coder import Coder
from postprob_actors.extractor.extractor import Extractor
from postprob_actors.extractor.tracker import Tracker
from postprob_actors.messages import DECIDES, Steps
from postprob_actors.plan import CountedCharacteristic, Plan
from postprob_primitives.jit import Array


@dataclass(frozen=True)
class EncodedBatch:
    """A batch of events, with the step flags and the label indices that `encode_steps` returns for it."""

    events: EventBatch
    flags: Array
    label_indices: Array
    patterns: tuple[str, ...]
    """The patterns that are known after the batch, in the order of their indices."""


@dataclass(frozen=True)
class FeatureValues:
    """One characteristic's view of a stream. Both arrays have an entry for each input."""

    values: Array
    """The value before binning, or NaN if it is missing. A category is a hash, a label is a pattern index, and a number
    whose characteristic has no `edges` is its rank."""
    codes: Array
    """Two inputs share their counts exactly if their codes are equal."""
    is_numeric: bool
    """Whether the order of `values` is meaningful."""


def compute_feature_values(model: Model, batches: Iterable[EncodedBatch]) -> list[FeatureValues]:
    """Return the values of each characteristic of `model`, in the model's order, over `batches`.

    `batches` start at the first event of a run. `model` must declare every column that it reads, and each of its
    characteristics must be a counted one with a single value: no join, Gaussian or tree.
    """
    configuration = ModelConfiguration(model)
    plan = configuration.build_plan()
    characteristics: dict[int, CountedCharacteristic] = {}
    for index, characteristic in enumerate(plan.characteristics):
        if not isinstance(characteristic, CountedCharacteristic) or len(characteristic.terms) != 1:
            raise ValueError(f'characteristic "{characteristic.name}" does not have exactly one value')
        characteristics[index] = characteristic

    values = np.concatenate(list(_compute_value_blocks(plan, configuration.columns, batches)), axis=1)
    codes = Coder(plan, characteristics).compute_codes(np.ascontiguousarray(values))
    features = []
    for index, characteristic in characteristics.items():
        value_index = characteristic.terms[0].value
        is_numeric = plan.values[value_index].value_type == "number"
        features.append(FeatureValues(values[value_index], codes[index], is_numeric))
    return features


def _compute_value_blocks(
    plan: Plan, columns: Mapping[str, Column], batches: Iterable[EncodedBatch]
) -> Iterator[Array]:
    """Yield matrices with a row for each value of `plan` and a column for each input. Late labels have no column."""
    extractor = Extractor(plan)
    tracker = Tracker(plan)
    for batch in batches:
        events = batch.events
        steps = Steps(batch.flags, batch.label_indices, events.t, batch.patterns)
        extracted = extractor.extract_columns(_select_columns(events, columns), events.input_count)
        for block in tracker.build_blocks(steps, extracted):
            yield block.values[:, block.rows.flags & DECIDES > 0]


def _select_columns(events: EventBatch, columns: Mapping[str, Column]) -> pa.RecordBatch:
    """Return `columns` of the inputs. A column that first appears later in the run is null."""
    arrays = {}
    for name, column in columns.items():
        if events.inputs.schema.get_field_index(name) >= 0:
            arrays[name] = events.inputs[name]
        else:
            arrays[name] = pa.nulls(events.input_count, ARROW_TYPES[column.kind])
    return pa.record_batch(arrays)
