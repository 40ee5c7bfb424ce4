"""`retrain`: rebuild a run's state from its log, under another model or without some labels."""

from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import numpy as np

from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.model.loading import ModelSource, prefix_model_errors
from postprob.runtime.ingest.id_index import UNKNOWN_INPUT, IdIndex
from postprob.runtime.logged_model import read_model_record
from postprob.runtime.retraining import retrain_run
from postprob.runtime.run_log import RunLog
from postprob.schema.errors import InputError
from postprob.schema.options import FileOptions, ReadOptions, select_options, validate_options
from postprob.sources.id_lists import read_id_list
from postprob_primitives import buffers

_MAX_EXAMPLE_IDS = 5


@dataclass(frozen=True)
class Retraining:
    run: str
    events: int
    """The number of inputs that the new state was trained on."""
    excluded: int
    """The number of inputs whose labels were retracted."""
    unknown: int
    """The number of listed ids that no input has."""
    unknown_ids: list[str]
    """The first few of those."""
    head: str | None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def retrain_model(
    run: Location,
    model: ModelSource | None = None,
    *,
    exclude_labels: object = None,
    reason: str,
    **options: Unpack[ReadOptions],
) -> Retraining:
    """Make the run predict as if it had had `model` from the start, and never the labels of the ids `exclude_labels`.

    `exclude_labels` is a list of ids, a file with one id on each line, or a table or file with the run's id column.
    Earlier decisions stay as they were logged. Without `model`, the run's own is trained with the current arithmetic.
    """
    validate_options(options, ReadOptions)
    if not reason.strip():
        raise InputError("the reason is empty", "Say why the run is retrained. The reason is logged.")
    reader = LogReader(run)
    ids = buffers.from_strings([])
    if exclude_labels is not None:
        id_column = read_model_record(reader).model["id"] or "id"
        ids = read_id_list(exclude_labels, id_column, select_options(options, FileOptions))
    with closing(RunLog(reader.storage)) as log, prefix_model_errors(model):
        index = log.seal_and_index()
        assert index
        t = IdIndex(log).find_input_indices(ids)
        is_known = t != UNKNOWN_INPUT
        if exclude_labels is not None and not is_known.any():
            problem = f"none of the {len(ids):,} ids to exclude belongs to an input of {log.name}"
            raise InputError(problem, "Nothing was changed. `postprob export` lists the ids.")
        known_rows = np.flatnonzero(is_known)
        retrain_run(log, model, t[known_rows], ids.take(buffers.from_numpy(known_rows)), reason, options)
        unknown_ids = ids.filter(buffers.from_numpy(~is_known))
        example_ids = unknown_ids[:_MAX_EXAMPLE_IDS].to_pylist()
        return Retraining(
            reader.storage.name, index.input_count, len(known_rows), len(unknown_ids), example_ids, log.head
        )
