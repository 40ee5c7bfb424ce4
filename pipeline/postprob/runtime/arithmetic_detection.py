"""Detect which float summation a stored run used.

Release 0.1.0 normalized a plug-in combiner's weights with `sum()`, which is compensated since Python 3.12, and did not
record the Python version. With three or more patterns the two summations can differ in the last bit.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from postprob.engines.pipeline import ActorPipeline
from postprob.log.position import LogPosition
from postprob.log.reader import LogReader
from postprob.model.arithmetic import Arithmetic, Arithmetic1
from postprob.model.configuration import check_plugin_versions
from postprob.model.schema import BUILT_IN_COMBINERS
from postprob.runtime.logged_model import load_logged_model, select_arithmetic
from postprob.runtime.replay import decide_batches, find_first_difference, read_logged_events, run_with_pipeline

T = TypeVar("T")
_PROBE_INPUT_COUNT = 10_000


def run_with_logged_model(
    log: LogReader,
    options: Mapping[str, Any],
    function: Callable[[ActorPipeline], T],
    position: LogPosition | None = None,
) -> T:
    """Call `function` on an untrained pipeline with the model and the arithmetic at `position`, by default the end."""
    return run_with_pipeline(load_logged_model(log, position), options, function, detect_arithmetic(log, position))


def detect_arithmetic(log: LogReader, position: LogPosition | None = None) -> Arithmetic:
    """Return the logged arithmetic, with the summation under which the start of the log replays."""
    arithmetic, model = select_arithmetic(log, position), load_logged_model(log, position)
    if arithmetic.version != 1 or model.combiner.kind in BUILT_IN_COMBINERS:
        return arithmetic
    positions = [log.read_position(number) for number in range(log.end_position.number + 1)]
    positions = [position for position in positions if not position.configuration.retrain_number]
    if len(positions[-1].patterns) < 3:
        return arithmetic
    check_plugin_versions(log.header.plugins)
    # The probe starts where the summations can first differ. If both pass it, this interpreter's own is the likelier.
    first_t = max((position.input_count for position in positions if len(position.patterns) < 3), default=0)
    stop_t = min(first_t + _PROBE_INPUT_COUNT, positions[-1].input_count)
    is_compensated = sys.version_info >= (3, 12) and stop_t < positions[-1].input_count
    preferred, other = Arithmetic1(compensated_sum=is_compensated), Arithmetic1(compensated_sum=not is_compensated)
    for candidate in (preferred, other):
        if run_with_pipeline(model, {}, lambda pipeline: all(_compare_segments(pipeline, log, stop_t)), candidate):
            return candidate
    return preferred


def _compare_segments(pipeline: ActorPipeline, log: LogReader, stop_t: int) -> Iterator[bool]:
    """Yield, for each segment before input `stop_t`, whether it replays."""
    for segment, _, decisions in decide_batches(pipeline, read_logged_events(log, 0, stop_t)):
        yield find_first_difference(segment, decisions) is None
