"""What a kind of characteristic uses to plan itself.

A *value* is one number that is computed for each input. A *term* is a value with its binning. A *part* is the terms
that together give one code, and becomes one characteristic of the plan.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from postprob.model.array_cells import CellGroups, check_cell_count, split_into_blocks
from postprob.model.limits import FixedMemoryBudget
from postprob.model.value_table import ValueTable
from postprob.schema.columns import Column, ColumnKind
from postprob.schema.errors import ModelError
from postprob_actors.plan import LABEL, NO_KEY, Term, Value, ValueType
from postprob_actors.text.functions import TextFunctions

DEFAULT_LEVEL_COUNT = 16
_MAX_TERM_COUNT = 4096
_BYTES_PER_LAGGED_VALUE = 64


@dataclass(frozen=True)
class Bins:
    """Numbers are split at `edges` if there are any, and otherwise into `level_count` equal ranges of their rank."""

    edges: tuple[float, ...] = ()
    level_count: int = DEFAULT_LEVEL_COUNT


_DEFAULT_BINS = Bins()


@dataclass(frozen=True)
class Part:
    """The terms of one code. Most kinds have one part; an image, for example, has one for each zone."""

    terms: tuple[Term, ...]
    varieties: tuple[int | None, ...]
    """For each term, the number of distinct codes that it can give, or None if that is not declared."""
    suffix: str = ""
    """Appended to the characteristic's name, to distinguish its parts."""


def create_exact_part(value_index: int, variety: int | None = None, suffix: str = "") -> Part:
    """Create a part whose code is the value itself, without binning."""
    return Part((Term(value_index),), (variety,), suffix)


def join_parts(parts: Iterable[Part], suffix: str = "") -> Part:
    """Create a part whose code is the combination of the codes of `parts`."""
    terms: list[Term] = []
    varieties: list[int | None] = []
    for part in parts:
        terms += part.terms
        varieties += part.varieties
        if len(terms) > _MAX_TERM_COUNT:
            raise ModelError(f"joins over {_MAX_TERM_COUNT:,} values", "Join fewer values.")
    return Part(tuple(terms), tuple(varieties), suffix)


@dataclass(frozen=True)
class PlanningContext:
    columns: Mapping[str, Column]
    """The columns that are declared so far."""
    values: ValueTable
    patterns: Sequence[str]
    seed: int
    text_functions: TextFunctions
    fixed_memory: FixedMemoryBudget | None
    """None for a preset, whose size follows from the columns, and for a model without limits."""
    default_smoothing: float
    has_tree_feature_source: bool
    """Whether the preset or a characteristic of the model provides values that trees can test."""
    parts_by_name: dict[str, list[Part]] = field(default_factory=dict)
    """The parts of the characteristics that are planned so far, which later ones may depend on."""

    def create_rng(self, name: str) -> random.Random:
        """Create the generator of one characteristic, so that adding a characteristic changes no other's draws.

        The draws must not depend on the Python version: use only `random()` and `sampling.sample_indices`.
        """
        return random.Random(f"{self.seed} {name}")

    def hash_category(self, category: str | None) -> float:
        return self.text_functions.hash_category(category, self.seed)

    def reserve_bytes(self, byte_count: int, keys: str) -> None:
        """Account for memory before it is allocated. `keys` names what determines `byte_count`, for the error."""
        if self.fixed_memory:
            self.fixed_memory.reserve_bytes(byte_count, keys)

    def check_column_kind(self, column: str, *allowed_kinds: ColumnKind) -> None:
        """Raise `ModelError` unless `column` has one of `allowed_kinds`. The message recommends the first."""
        actual_kind = self.columns[column].kind
        if actual_kind not in allowed_kinds:
            expected_kind = allowed_kinds[0]
            raise ModelError(
                f'needs "{column}" to be of the kind {expected_kind}, but it is read as {actual_kind}',
                f'Choose another characteristic, or declare it under [columns]: "{column}" = "{expected_kind}".',
            )

    def add_column_value(self, column: str, *allowed_kinds: ColumnKind) -> int:
        """Add the value of a scalar column, and return its index. Text is read as a category."""
        self.check_column_kind(column, *allowed_kinds)
        kind: Literal["number", "category"] = "number" if self.columns[column].kind == "number" else "category"
        return self.values.add_extracted(kind, [column], [column], kind)[0]

    def add_earlier_value(self, name: str, source_index: int, lag: int = 1, key_index: int = NO_KEY) -> int:
        """Add the value that `source_index`, which may be `LABEL`, had `lag` inputs earlier. Return its index.

        With a `key_index`, only the inputs that have the same value at that index count.
        """
        value_type: ValueType = "pattern" if source_index == LABEL else self.values[source_index].value_type
        return self._add_lagged_value(Value(name, value_type, "earlier", source_index, lag, key_index))

    def add_difference(self, name: str, source_index: int, lag: int = 1, key_index: int = NO_KEY) -> int:
        """Add the number at `source_index` minus its earlier value, and return the difference's index."""
        return self._add_lagged_value(Value(name, "number", "difference", source_index, lag, key_index))

    def _add_lagged_value(self, value: Value) -> int:
        self.reserve_bytes(_BYTES_PER_LAGGED_VALUE + 8 * value.lag, "lag, or the number of values in `of`")
        return self.values.add_tracked(value)

    def create_binned_part(self, value_index: int, bins: Bins, suffix: str = "") -> Part:
        """Create a part whose code is the bin of a number."""
        if bins.edges:
            return Part((Term(value_index, edges=bins.edges),), (len(bins.edges) + 1,), suffix)
        return Part((Term(self.values.add_rank(value_index), levels=bins.level_count),), (bins.level_count,), suffix)

    def plan_cell_sums(self, columns: Sequence[str], name: str, groups: CellGroups, bins: Bins) -> list[Part]:
        """Return a part for the binned sum of each group. `columns` is one array, or a number for each cell."""
        cells = np.concatenate(list(groups.values())).astype(np.int32)
        group_offsets = np.cumsum([0, *map(len, groups.values())], dtype=np.int32)
        names = [name + suffix for suffix in groups]
        indices = self.values.add_extracted("sums", columns, names, "number", cells=cells, ends=group_offsets)
        return [self.create_binned_part(index, bins, suffix) for index, suffix in zip(indices, groups, strict=True)]

    def resolve_parts(self, name: str, bins: Bins = _DEFAULT_BINS) -> list[Part]:
        """Return the parts of the earlier characteristic `name` or, if there is none, of the column `name`.

        `bins` applies only to a number column. An array of fixed shape gives a part for each cell, with default bins.
        """
        if name in self.parts_by_name:
            return self.parts_by_name[name]
        column = self.columns[name]
        if column.kind == "array" and column.shape:
            check_cell_count(column.shape)
            cells = split_into_blocks(column.shape, column.shape, "cells")
            return self.plan_cell_sums([name], name, cells, _DEFAULT_BINS)
        if column.kind in ("time", "array", "sparse"):
            kinds = '"image" or "waveform"' if column.kind == "array" else f'"{column.kind}"'
            raise ModelError(f'cannot use "{name}" directly', f"Name a characteristic of the kind {kinds} instead.")
        value_index = self.add_column_value(name, "category", "number", "text")
        if column.kind == "number":
            return [self.create_binned_part(value_index, bins)]
        return [create_exact_part(value_index)]

    def resolve_single_value(self, name: str) -> int:
        """Return the index of the one raw value of a column or of an unbinned characteristic."""
        terms = [term for part in self.resolve_parts(name) for term in part.terms]
        is_column = name in self.columns
        if len(terms) != 1 or (not is_column and (terms[0].levels or terms[0].edges)):
            raise ModelError(f'needs a single unbinned value, which "{name}" is not', "Name a column or a category.")
        return self.values.get_raw_index(terms[0])

    def list_raw_indices(self, parts: Iterable[Part]) -> list[int]:
        """Return the distinct indices of the raw values behind `parts`, in order."""
        return list(dict.fromkeys(self.values.get_raw_index(term) for part in parts for term in part.terms))

    def register_parts(self, name: str, parts: list[Part]) -> None:
        """Make the parts available to later characteristics, and their values, except buckets, to trees."""
        self.parts_by_name[name] = parts
        raw_indices = self.list_raw_indices(parts)
        self.values.add_tree_features(
            index for index in raw_indices if self.values[index].value_type not in ("word", "key")
        )
