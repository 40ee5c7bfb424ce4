"""The two sums that normalize the weights of a plug-in combiner. Neither treats an overflow as an error.

Release 0.1.0 used the built-in `sum`, which is left-to-right in Python 3.11 and compensated from 3.12. Stored runs
exist with both, so both are implemented here, and the result does not depend on the interpreter.
"""

import math
from collections.abc import Iterable


def sum_left_to_right(values: Iterable[float]) -> float:
    """Return the same bits as the built-in `sum` of Python 3.11."""
    total = 0.0
    for value in values:
        total += value
    return total


def sum_with_compensation(values: Iterable[float]) -> float:
    """Return the same bits as the built-in `sum` of Python 3.12 and later, which uses Neumaier's summation."""
    total = 0.0
    compensation = 0.0
    for value in values:
        new_total = total + value
        if abs(total) >= abs(value):
            compensation += (total - new_total) + value
        else:
            compensation += (value - new_total) + total
        total = new_total
    # After an overflow the compensation is not finite, and adding it would turn infinity into NaN.
    return total + compensation if math.isfinite(compensation) else total
