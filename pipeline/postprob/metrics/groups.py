"""Scores grouped by one input column: by value for categories and text, and by range for numbers and timestamps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from postprob.metrics.accumulator import ScoreAccumulator
from postprob.metrics.arrays import FloatArray
from postprob.metrics.results import Group
from postprob.metrics.scored_batch import ScoredBatch, Vocabulary
from postprob.schema.errors import InputError, suggest_names

MAX_CATEGORY_COUNT = 50
MAX_TRACKED_RANGE_COUNT = 32
MAX_REPORTED_RANGE_COUNT = 10


class GroupAccumulator:
    """Accumulates scores by the value of `column_name`. A null, a NaN or an undeclared column counts as missing."""

    def __init__(self, column_name: str) -> None:
        self._column_name = column_name
        self._seen_column_names: set[str] = set()
        self._missing_accumulator = ScoreAccumulator()
        self._grouping: _CategoryGrouping | _RangeGrouping | None = None

    def add_batch(self, inputs: pa.RecordBatch | None, batch: ScoredBatch) -> None:
        """Add `batch`, whose input columns are `inputs`."""
        column_names = [] if inputs is None else inputs.schema.names
        self._seen_column_names.update(column_names)
        if inputs is None or self._column_name not in column_names:
            self._missing_accumulator.add_batch(batch)
            return
        values = inputs.column(self._column_name)
        is_missing = values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        if is_missing.any():
            self._missing_accumulator.add_batch(batch.filter_rows(is_missing))
        if not is_missing.all():
            if self._grouping is None:
                self._grouping = self._create_grouping(values.type)
            self._grouping.add_batch(values.filter(~is_missing), batch.filter_rows(~is_missing))

    def finalize_groups(self, vocabulary: Vocabulary) -> list[Group]:
        """Return the non-empty groups, with the group of missing values last."""
        groups = [] if self._grouping is None else self._grouping.finalize_groups(vocabulary)
        if not self._missing_accumulator.input_count:
            return groups
        if self._column_name not in self._seen_column_names:
            raise InputError(
                f'the run has no column "{self._column_name}" to split by',
                suggest_names(self._column_name, self._seen_column_names),
            )
        return [*groups, Group("(missing)", "missing", self._missing_accumulator.compute_scores(vocabulary))]

    def _create_grouping(self, data_type: pa.DataType) -> "_CategoryGrouping | _RangeGrouping":
        if pa.types.is_nested(data_type):
            raise InputError(
                f'the column "{self._column_name}" holds arrays, which cannot be split into groups',
                "Split by a column of categories, numbers or times.",
            )
        if pa.types.is_timestamp(data_type):
            return _RangeGrouping(_format_distinct_timestamps)
        if pa.types.is_floating(data_type) or pa.types.is_integer(data_type):
            return _RangeGrouping(_format_distinct_numbers)
        return _CategoryGrouping()


class _CategoryGrouping:
    """One group for each of the first `MAX_CATEGORY_COUNT` distinct values, and one group for all other values."""

    def __init__(self) -> None:
        self._categories: list[str] = []
        # The last accumulator is that of all other values.
        self._accumulators = [ScoreAccumulator() for _ in range(MAX_CATEGORY_COUNT + 1)]

    def add_batch(self, values: pa.Array, batch: ScoredBatch) -> None:
        """Add `batch`, grouped by `values`, none of which may be missing."""
        values = values.cast(pa.string())
        if len(self._categories) < MAX_CATEGORY_COUNT:
            self._register_categories(values)
        category_indices = pc.index_in(values, pa.array(self._categories, pa.string()))
        for index, group_batch in batch.split_by_group(category_indices.fill_null(MAX_CATEGORY_COUNT).to_numpy()):
            self._accumulators[index].add_batch(group_batch)

    def finalize_groups(self, vocabulary: Vocabulary) -> list[Group]:
        """Return the groups in descending order of size, followed by the group of all other values."""
        groups = [
            Group(category, "value", accumulator.compute_scores(vocabulary))
            for category, accumulator in zip(self._categories, self._accumulators, strict=False)
        ]
        groups.sort(key=lambda group: (-group.scores.events, group.name))
        other_accumulator = self._accumulators[MAX_CATEGORY_COUNT]
        if other_accumulator.input_count:
            groups.append(Group("(other)", "other", other_accumulator.compute_scores(vocabulary)))
        return groups

    def _register_categories(self, values: pa.Array) -> None:
        """Register the new values of one batch, the most frequent first, until there are `MAX_CATEGORY_COUNT`."""
        distinct_values, counts = values.value_counts().flatten()
        frequent_indices = np.argsort(-counts.to_numpy(), kind="stable")[: 2 * MAX_CATEGORY_COUNT]
        candidates = distinct_values.take(frequent_indices).to_pylist()
        self._categories = list(dict.fromkeys(self._categories + candidates))[:MAX_CATEGORY_COUNT]


@dataclass
class _Range:
    """The inputs whose value is in the closed interval [`low`, `high`]."""

    low: float
    high: float
    accumulator: ScoreAccumulator = field(default_factory=ScoreAccumulator)


class _RangeGrouping:
    """Disjoint ranges of values, built in one pass without knowing the distribution.

    Values outside every range start new ranges, and the adjacent pair with the fewest inputs is merged. The ranges
    therefore have similar sizes even if the values are skewed or drift, and each range's scores are exactly those of
    the inputs between its bounds. A column with few distinct values keeps one group for each.
    """

    def __init__(self, format_bounds: Callable[[list[float]], list[str]]) -> None:
        self._format_bounds = format_bounds
        self._ranges: list[_Range] = []

    def add_batch(self, values: pa.Array, batch: ScoredBatch) -> None:
        """Add `batch`, grouped by `values`, none of which may be missing."""
        if pa.types.is_timestamp(values.type):
            values = values.cast(pa.timestamp("us")).cast(pa.int64())
        # Adding 0.0 converts integers to floats, and -0.0 to 0.0.
        numbers = values.to_numpy(zero_copy_only=False) + 0.0
        self._add_covering_ranges(numbers)
        lower_bounds = [value_range.low for value_range in self._ranges]
        range_indices = np.searchsorted(lower_bounds, numbers, side="right") - 1
        for index, group_batch in batch.split_by_group(range_indices):
            self._ranges[index].accumulator.add_batch(group_batch)
        self._merge_smallest_ranges(MAX_TRACKED_RANGE_COUNT)

    def finalize_groups(self, vocabulary: Vocabulary) -> list[Group]:
        """Return the groups in ascending order of value."""
        if any(value_range.low < value_range.high for value_range in self._ranges):
            self._merge_smallest_ranges(MAX_REPORTED_RANGE_COUNT)
        bounds = sorted({bound for value_range in self._ranges for bound in (value_range.low, value_range.high)})
        text_by_bound = dict(zip(bounds, self._format_bounds(bounds), strict=True))
        groups = []
        for value_range in self._ranges:
            scores = value_range.accumulator.compute_scores(vocabulary)
            low_text = text_by_bound[value_range.low]
            if value_range.low == value_range.high:
                groups.append(Group(low_text, "value", scores))
            else:
                groups.append(Group(f"{low_text} to {text_by_bound[value_range.high]}", "range", scores))
        return groups

    def _add_covering_ranges(self, numbers: FloatArray) -> None:
        """Add empty ranges that cover those of `numbers` that are outside every existing range."""
        lower_bounds = np.array([value_range.low for value_range in self._ranges])
        # A number below the first range is compared with the leading NaN, so it counts as uncovered.
        upper_bounds = np.array([np.nan, *(value_range.high for value_range in self._ranges)])
        is_covered = numbers <= upper_bounds[np.searchsorted(lower_bounds, numbers, side="right")]
        new_values, counts = np.unique(numbers[~is_covered], return_counts=True)
        if len(self._ranges) + len(new_values) <= MAX_TRACKED_RANGE_COUNT:
            self._ranges += [_Range(value, value) for value in new_values.tolist()]
        else:
            # A new range ends at each quantile boundary, and wherever an existing range lies between two new values.
            input_count = len(numbers) + sum(value_range.accumulator.input_count for value_range in self._ranges)
            quantile_indices = (counts.cumsum() - counts) * MAX_TRACKED_RANGE_COUNT // input_count
            gap_indices = np.searchsorted(lower_bounds, new_values)
            split_indices = np.flatnonzero(np.diff(quantile_indices + gap_indices)) + 1
            self._ranges += [_Range(float(part[0]), float(part[-1])) for part in np.split(new_values, split_indices)]
        self._ranges.sort(key=lambda value_range: value_range.low)

    def _merge_smallest_ranges(self, max_range_count: int) -> None:
        """Merge the adjacent pair with the fewest inputs until at most `max_range_count` ranges remain."""
        while len(self._ranges) > max_range_count:
            pair_sizes = [
                lower.accumulator.input_count + upper.accumulator.input_count for lower, upper in pairwise(self._ranges)
            ]
            index = pair_sizes.index(min(pair_sizes))
            lower = self._ranges[index]
            upper = self._ranges.pop(index + 1)
            lower.high = upper.high
            lower.accumulator.merge_from(upper.accumulator)


def _format_distinct_numbers(numbers: list[float]) -> list[str]:
    """Format `numbers` with the fewest significant digits, at least four, that keep them distinct."""
    for digit_count in range(4, 18):
        texts = [_format_number(number, digit_count) for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts


def _format_number(number: float, digit_count: int) -> str:
    """Format `number` with `digit_count` significant digits, but below 1e15 keep its whole integer part."""
    if 10.0**digit_count <= abs(number) + 0.5 < 1e15:
        return f"{number:.0f}"
    return f"{number:.{digit_count}g}"


def _format_distinct_timestamps(epoch_microseconds: list[float]) -> list[str]:
    """Format timestamps in the coarsest unit (day, minute, second or microsecond) that keeps them distinct."""
    timestamps = np.array(epoch_microseconds).astype("datetime64[us]")
    for unit in ("D", "m", "s", "us"):
        texts = [str(timestamp).replace("T", " ") for timestamp in timestamps.astype(f"datetime64[{unit}]")]
        if len(set(texts)) == len(texts):
            break
    return texts
