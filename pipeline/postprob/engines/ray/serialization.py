"""Prepare messages for transfer to a Ray worker."""

from dataclasses import dataclass, fields
from typing import Any

import pyarrow as pa
from ray import cloudpickle

from postprob.engines.messages import Message
from postprob_actors.plan import Plan
from postprob_actors.plugin_errors import wrap_plugin_errors


@dataclass(frozen=True)
class PackedMessage:
    message_type: type[Message[Any, Any]]
    field_values: tuple[object, ...]


@dataclass(frozen=True)
class _PickledPlan:
    """A plan contains plug-in code. If Ray itself failed to pickle or unpickle it, the actor would appear lost."""

    data: bytes


def pack_message(message: Message[Any, Any]) -> PackedMessage:
    """Pickle a plan in `message`, and compact a record batch. Ray serializes all other fields itself."""
    return PackedMessage(type(message), tuple(_pack_value(getattr(message, field.name)) for field in fields(message)))


def unpack_message(packed_message: PackedMessage) -> Message[Any, Any]:
    return packed_message.message_type(*map(_unpack_value, packed_message.field_values))


def _pack_value(value: Any) -> object:
    if isinstance(value, Plan):
        with wrap_plugin_errors("sending the plug-ins to Ray's workers"):
            return _PickledPlan(cloudpickle.dumps(value))
    if isinstance(value, pa.RecordBatch) and value.num_columns:
        return pa.record_batch([_compact_column(column) for column in value.columns], schema=value.schema)
    return value


def _unpack_value(value: object) -> object:
    if isinstance(value, _PickledPlan):
        with wrap_plugin_errors("loading the plug-ins in a Ray worker"):
            return cloudpickle.loads(value.data)
    return value


def _compact_column(column: pa.Array) -> pa.Array:
    """Copy only the rows of `column`. Pickling a slice would include its parent's buffers and whole dictionary."""
    if not pa.types.is_dictionary(column.type):
        return pa.concat_arrays([column])
    indices = column.indices
    dictionary = column.dictionary
    if len(dictionary) > len(indices):  # A smaller dictionary is cheaper to send than to prune.
        encoded_indices = indices.dictionary_encode()
        indices = encoded_indices.indices
        dictionary = dictionary.take(encoded_indices.dictionary)
    return pa.DictionaryArray.from_arrays(_compact_column(indices), _compact_column(dictionary), safe=False)
