"""`explain`: show why one logged decision was made."""

from typing import Unpack

from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.runtime.explanation import Explanation, explain_logged_decision
from postprob.schema.options import EngineOptions, validate_options


def explain(
    run: Location, t: int | None = None, *, id: object = None, head: str | None = None, **options: Unpack[EngineOptions]
) -> Explanation:
    """Explain the decision on input `t`, counted from 0, or on the input with that `id`, as the log was at `head`."""
    validate_options(options, EngineOptions)
    return explain_logged_decision(LogReader(run, head), t, id, options)
