"""`Recognizer`, the Python interface to an open run. Each method builds one request for `OpenRun.execute`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from postprob.engines import Deployment
from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.model.arithmetic import ARITHMETICS
from postprob.model.loading import ModelSource
from postprob.runtime.decision import Decision
from postprob.runtime.open_run import OpenRun
from postprob.runtime.opening import open_run
from postprob.runtime.requests import (
    DecideRow,
    ExportState,
    IngestSources,
    LabelInput,
    LearnRow,
    PredictRow,
    PredictTable,
    SaveSnapshot,
)
from postprob.runtime.run_log import RunLog
from postprob.runtime.summary import Summary
from postprob.schema.errors import InputError
from postprob.schema.options import FileOptions, RecognizerOptions, validate_options
from postprob.sources import is_external_data, open_sources

if TYPE_CHECKING:
    from postprob.runtime.explanation import Explanation

Input = Mapping[Any, Any] | NDArray[Any]


class Recognizer:
    """Decides, learns from labels, and logs both. Threads may share one.

    `model` is a preset's name, a TOML file, or the same as a dict. The default is `auto`, or the run's own model.
    `log` is the run's directory; a run that is already there is continued. With `log=None`, nothing is stored.

    >>> with Recognizer("bayes") as recognizer:
    ...     for colour, fruit in [("red", "cherry"), ("yellow", "lemon"), ("red", "cherry")]:
    ...         recognizer.label(recognizer.decide({"colour": colour}), fruit)
    ...     recognizer.predict({"colour": "yellow"}).action
    'lemon'
    """

    open_run: OpenRun
    """For postprob's own adapters. It is not part of the public interface."""

    def __init__(
        self, model: ModelSource | None = None, log: Location | None = None, **options: Unpack[RecognizerOptions]
    ) -> None:
        validate_options(options, RecognizerOptions)
        self.open_run = open_run(model, log, options)

    def decide(self, input: Input, id: object = None) -> Decision:
        """Decide on the next input, and return once the decision is durable.

        Repeating an `id` with the same input, as after a crash, returns the logged decision and logs nothing.
        """
        return self.open_run.execute(DecideRow(_convert_to_dict(input), id))

    def label(self, id: object, label: object, *, correct: bool = False) -> None:
        """Give the true pattern of the input with this id, or of a `Decision`, and return once it is durable.

        Repeating a label changes nothing. A different label is an error unless `correct=True`: a correction is logged
        beside the first label and scored instead of it, but what was learned from the first stays.
        """
        self.open_run.execute(LabelInput(id, label, correct))

    def learn(self, input: Input, label: object) -> None:
        """Log `decide` and `label` as one event, for a caller that does not need the decision."""
        self.open_run.execute(LearnRow(input if type(input) is dict else _convert_to_dict(input), label))

    @overload
    def predict(self, input: Mapping[Any, Any]) -> Decision: ...
    @overload
    def predict(self, input: object, **options: Unpack[FileOptions]) -> pa.Table: ...
    def predict(self, input: Any, **options: Any) -> Any:
        """Return what `decide` would return now, for one input or each row of a table. Nothing changes or is logged."""
        if type(input) is dict:
            return self.open_run.execute(PredictRow(input))
        if _is_single_input(input):
            return self.open_run.execute(PredictRow(_convert_to_dict(input)))
        validate_options(options, FileOptions)
        return self.open_run.execute(PredictTable(open_sources(input, use_thread=False), options))

    def run(self, data: object, *, decisions: bool = True, **options: Unpack[FileOptions]) -> Summary:
        """Decide on each row of a table or file in order, and learn its label. The summary scores only these rows.

        Every row is a new input, unless its id is known. To skip the logged rows of a file without ids, use
        `postprob.run` with `resume=True`. With `decisions=False`, the summary omits the table of decisions.
        """
        validate_options(options, FileOptions)
        keep_decisions = decisions and not is_external_data(data)
        request = IngestSources(open_sources(data), options, resume=False, keep_decisions=keep_decisions)
        return self.open_run.execute(request)

    def explain(self, which: Decision | int | None = None, *, id: object = None) -> "Explanation":
        """Explain a logged decision, given as the `Decision`, its t, or its id."""
        from postprob.runtime.explanation import explain_logged_decision

        if not self.open_run.log.writer:
            raise InputError("there is no logged decision to explain", "Open the recognizer with log=DIRECTORY.")
        t = which.t if isinstance(which, Decision) else which
        return explain_logged_decision(LogReader(self.open_run.log.writer.storage), t, id, {})

    def snapshot(self) -> None:
        """Save the state now, which makes reopening fast. It is also saved automatically."""
        self.open_run.execute(SaveSnapshot())

    @property
    def patterns(self) -> tuple[str, ...]:
        return self.open_run.patterns

    @property
    def head(self) -> str | None:
        """The hash of the whole log."""
        return self.open_run.log.head

    def close(self) -> None:
        self.open_run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        run = self.open_run
        model = run.model.preset or f"{run.characteristic_count} characteristics"
        return f"<Recognizer {model}, log={run.log.name!r}, {run.input_count:,} inputs, {len(run.patterns)} patterns>"

    def __getstate__(self) -> dict[str, Any]:
        run = self.open_run
        if run.log.storage:
            raise TypeError("a recognizer with a log cannot be copied or pickled: open its directory again")
        return {
            "arithmetic": run.arithmetic.version,
            "model": run.model.model_dump(mode="json"),
            "state": run.execute(ExportState()),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        arithmetic = ARITHMETICS[state["arithmetic"]]
        model = arithmetic.parse_model(state["model"])
        self.open_run = OpenRun(arithmetic, model, RunLog(None), Deployment(), copied_state=state["state"])


def _is_single_input(input: object) -> bool:
    if isinstance(input, np.ndarray):
        return input.ndim == 1 and not input.dtype.names
    return isinstance(input, Mapping) or (hasattr(input, "items") and getattr(input, "ndim", 0) == 1)


def _convert_to_dict(input: Any) -> dict[Any, Any]:
    """The elements of a vector are named x0, x1..., as the columns of a matrix are."""
    if type(input) is dict:
        return input
    if not _is_single_input(input):
        remedy = "Give a dict by column, a pandas Series or a NumPy vector. For a table, use `run`."
        raise InputError(f"an input cannot be a {type(input).__name__}", remedy)
    if isinstance(input, np.ndarray):
        return {f"x{index}": value for index, value in enumerate(input.tolist())}
    return dict(input.items())
