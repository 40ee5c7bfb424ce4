"""Encode the categorical columns of a Gaussian characteristic as indicator dimensions, which are 0 or 1.

A category gets a dimension when it is first learned, up to a limit for each column and a limit for all columns. The
first category of a column is its reference: it has no dimension, and is encoded as all zeros.
"""

import numpy as np

from postprob_actors.messages import ABSENT
from postprob_primitives.jit import Floats, Indices, Matrix, inline

_MAX_CATEGORY_COUNT = 12
VOCABULARY_WIDTH = 1 + 2 * _MAX_CATEGORY_COUNT
"""A column's vocabulary is its number of categories, followed by a (category, dimension) pair for each."""
_CATEGORY_COUNT, _FIRST_CATEGORY, _FIRST_DIMENSION = range(3)

# The dimensions of the categories that have no indicator.
_REFERENCE = -1
_NOT_IN_VOCABULARY = -2.0


@inline
def count_indicators(vocabularies: Matrix) -> int:
    indicator_count = 0
    for column in range(len(vocabularies)):
        indicator_count += max(int(vocabularies[column, _CATEGORY_COUNT]) - 1, 0)
    return indicator_count


@inline
def fill_indicators(
    values: Matrix,
    row: int,
    category_indices: Indices,
    vocabularies: Matrix,
    dimension_count: int,
    is_learning: bool,
    out: Floats,
) -> int:
    """Set the indicator of each of the row's categories to 1 in `out`, whose indicators must be 0.

    If `is_learning`, a new category is added to its vocabulary. Return the new number of dimensions in use.
    """
    had_free_dimension = dimension_count < len(out)
    for column in range(len(category_indices)):
        vocabulary = vocabularies[column]
        category_count = int(vocabulary[_CATEGORY_COUNT])
        category = values[category_indices[column], row]
        category = category if category == category else ABSENT  # Unlike NaN, ABSENT equals itself.
        dimension = _NOT_IN_VOCABULARY
        for k in range(category_count):
            is_match = vocabulary[_FIRST_CATEGORY + 2 * k] == category
            dimension = vocabulary[_FIRST_DIMENSION + 2 * k] if is_match else dimension
        if dimension == _NOT_IN_VOCABULARY and category_count < _MAX_CATEGORY_COUNT and had_free_dimension:
            # A new category is no evidence. Its indicators are missing, because zeros would encode the reference.
            for k in range(1, category_count):
                out[int(vocabulary[_FIRST_DIMENSION + 2 * k])] = np.nan
            if is_learning and dimension_count < len(out):
                dimension = dimension_count if category_count else _REFERENCE
                vocabulary[_CATEGORY_COUNT] = category_count + 1
                vocabulary[_FIRST_CATEGORY + 2 * category_count] = category
                vocabulary[_FIRST_DIMENSION + 2 * category_count] = dimension
                dimension_count += category_count > 0
        if dimension >= 0:
            out[int(dimension)] = 1.0
    return dimension_count
