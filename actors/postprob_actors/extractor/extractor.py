"""The extractor actor, which is the stateless stage of extraction: compute the values that depend on one input."""

from collections.abc import Callable, Sequence
from typing import Any, assert_never

import numpy as np
import pyarrow as pa

from postprob_actors.extractor.plugins import fill_plugin_values
from postprob_actors.extractor.sparse import fill_sparse_buckets
from postprob_actors.extractor.waveform import fill_waveform_features
from postprob_actors.messages import ABSENT, RowLayout, ValueBatch
from postprob_actors.plan import Extraction, Plan
from postprob_actors.text.packed_strings import PackedStrings
from postprob_actors.text.words import fill_word_buckets
from postprob_primitives import buffers
from postprob_primitives.jit import Array, Floats, Indices, Integers, Matrix, Out, kernel

_MICROSECONDS_PER_MINUTE = 60_000_000
_MICROSECONDS_PER_HOUR = 60 * _MICROSECONDS_PER_MINUTE
_MICROSECONDS_PER_DAY = 24 * _MICROSECONDS_PER_HOUR
_TRANSPOSE_TILE_ROWS = 64
"""The number of rows that are transposed together, chosen so that they stay in the CPU cache."""


class Extractor:
    """Converts inputs to values. Several extractors can process different batches in parallel."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._stateful_extractions = [extraction for extraction in plan.extractions if extraction.kind == "own-ordered"]
        self._value_indices = np.array([extraction.first_value_index for extraction in plan.extractions], np.int64)
        self._dictionary_cache: dict[str, tuple[pa.Array, Array]] = {}
        """By column name, the column's latest Arrow dictionary and the hashes of its entries."""

    def extract_columns(self, inputs: pa.RecordBatch, input_count: int) -> ValueBatch:
        """Extract the values from Arrow columns."""
        values = np.empty((len(self._plan.values), input_count))
        columns = dict(zip(inputs.schema.names, inputs.columns, strict=True))
        if input_count:
            for extraction in self._plan.extractions:
                start = extraction.first_value_index
                out = values[start : start + extraction.value_count]
                self._fill_values(extraction, [columns[name] for name in extraction.columns], out)
        cells = {
            extraction.first_value_index: _convert_to_rows([columns[name] for name in extraction.columns], input_count)
            for extraction in self._stateful_extractions
            if input_count  # A batch of labels has no input columns.
        }
        return ValueBatch(values, cells)

    def extract_matrix(self, matrix: Array, layout: RowLayout) -> ValueBatch:
        """Extract the values from a numeric matrix with one row for each input."""
        values = np.empty((len(self._plan.values), len(matrix)))
        _transpose_columns(np.ascontiguousarray(matrix, np.float64), self._value_indices, layout.column_indices, values)
        return ValueBatch(values, {})

    def extract_rows(self, rows: Sequence[Sequence[Any]], layout: RowLayout) -> ValueBatch:
        """Extract the values from a few rows of Python values."""
        if not rows:
            return ValueBatch(np.empty((len(layout.column_indices), 0)), {})
        if layout.category_indices:
            hash_category, seed = self._plan.text_functions.hash_category, self._plan.seed
            hashed_rows = list(map(list, rows))
            for row in hashed_rows:
                for column_index in layout.category_indices:
                    row[column_index] = hash_category(row[column_index], seed)
            rows = hashed_rows
        return ValueBatch(np.array(rows, np.float64).T.take(layout.column_indices, 0), {})

    def _fill_values(self, extraction: Extraction, columns: list[pa.Array], out: Array) -> None:
        """Fill `out`, with shape (values, inputs), from the extraction's `columns`."""
        options = extraction.options
        match extraction.kind:
            case "number":
                out[0] = _convert_to_floats(columns[0])
            case "category":
                self._fill_category_hashes(extraction.columns[0], columns[0], out[0])
            case "time":
                time_parts = _extract_time_part(buffers.to_numpy(columns[0], np.int64), options["part"])
                out[0] = _replace_nulls_with_nan(columns[0], time_parts)
            case "words":
                self._fill_word_buckets(columns[0], out)
            case "sparse":
                fill_sparse_buckets(columns[0], self._plan.seed, out)
            case "waveform":
                samples, offsets = _flatten_lists(columns[0])
                fill_waveform_features(samples, offsets, options["slices"], options["bands"], options["frame"], out)
            case "sums":
                pixels, offsets = _flatten_images(columns)
                _sum_pixel_groups(pixels, offsets, options["cells"], options["ends"], out)
            case "own":
                fill_plugin_values(extraction, columns, self._plan, out)
            case "own-ordered":
                pass  # The tracker calls stateful plug-ins.
            case _:
                assert_never(extraction.kind)

    def _fill_word_buckets(self, texts: pa.Array, out: Array) -> None:
        word_lists = self._plan.text_functions.separate_words(PackedStrings.from_arrow(texts))
        fill_word_buckets(word_lists, self._plan.seed, out)
        if texts.null_count:
            out[:, ~buffers.get_validity_mask(texts)] = ABSENT

    def _fill_category_hashes(self, column_name: str, column: pa.Array, out: Array) -> None:
        hash_categories = self._plan.text_functions.hash_categories
        if not pa.types.is_dictionary(column.type):
            out[:] = hash_categories(column, self._plan.seed)
            return
        # Batches that are slices of one chunk of a file share a dictionary, which is hashed only once.
        dictionary = column.dictionary
        cached = self._dictionary_cache.get(column_name)
        if cached is not None and _get_buffer_identity(cached[0]) == _get_buffer_identity(dictionary):
            hashes = cached[1]
        else:
            hashes = np.append(hash_categories(dictionary, self._plan.seed), np.nan)
            self._dictionary_cache[column_name] = dictionary, hashes
        _gather_clipped(buffers.to_numpy(column, np.int32), hashes, out)
        if column.null_count:
            out[~buffers.get_validity_mask(column)] = np.nan


def _convert_to_rows(columns: list[pa.Array], row_count: int) -> list[tuple[Any, ...]]:
    """Return a tuple of Python values for each row. The tuples are empty if there are no columns."""
    return list(zip(*(column.to_pylist() for column in columns), strict=True)) or [()] * row_count


def _get_buffer_identity(strings: pa.Array) -> tuple[int, ...]:
    """Return a key that is equal for two live arrays only if they are views of the same memory."""
    return len(strings), strings.offset, *(buffer.address for buffer in strings.buffers() if buffer)


def _replace_nulls_with_nan(column: pa.Array, values: Array) -> Array:
    return np.where(buffers.get_validity_mask(column), values, np.nan) if column.null_count else values


def _convert_to_floats(column: pa.Array) -> Array:
    return _replace_nulls_with_nan(column, buffers.to_numpy(column, np.float64))


def _flatten_lists(column: pa.Array) -> tuple[Array, Array]:
    """Return the concatenated elements of a list column, and the offsets of the lists. A null list is empty."""
    lengths = np.diff(buffers.get_offsets(column))
    if column.null_count:
        lengths *= buffers.get_validity_mask(column)
    return _convert_to_floats(column.flatten()), np.append(0, np.cumsum(lengths)).astype(np.int32)


def _flatten_images(columns: list[pa.Array]) -> tuple[Array, Array]:
    """Return the concatenated pixels and the offsets of the images, from one list column or one column per pixel."""
    if pa.types.is_list(columns[0].type):
        return _flatten_lists(columns[0])
    pixels = np.stack([_convert_to_floats(column) for column in columns], axis=1)
    return pixels.ravel(), np.arange(0, pixels.size + 1, len(columns), dtype=np.int32)


def _extract_time_part(microseconds: Array, part: str) -> Array:
    """Return one calendar field of timestamps that are in microseconds since 1970-01-01."""
    days = microseconds // _MICROSECONDS_PER_DAY
    months = days.view("M8[D]").astype("M8[M]")
    compute_by_part: dict[str, Callable[[], Array]] = {
        "minute": lambda: microseconds // _MICROSECONDS_PER_MINUTE % 60,
        "hour": lambda: microseconds // _MICROSECONDS_PER_HOUR % 24,
        "weekday": lambda: (days + 3) % 7 + 1,  # Monday is 1, and 1970-01-01 was a Thursday.
        "day": lambda: days - months.astype("M8[D]").view(np.int64) + 1,
        "month": lambda: months.view(np.int64) % 12 + 1,
        "year": lambda: months.view(np.int64) // 12 + 1970,
        "date": lambda: days,
    }
    return compute_by_part[part]()


@kernel
def _transpose_columns(matrix: Matrix, value_indices: Integers, column_indices: Integers, out: Out[Matrix]) -> None:
    """Fill `out[v, row]` with matrix[row, column_indices[v]], for each v in `value_indices`."""
    for start in range(0, len(matrix), _TRANSPOSE_TILE_ROWS):
        tile = matrix[start : start + _TRANSPOSE_TILE_ROWS]
        for value_index in value_indices:
            column_index = np.uint64(column_indices[value_index])
            target = out[value_index, start:]
            for row in range(len(tile)):
                target[row] = tile[row, column_index]


@kernel
def _gather_clipped(indices: Indices, table: Floats, out: Out[Floats]) -> None:
    """Fill `out[row]` with table[indices[row]]. The index of a null is undefined, so it is clipped to the table."""
    last_index = np.uint64(len(table) - 1)
    for row in range(len(out)):
        out[row] = table[min(np.uint64(indices[row]), last_index)]


@kernel
def _sum_pixel_groups(
    pixels: Floats, image_offsets: Indices, pixel_indices: Indices, group_offsets: Indices, out: Out[Matrix]
) -> None:
    """Fill `out[group, row]` with the sum of one group of an image's pixels: a single pixel, a zone or a projection.

    The group is pixel_indices[group_offsets[group] : group_offsets[group + 1]]. A pixel outside the image is NaN.
    """
    for row in range(out.shape[1]):
        image = pixels[image_offsets[row] : image_offsets[row + 1]]
        for group in range(len(out)):
            total = 0.0
            for k in range(group_offsets[group], group_offsets[group + 1]):
                total += image[pixel_indices[k]] if pixel_indices[k] < len(image) else np.nan
            out[group, row] = total
