"""Classification and loss metrics, computed in one pass over batches of `Outcomes` in bounded memory."""

from importlib import import_module
from typing import TYPE_CHECKING

from postprob.metrics.tally import Tally

if TYPE_CHECKING:
    from postprob.metrics.comparison import Comparison, compare
    from postprob.metrics.measurement import measure
    from postprob.metrics.results import Metrics, Scores

__all__ = ["Comparison", "Metrics", "Scores", "Tally", "compare", "measure"]

# Every run imports this package for `Tally`, so the other names are imported lazily to keep start-up fast.
_MODULE_BY_LAZY_NAME = {
    "Comparison": "comparison",
    "compare": "comparison",
    "measure": "measurement",
    "Metrics": "results",
    "Scores": "results",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_LAZY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_BY_LAZY_NAME[name]}"), name)
