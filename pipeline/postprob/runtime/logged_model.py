"""The model in force at a position of a log, parsed by its own arithmetic version."""

from importlib.metadata import version

from postprob.log.header import FORMAT_VERSION, LogHeader
from postprob.log.position import LogPosition
from postprob.log.reader import LogReader
from postprob.model.arithmetic import ARITHMETICS, Arithmetic
from postprob.model.configuration import list_plugin_versions
from postprob.model.schema import Model
from postprob.schema.changes import RetrainChange, SourceStart
from postprob.schema.errors import InputError


def read_retrain_change(log: LogReader, segment_number: int) -> RetrainChange:
    return next(change for change in log.read_segment(segment_number).changes if isinstance(change, RetrainChange))


def read_model_record(log: LogReader, position: LogPosition | None = None) -> LogHeader | RetrainChange:
    """Return the record that has the `arithmetic`, `plugins` and `model` at `position`, by default the log's end."""
    if position is None and not log.chain.is_commit(log.last_number):
        return log.header  # Format 1 has no retraining, and its positions are costly.
    retrain_number = (position or log.sealed_position).configuration.retrain_number
    return read_retrain_change(log, retrain_number) if retrain_number else log.header


def select_arithmetic(log: LogReader, position: LogPosition | None = None) -> Arithmetic:
    number = read_model_record(log, position).arithmetic
    if number not in ARITHMETICS:
        problem = f"{log.storage.name} has arithmetic version {number}, which this release cannot compute"
        raise InputError(problem, "Open it with a later release of postprob. `verify` and `export` work in this one.")
    return ARITHMETICS[number]


def load_logged_model(log: LogReader, position: LogPosition | None = None) -> Model:
    return select_arithmetic(log, position).parse_model(read_model_record(log, position).model)


def create_header(arithmetic: Arithmetic, model: Model) -> LogHeader:
    plugin_versions, tables = list_plugin_versions(model), model.model_dump(mode="json")
    return LogHeader(FORMAT_VERSION, arithmetic.version, version("postprob"), plugin_versions, tables)


def list_source_names(log: LogReader) -> list[str]:
    """List the names of the files and streams that the run has ingested."""
    changes = (change for segment in log.read_segments() for change in segment.changes)
    return list(dict.fromkeys(change.name for change in changes if isinstance(change, SourceStart)))
