"""Search for a better model on the first part of a stream, and evaluate it on the rest, the holdout."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Literal, Unpack

from postprob.commands.adapt.evaluation import Scores, SearchSample, compute_holdout_scores, find_holdout_start
from postprob.commands.adapt.hill_climbing import DraftEvaluator, SearchStep
from postprob.commands.adapt.model_builder import ModelBuilder, ResourceUsage
from postprob.commands.adapt.model_draft import BLIND_DRAFT
from postprob.commands.adapt.search import ModelSearch
from postprob.commands.adapt.temporary_storage import TemporaryStorage
from postprob.commands.run import run
from postprob.commands.toml_writer import format_toml_table
from postprob.log.layout import HEADER_FILE
from postprob.log.reader import LogReader
from postprob.log.storage import open_storage
from postprob.metrics.batch_means import BatchMeans
from postprob.model.loading import ModelSource, prefix_model_errors, read_model_source
from postprob.model.planner import Planner
from postprob.model.schema import DecisionSettings, Model
from postprob.runtime.alternative_model import fit_model_to_log
from postprob.runtime.logged_model import load_logged_model
from postprob.runtime.model_resolution import list_model_differences, resolve_model
from postprob.schema.changes import RuleChange
from postprob.schema.errors import InputError
from postprob.schema.options import FileOptions, ModelOptions, select_options, validate_options

Verdict = Literal["better", "no gain", "worse"]

_KEYS_FIXED_BY_LOG = "label", "id", "delay", "time", "known_at"
_MIN_SAMPLE_SIZE = 100
_MAX_SPEEDUP = 1000


class AdaptOptions(ModelOptions, FileOptions, total=False):
    pass


@dataclass(frozen=True)
class HoldoutMetrics:
    """A model's size and speed, and its mean scores on the holdout."""

    characteristics: int
    time: float
    """The estimated time per event, as a fraction of that of `auto`."""
    accuracy: float
    log_loss: float
    loss: float
    """By the user's loss table, or the error rate if there is none."""


@dataclass(frozen=True)
class Gain:
    """The adapted model's mean reduction of the loss, with a 95% confidence interval that is paired by input."""

    mean: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Adaptation:
    """The result of `adapt`. The field names are JSON keys."""

    verdict: Verdict
    """`better` if the intervals of both gains are above 0, since the starting model may be worse than the blind one.
    `worse` if the interval of `gain` is below 0."""
    start: HoldoutMetrics
    adapted: HoldoutMetrics
    blind: HoldoutMetrics
    """The baseline that reads no input, and predicts from the pattern frequencies alone."""
    gain: Gain
    """Over the starting model."""
    gain_over_blind: Gain
    searched: int
    """The number of inputs in the search sample."""
    final_from: int
    """The index of the first input of the holdout."""
    final_labelled: int
    """The number of labelled inputs in the holdout."""
    experiments: int
    steps: list[SearchStep]
    model: dict[str, Any]
    """The adapted model, in the form that `run` and `Recognizer` accept."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def finding(self) -> str:
        """The verdict as a sentence."""
        if self.verdict == "better":
            return "The adapted model is better than the starting one."
        if self.verdict == "worse":
            return "Found nothing better: the adapted model is worse than the starting one."
        baseline = "a blind guess" if self.gain_over_blind.interval[0] <= 0 else "the starting one"
        return f"Found nothing better: the adapted model shows no gain over {baseline}."

    def toml(self) -> str:
        """Return the text of the model file, with the verdict in a comment at the top."""
        low, high = self.gain.interval
        top_level = dict(self.model)
        sections = [(f"[{key}]", top_level.pop(key, None)) for key in ("columns", "combiner", "decision")]
        sections += [("[[characteristic]]", table) for table in top_level.pop("characteristic")]
        lines = [
            f"# Written by `postprob adapt`, after {self.experiments:,} experiments on {self.searched:,} inputs.",
            f"# {self.finding}",
            f"# On {self.final_labelled:,} later inputs the mean loss went from {self.start.loss:.4g}"
            f" to {self.adapted.loss:.4g}; the gain's 95% interval is {low:.2g} to {high:.2g}.",
            *format_toml_table(top_level),
        ]
        for header, table in sections:
            if table:
                lines += format_toml_table(table, header)
        return "\n".join(lines) + "\n"


def adapt(
    data: object,
    model: ModelSource | None = None,
    *,
    limit: int = 24,
    speedup: float = 7,
    experiments: int = 240,
    holdout: float = 0.2,
    sample: int = 20_000,
    watch: Callable[[int, float], None] = lambda count, fraction: None,
    **options: Unpack[AdaptOptions],
) -> Adaptation:
    """Search for a model of at most `limit` characteristics that is, by estimate, `speedup` times as fast as `auto`.

    `data` is anything that `run` accepts, or a run directory. `model` is the starting model, which also supplies the
    loss table and all other settings; the default is `auto`, or the run's own model. The last `holdout` fraction of
    the labels is withheld from the search, which runs its `experiments` on at most the first `sample` inputs. `watch`
    is called with the number and the fraction of the experiments that have finished.
    """
    validate_options(options, AdaptOptions)
    _validate_search_options(limit, speedup, experiments, holdout, sample)
    with prefix_model_errors(model), _open_event_log(data, model, options) as (log, start_model):
        holdout_start = find_holdout_start(log, holdout)
        sample_size = min(holdout_start, sample)
        builder = ModelBuilder(SearchSample(log, sample_size), start_model, limit, speedup)
        evaluator = DraftEvaluator(builder, experiments, watch)
        climber = ModelSearch(evaluator).find_best_climber()

        start_model = fit_model_to_log(log, start_model)
        adapted_model = builder.build_model(climber.draft)
        start_scores = compute_holdout_scores(log, start_model, holdout_start)
        adapted_scores = compute_holdout_scores(log, adapted_model, holdout_start)
        blind_scores = compute_holdout_scores(log, builder.blind_model, holdout_start)
        gain = _compute_gain(start_scores, adapted_scores)
        gain_over_blind = _compute_gain(blind_scores, adapted_scores)
        return Adaptation(
            verdict=_select_verdict(gain, gain_over_blind),
            start=_summarize_scores(start_scores, builder.estimate_model_usage(start_model)),
            adapted=_summarize_scores(adapted_scores, builder.estimate_model_usage(adapted_model)),
            blind=_summarize_scores(blind_scores, builder.estimate_model_usage(builder.blind_model)),
            gain=gain,
            gain_over_blind=gain_over_blind,
            searched=sample_size,
            final_from=holdout_start,
            final_labelled=len(adapted_scores.loss),
            experiments=evaluator.experiment_count,
            steps=climber.steps,
            model=builder.build_tables(climber.draft),
        )


def _validate_search_options(limit: int, speedup: float, experiments: int, holdout: float, sample: int) -> None:
    lower_bounds = [("limit", limit, 1), ("experiments", experiments, 1), ("sample", sample, _MIN_SAMPLE_SIZE)]
    for name, value, minimum in lower_bounds:
        if value < minimum:
            raise InputError(f"{name} cannot be {value}", f"Set {name} to at least {minimum}.")
    if not 0 < holdout < 1:
        raise InputError(f"holdout cannot be {holdout}", "Set holdout to a fraction between 0 and 1, such as 0.2.")
    if not 0 <= speedup <= _MAX_SPEEDUP:
        remedy = f"Set speedup to a ratio of at most {_MAX_SPEEDUP}, such as 5, or to 0 for no time limit."
        raise InputError(f"speedup cannot be {speedup}", remedy)


@contextmanager
def _open_event_log(
    data: object, model_source: ModelSource | None, options: Mapping[str, Any]
) -> Iterator[tuple[LogReader, Model]]:
    """Yield the events as a log, and the starting model.

    If `data` is not a run, it is first written to a temporary log under the blind model, which is the fastest.
    """
    if log := _open_existing_run(data):
        yield log, _resolve_start_model(log, model_source, options)
        return
    start_model = resolve_model(model_source, options)
    column_kinds = {name: column.kind for name, column in Planner(start_model).get_implied_columns().items()}
    settings = start_model.model_dump(mode="json", exclude={"preset", "extend"})
    blind_tables = settings | BLIND_DRAFT.build_tables() | {"columns": column_kinds}
    with closing(TemporaryStorage()) as storage:
        run(data, blind_tables, out=storage, **select_options(options, FileOptions))
        yield LogReader(storage), start_model


def _open_existing_run(data: object) -> LogReader | None:
    location = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if not isinstance(location, str | os.PathLike):
        return None
    storage = open_storage(location)
    return None if storage.read_file(HEADER_FILE) is None else LogReader(storage)


def _resolve_start_model(log: LogReader, model_source: ModelSource | None, options: Mapping[str, Any]) -> Model:
    """Return the starting model for a run. It has the run's latest decision rule, unless `model_source` has one."""
    logged_model = load_logged_model(log)
    start_model = resolve_model(model_source, options, logged_model)
    for difference in list_model_differences(logged_model, start_model, model_source):
        if difference.split()[0] in _KEYS_FIXED_BY_LOG:
            remedy = "A run's labels are replayed as they were logged. To change this setting, adapt the run's data."
            raise InputError(difference, remedy)
    rule_changes = [
        change for segment in log.read_segments() for change in segment.changes if isinstance(change, RuleChange)
    ]
    if model_source is not None and "decision" in read_model_source(model_source):
        return start_model
    if not rule_changes:
        return start_model.model_copy(update={"decision": logged_model.decision, "patterns": logged_model.patterns})
    decision = DecisionSettings.model_validate(rule_changes[-1].decision)
    return start_model.model_copy(update={"decision": decision, "patterns": list(rule_changes[-1].patterns)})


def _summarize_scores(scores: Scores, usage: ResourceUsage) -> HoldoutMetrics:
    return HoldoutMetrics(
        characteristics=usage.characteristic_count,
        time=usage.relative_time,
        accuracy=float(scores.is_correct.mean()),
        log_loss=float(scores.log_loss.mean()),
        loss=float(scores.loss.mean()),
    )


def _compute_gain(baseline: Scores, adapted: Scores) -> Gain:
    loss_reductions = BatchMeans()
    loss_reductions.add_values(baseline.loss - adapted.loss)
    interval = loss_reductions.compute_interval()
    assert interval, "find_holdout_start leaves enough labels for an interval"
    return Gain(loss_reductions.total / loss_reductions.count, interval)


def _select_verdict(gain: Gain, gain_over_blind: Gain) -> Verdict:
    if gain.interval[0] > 0 and gain_over_blind.interval[0] > 0:
        return "better"
    return "worse" if gain.interval[1] < 0 else "no gain"
