"""The result types of `measure` and of a sweep. Field names are JSON keys. An undefined metric is None, never NaN."""

from dataclasses import asdict, dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class PatternScores:
    """The one-vs-rest metrics of one pattern, over labelled inputs."""

    labelled: int
    """The number of inputs whose label is this pattern."""
    guessed: int
    """The number of labelled inputs whose prediction is this pattern."""
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None


@dataclass(frozen=True)
class ActionScores:
    """The frequency of one action, and the loss of the baseline that always takes it."""

    taken: int
    """The number of inputs for which this action was taken."""
    labelled_share: float | None
    """The fraction of the `taken` inputs that have a label."""
    priced: int
    """The number of labelled inputs that were decided under a loss table with this action."""
    constant_loss: float | None
    """The mean loss of always taking this action on the `priced` inputs."""
    rule_loss: float | None
    """The mean loss of the actions that the rule took on the `priced` inputs."""


@dataclass(frozen=True)
class CalibrationBin:
    """The labelled inputs whose maximum posterior probability is in the interval (`low`, `high`]."""

    low: float
    high: float
    labelled: int
    """The number of inputs in the bin."""
    confidence: float
    """The mean of their maximum probabilities."""
    accuracy: float
    """The fraction of them whose most probable pattern is the label."""


@dataclass(frozen=True)
class Scores:
    """All metrics of one set of inputs. Precision, recall, F1 and AUC are macro averages over patterns."""

    events: int
    """The number of inputs."""
    labelled: int
    """The number of inputs that have a label."""
    priced: int
    """The number of labelled inputs that were decided under a loss table."""
    accuracy: float | None
    balanced_accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    log_loss: float | None
    auc: float | None
    auc_error: float | None
    """An upper bound on the distance between `auc` and the exact AUC."""
    kappa: float | None
    kappa_temporal: float | None
    """Kappa against the baseline that predicts the previous label."""
    majority_accuracy: float | None
    """The accuracy of always predicting the most frequent label."""
    mean_loss: float | None
    reject_rate: float | None
    undecided_rate: float | None
    calibration_error: float | None
    calibration: list[CalibrationBin]
    patterns: dict[str, PatternScores] | None
    actions: dict[str, ActionScores] | None
    confusion: dict[str, dict[str, int]] | None
    """Counts by label, then by prediction. Zero counts and inputs without a prediction are omitted."""


@dataclass(frozen=True)
class Window:
    """The scores of consecutive inputs, starting at the index `first` in the run."""

    first: int
    scores: Scores


GroupKind = Literal["value", "range", "other", "missing"]


@dataclass(frozen=True)
class Group:
    """The scores of the inputs that share a value, or a range of values, in one column."""

    name: str
    kind: GroupKind
    scores: Scores


@dataclass(frozen=True)
class RejectPoint:
    """The error rate of the most probable pattern after rejecting inputs whose confidence is below `threshold`."""

    threshold: float
    reject_rate: float
    error: float


@dataclass(frozen=True)
class Metrics:
    """A run's scores: overall, in windows of `window` inputs, and in groups by the column `by`."""

    overall: Scores
    reject_curve: list[RejectPoint]
    window: int
    windows: list[Window]
    by: str | None
    groups: list[Group]

    def as_dict(self) -> dict[str, Any]:
        """Return the metrics as a dict that serializes to strict JSON."""
        return asdict(self)


@dataclass(frozen=True)
class RankingEntry:
    """One candidate model's row in the ranking of a sweep."""

    name: str
    rank: int | None
    """None if the candidate lacks a data set that another has, because its mean would not be comparable."""
    mean: float | None
    difference: float | None
    """The mean difference from the top-ranked candidate, over the data sets that both have."""
    interval: tuple[float, float] | None
    """The 95% confidence interval of `difference`."""
    scores: dict[str, float]
    """The mean score over seeds, by data set."""
    trials: int
    failed: int
    seconds: float
