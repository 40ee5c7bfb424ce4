"""One event from a single call, as Python values: the counterpart of one row of an `EventBatch`."""

from dataclasses import dataclass
from typing import Any

from postprob.runtime.decision import Decision


@dataclass(slots=True)
class RowEvent:
    kind: int
    """`INPUT`, `LABEL` or `CORRECTION`."""
    t: int
    id: str | None
    label: str | None
    awaits_label: bool = False
    cells: list[Any] | None = None
    """An input's values, in the order of the declared columns."""
    decision: Decision | None = None
    """Filled in when the event is decided. None if neither the caller nor the log needs it."""
    is_journaled: bool = False
