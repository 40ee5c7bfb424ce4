"""Array columns, in which each cell is a list of numbers that may be nested."""

import json
import math
from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from postprob.schema.floats import widen_floats
from postprob.schema.scalars import to_builtin
from postprob.sources.errors import CellError, create_wrong_kind_error
from postprob.sources.limits import MAX_ARRAY_SIZE
from postprob.sources.text_parsers import is_missing_marker, parse_distinct_strings
from postprob_primitives import buffers

Shape = tuple[int, ...]

_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_MAX_NESTING_DEPTH = 8


def is_numeric_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is an integer, floating-point, boolean or null type."""
    predicates = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    return any(predicate(data_type) for predicate in predicates)


def is_array_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a tensor or a list of numbers, nested to any depth."""
    data_type = getattr(data_type, "storage_type", data_type)
    if not isinstance(data_type, _LIST_TYPES):
        return False
    return is_numeric_type(data_type.value_type) or is_array_type(data_type.value_type)


def infer_shape(lists: pa.Array) -> Shape | None:
    """Return the shape of the arrays in `lists`, or None if they are empty or their shapes differ."""
    if isinstance(lists, pa.ExtensionArray):
        declared_shape = getattr(lists.type, "shape", None)
        return tuple(declared_shape) if declared_shape else infer_shape(lists.storage)
    shape = []
    while isinstance(lists.type, _LIST_TYPES):
        lengths = _get_list_lengths(lists)[buffers.get_validity_mask(lists)]
        if not len(lengths) or not 0 < lengths.min() == lengths.max():
            return None
        shape.append(int(lengths[0]))
        lists = lists.flatten()
    return tuple(shape)


def extract_elements(lists: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """Return the concatenated elements of all rows, and the number of elements in each row."""
    elements = getattr(lists, "storage", lists)
    row_offsets = np.arange(len(lists) + 1)
    while isinstance(elements.type, _LIST_TYPES):
        row_offsets = _compute_offsets(_get_list_lengths(elements))[row_offsets]
        elements = elements.flatten()
    return elements, np.diff(row_offsets)


def flatten_arrays(lists: pa.Array, shape: Shape | None) -> pa.Array:
    """Return each array as a flat list of float64, with NaN for a null element.

    Raise `CellError` for the first array whose size exceeds `MAX_ARRAY_SIZE` or does not match `shape`.
    """
    elements, sizes = extract_elements(lists)
    validity_mask = buffers.get_validity_mask(lists)
    has_invalid_size = sizes > MAX_ARRAY_SIZE
    if shape is not None:
        has_invalid_size |= validity_mask & (sizes != math.prod(shape))
    if (row_index := buffers.find_first_true(has_invalid_size)) is not None:
        raise _create_size_error(int(sizes[row_index]), shape, row_index)
    numbers = convert_to_float64(elements)
    if numbers.null_count:
        with_nans = np.where(buffers.get_validity_mask(numbers), buffers.to_numpy(numbers, np.float64), np.nan)
        numbers = buffers.from_numpy(with_nans)
    return build_list_array(numbers, sizes, validity_mask)


def convert_to_float64(numbers: pa.Array) -> pa.Array:
    """A narrower float becomes the float64 of its shortest decimal."""
    if not pa.types.is_floating(numbers.type) or numbers.type == pa.float64():
        return numbers.cast(pa.float64(), safe=False)
    narrow_values = buffers.to_numpy(numbers, np.float32 if numbers.type == pa.float32() else np.float16)
    return buffers.from_numpy(widen_floats(narrow_values), buffers.get_validity_mask(numbers))


def convert_tensor(tensor: NDArray[Any]) -> pa.Array:
    """Convert a NumPy array to an array column with one row for each index of its first axis."""
    values = buffers.from_numpy(
        (widen_floats(tensor) if tensor.dtype.kind == "f" else tensor.astype(np.float64)).ravel()
    )
    for axis in range(tensor.ndim - 1, 0, -1):
        values = build_list_array(values, np.full(math.prod(tensor.shape[:axis]), tensor.shape[axis]))
    return values


def convert_nested_lists(rows: Sequence[Any], depth: int = 0) -> pa.Array | None:
    """Convert Python lists to an array column. Return None unless they hold only numbers, all at the same depth."""
    items = [item for row in rows if row is not None for item in row]
    if not set(map(type, items)) <= {int, float, list}:
        items = [to_builtin(item) for item in items]
    item_types = set(map(type, items)) - {NoneType}
    if item_types == {list} and depth < _MAX_NESTING_DEPTH:
        values = convert_nested_lists(items, depth + 1)
    elif item_types <= {int, float, bool}:
        values = buffers.from_numpy(np.array(items, np.float64))
    else:
        values = None
    if values is None:
        return None
    validity_mask = np.array([row is not None for row in rows], bool)
    return build_list_array(values, [len(row or ()) for row in rows], validity_mask)


def parse_array(text: str) -> list[Any] | None:
    """Parse a JSON array of numbers. Return None for a missing-value marker."""
    if is_missing_marker(text):
        return None
    try:
        value = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, list) or convert_nested_lists([value]) is None:
        raise create_wrong_kind_error("array")
    return value


def parse_arrays(strings: pa.Array) -> pa.Array:
    """Apply `parse_array` to each string."""
    distinct_arrays, indices = parse_distinct_strings(strings, parse_array)
    lists = convert_nested_lists(distinct_arrays)
    if lists is None:  # The rows are nested to different depths.
        lists = convert_nested_lists([_flatten_nested_list(array) if array else array for array in distinct_arrays])
    assert lists is not None
    return lists.take(indices)


def _flatten_nested_list(array: list[Any]) -> list[float]:
    elements: list[float] = flatten_arrays(convert_nested_lists([array]), shape=None)[0].as_py()
    return elements


def _get_list_lengths(lists: pa.Array) -> NDArray[np.int64]:
    """Return the length of each list, with 0 for null."""
    lengths = buffers.to_numpy(pc.list_value_length(lists).cast(pa.int64()), np.int64)
    return np.where(buffers.get_validity_mask(lists), lengths, 0)


def _compute_offsets(lengths: ArrayLike) -> NDArray[Any]:
    return np.concatenate(([0], np.cumsum(lengths)))


def build_list_array(values: pa.Array, lengths: ArrayLike, validity_mask: buffers.Mask | None = None) -> pa.Array:
    offsets = buffers.from_numpy(_compute_offsets(lengths).astype(np.int32))
    null_mask = None if validity_mask is None else buffers.from_numpy(~validity_mask)
    return pa.ListArray.from_arrays(offsets, values, mask=null_mask)


def _create_size_error(size: int, shape: Shape | None, row_index: int) -> CellError:
    if shape is None or size > MAX_ARRAY_SIZE:
        problem = f"has {size:,} numbers, and the limit is {MAX_ARRAY_SIZE:,}"
        return CellError(problem, "Shorten the arrays, or give --ignore COLUMN.", row_index)
    problem = f"has {size:,} numbers where the column's arrays have {math.prod(shape):,}"
    return CellError(problem, "For arrays of any length, give --kind COLUMN=array.", row_index)
