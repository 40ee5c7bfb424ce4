"""Compute a run's metrics in one pass: overall, in windows, and grouped by a column."""

from collections.abc import Iterable

from postprob.metrics.accumulator import OVERALL_LIMITS, ScoreAccumulator
from postprob.metrics.groups import GroupAccumulator
from postprob.metrics.reject_curve import RejectCurveAccumulator
from postprob.metrics.results import Metrics
from postprob.metrics.scored_batch import Vocabulary, score_batches
from postprob.metrics.windows import WindowAccumulator
from postprob.schema.errors import InputError
from postprob.schema.outcomes import Outcomes


def measure(stretches: Iterable[Outcomes], *, window: int | None = None, by: str | None = None) -> Metrics:
    """Compute all metrics of `stretches`, the consecutive batches of a run, in one pass.

    `window` is the number of inputs in each window. By default it is chosen to give at most 64 windows.
    `by` names a column of `Outcomes.inputs` to group the metrics by.
    """
    if window is not None and window < 1:
        raise InputError(f"window must be a positive number of inputs, got {window}", "Set window to 1 or more.")
    overall = ScoreAccumulator(OVERALL_LIMITS)
    reject_curve = RejectCurveAccumulator()
    windows = WindowAccumulator(window)
    groups = None if by is None else GroupAccumulator(by)
    vocabulary = Vocabulary()
    for first_input_index, batch, inputs in score_batches(stretches):
        vocabulary = batch.vocabulary
        overall.add_batch(batch)
        reject_curve.add_batch(batch)
        windows.add_batch(first_input_index, batch)
        if groups is not None:
            groups.add_batch(inputs, batch)
    return Metrics(
        overall=overall.compute_scores(vocabulary),
        reject_curve=reject_curve.compute_points(),
        window=windows.window_size,
        windows=windows.finalize_windows(vocabulary),
        by=by,
        groups=[] if groups is None else groups.finalize_groups(vocabulary),
    )
