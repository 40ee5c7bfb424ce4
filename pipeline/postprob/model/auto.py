"""The `auto` preset: many overlapping characteristics, chosen from the columns' kinds alone. See docs/auto.md.

The generated tables are logged in full, so a replay does not depend on the algorithms of the `random` module.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from postprob.model.characteristics.sparse import DEFAULT_BUCKET_COUNT
from postprob.model.schema import Model
from postprob.schema.columns import Column

Table = dict[str, Any]

_JOINT_COUNT = 48
_JOINTS_PER_LATE_COLUMN = 4
"""The number of joints for each column that is declared after the start of a run."""
_LEVELS_BY_JOINT_SIZE = {1: 8, 2: 8, 3: 6, 4: 4, 5: 3, 6: 3, 7: 2}
"""The more columns a joint has, the coarser the bins of its numbers are."""
_SHORT_MEMORY = 8
"""The `memory` of the characteristics that track drift."""
_SHORT_MEMORY_SUFFIX = ", lately"
_MAX_DIFFERENCED_COLUMNS = 8
"""With at most this many columns, each number also gets its difference from the previous input."""
_MAX_SHORT_MEMORY_COLUMNS = 16
"""With at most this many columns, each column also gets a characteristic with a short memory."""
_WIDE_COLUMN_COUNT = 64
"""The maximum number of columns in one Gaussian, and of columns that are also counted by their exact values.

Once this many columns are declared, later ones get no joints and no Gaussians.
"""
_FULL_SIZE_MEMORY_BYTES = 8 << 20
"""With a smaller memory budget, there are fewer joints and trees."""
_MEMORY_BYTES_PER_SPARSE_BUCKET = 4 << 10
"""With less memory for each bucket, too few inputs could wait for their labels."""
_MAX_IMAGE_PARTS = 128
_MAX_VECTOR_LENGTH = 512
"""A longer one-dimensional array is a waveform."""
_MAX_CHANNEL_COUNT = 4
"""An axis of at most this length is taken to hold colour channels, and is not split into zones."""
_TIME_PARTS = ("hour", "weekday", "month", "date")
_SCALAR_KINDS = ("number", "category")


def generate_characteristics(
    model: Model, new_columns: Mapping[str, Column], earlier_columns: Mapping[str, Column] | None
) -> Iterator[Table]:
    """Yield the tables for `new_columns`. `earlier_columns` is None at the start of a run."""
    is_first_declaration = earlier_columns is None
    earlier_columns = earlier_columns or {}
    rng = random.Random(f"{model.seed} {len(earlier_columns)}")
    numbers = _select_columns(new_columns, "number")
    scalars = _select_columns(new_columns, *_SCALAR_KINDS)
    arrays = _select_columns(new_columns, "array")
    time_parts = [f"{part} of {name}" for name in _select_columns(new_columns, "time") for part in _TIME_PARTS]
    earlier_scalars = sorted(set(_select_columns(earlier_columns, *_SCALAR_KINDS)) - set(model.audit))
    is_already_wide = len(earlier_scalars) >= _WIDE_COLUMN_COUNT
    size_factor = min(model.memory / _FULL_SIZE_MEMORY_BYTES, 1) ** 0.5

    if is_first_declaration:
        yield from _generate_label_history()

    counts_exact_numbers = len(numbers) + len(earlier_scalars) <= _WIDE_COLUMN_COUNT
    for name, column in new_columns.items():
        yield from _generate_column_tables(name, column, counts_exact_numbers, model.memory)

    if len(scalars) + len(earlier_scalars) <= _MAX_SHORT_MEMORY_COLUMNS:
        for name in scalars:
            yield {
                "kind": "joint",
                "of": [name],
                "name": name + _SHORT_MEMORY_SUFFIX,
                "memory": _SHORT_MEMORY,
                "levels": 12,
            }

    differences = []
    if len(numbers) + len(earlier_scalars) <= _MAX_DIFFERENCED_COLUMNS:
        for name in numbers:
            differences.append(f"change in {name}")
            # Only a Gaussian reads the difference. The edge avoids computing a rank for it.
            yield {"kind": "difference", "of": name, "name": differences[-1], "count": False, "edges": [0]}

    joinable = scalars + time_parts
    if is_first_declaration:
        joint_count = _JOINT_COUNT
    elif is_already_wide:
        joint_count = 0
    else:
        joint_count = min(_JOINTS_PER_LATE_COLUMN * len(joinable), _JOINT_COUNT)
    yield from _generate_random_joints(joinable, earlier_scalars, int(joint_count * size_factor), rng)

    if is_first_declaration:
        feature_count = len(scalars) + _WIDE_COLUMN_COUNT * len(arrays)
        yield from _generate_trees(feature_count, size_factor, has_oblique_trees=len(numbers) > 1 or bool(arrays))

    if is_first_declaration or (len(numbers) > 1 and not is_already_wide):
        max_column_count = min(_WIDE_COLUMN_COUNT, math.isqrt(model.memory) // 64)
        sampled_numbers = _sample_columns(numbers, max_column_count, rng)
        sampled_scalars = _sample_columns(scalars, max_column_count, rng)
        yield from _generate_gaussians(sampled_numbers, sampled_scalars, indicator_count=2 * max_column_count)
        if sampled_numbers:
            columns = sampled_numbers + differences
            yield _create_gaussian_table("recent Gaussian", columns, covariance="shared", shrinkage=4, memory=60)
    for name in arrays:
        yield from _generate_gaussians([name], [name], indicator_count=0, suffix=f" of {name}")


def create_array_table(name: str, column: Column) -> Table:
    """Use the cells of a small array, the zones of a large image, and a waveform for a long or ragged array."""
    shape = column.shape
    if not shape or (len(shape) == 1 and shape[0] > _MAX_VECTOR_LENGTH):
        return {"kind": "waveform", "column": name}
    if math.prod(shape) <= _MAX_IMAGE_PARTS or len(shape) == 1:
        return {"kind": "image", "column": name}
    is_split_axis = [length > _MAX_CHANNEL_COUNT for length in shape]
    if not any(is_split_axis):
        is_split_axis = [True] * len(shape)
    split_axis_count = sum(is_split_axis)
    zone_count = max(count for count in range(1, _MAX_IMAGE_PARTS + 1) if count**split_axis_count <= _MAX_IMAGE_PARTS)
    zones = [zone_count if is_split else 1 for is_split in is_split_axis]
    return {"kind": "image", "column": name, "use": "zones", "zones": zones}


def create_sparse_table(name: str, memory: int) -> Table:
    bucket_count = min(memory // _MEMORY_BYTES_PER_SPARSE_BUCKET, DEFAULT_BUCKET_COUNT)
    return {"kind": "sparse", "column": name, "buckets": bucket_count}


def _select_columns(columns: Mapping[str, Column], *kinds: str) -> list[str]:
    return [name for name, column in columns.items() if column.kind in kinds]


def _sample_columns(names: list[str], max_count: int, rng: random.Random) -> list[str]:
    return names if len(names) <= max_count else sorted(rng.sample(names, max_count))


def _generate_label_history() -> Iterator[Table]:
    yield {"kind": "earlier", "name": "last label", "family": "history"}
    yield {"kind": "earlier", "name": "label before last", "lag": 2, "count": False}
    yield {"kind": "joint", "of": ["last label", "label before last"], "family": "history"}
    for memory in (4, 32):
        yield {"kind": "joint", "of": [], "name": f"last {memory} labels", "memory": memory, "family": "history"}


def _generate_column_tables(name: str, column: Column, counts_exact_numbers: bool, memory: int) -> Iterator[Table]:
    match column.kind:
        case "number" | "category":
            yield {"kind": column.kind, "column": name, "smoothing": 1}
        case "text":
            yield {"kind": "words", "column": name}
        case "sparse":
            yield create_sparse_table(name, memory)
        case "time":
            yield from ({"kind": "time", "column": name, "part": part} for part in _TIME_PARTS)
        case "array":
            yield create_array_table(name, column) | {"name": name}
    if column.kind == "number" and counts_exact_numbers:  # This detects round amounts and numeric identifiers.
        yield {
            "kind": "category",
            "column": name,
            "name": f"{name}, exactly",
            "values": 512,
            "smoothing": 8,
            "family": "exact",
        }


def _generate_random_joints(
    new_names: list[str], earlier_names: list[str], joint_count: int, rng: random.Random
) -> Iterator[Table]:
    """Yield joints that each include one of `new_names`. Every second joint has a short memory, to track drift."""
    if not new_names:
        return
    name_counts = Counter([*new_names, *(name + _SHORT_MEMORY_SUFFIX for name in new_names)])
    for index in range(joint_count):
        first_member = rng.choice(new_names)
        candidates = [name for name in new_names + earlier_names if name != first_member]
        members = sorted([first_member, *rng.sample(candidates, min(rng.randint(1, 6), len(candidates)))])
        name = " & ".join(members)
        has_short_memory = index % 2 == 0
        if has_short_memory:
            name += _SHORT_MEMORY_SUFFIX
            family = "recent joins"
        else:
            family = "small joins" if len(members) < 4 else "large joins"
        # A repeated combination is still useful: its different name gives it different random bin offsets.
        name_counts[name] += 1
        yield {
            "kind": "joint",
            "of": members,
            "name": name if name_counts[name] == 1 else f"{name} ({name_counts[name]})",
            "levels": _LEVELS_BY_JOINT_SIZE[len(members)],
            "shifted": True,
            "smoothing": 1,
            "memory": _SHORT_MEMORY if has_short_memory else 0,
            "family": family,
        }


def _generate_trees(feature_count: int, size_factor: float, has_oblique_trees: bool) -> Iterator[Table]:
    def create_table(name: str, tree_count: int, **settings: Any) -> Table:
        return {"kind": "trees", "name": name, "copies": math.ceil(tree_count * size_factor), "smoothing": 4} | settings

    candidate_count = max(8, int(1.5 * math.sqrt(feature_count)))
    yield create_table("tree", 10 if has_oblique_trees else 16, tries=candidate_count)
    if has_oblique_trees:
        yield create_table("oblique tree", 8, oblique=True)
    yield create_table(
        "recent tree", 4, tries=candidate_count, leaves=32, window=512, lifetime=384, memory=_SHORT_MEMORY
    )


def _generate_gaussians(
    numbers: list[str], scalars: list[str], indicator_count: int, suffix: str = ""
) -> Iterator[Table]:
    """Yield a linear Gaussian over `scalars`, which may include categories, and a quadratic one over `numbers`."""
    if scalars:
        name = f"linear Gaussian{suffix}"
        yield _create_gaussian_table(name, scalars, covariance="shared", indicators=indicator_count)
    if numbers:
        yield _create_gaussian_table(f"quadratic Gaussian{suffix}", numbers, covariance="per-pattern", shrinkage=8)


def _create_gaussian_table(name: str, columns: list[str], **settings: Any) -> Table:
    return {"kind": "gaussian", "name": name, "columns": columns, "clip": 5, **settings}
