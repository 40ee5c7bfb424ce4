"""The accuracy of the portable logarithm and exponential."""

import math

import numpy as np
import pytest

from postprob_primitives.jit import Floats, Out, kernel
from postprob_primitives.numerics import exp, log


@kernel
def _fill_log_and_exp(values: Floats, logarithms: Out[Floats], exponentials: Out[Floats]) -> None:
    for k in range(len(values)):
        logarithms[k] = log(values[k])
        exponentials[k] = exp(values[k])


def compute_log_and_exp(values):
    logarithms, exponentials = np.empty((2, len(values)))
    _fill_log_and_exp(np.array(values, float), logarithms, exponentials)
    return logarithms, exponentials


def test_log_has_an_absolute_error_below_1e_minus_9():
    values = np.geomspace(1e-300, 1e300, 5001)
    logarithms, _ = compute_log_and_exp(values)
    assert logarithms == pytest.approx(np.log(values), abs=1e-9)


def test_exp_has_a_relative_error_below_1e_minus_11():
    values = np.linspace(-699, 699, 5001)
    _, exponentials = compute_log_and_exp(values)
    assert exponentials / np.exp(values) == pytest.approx(1, abs=1e-11)


def test_special_values_are_exact():
    logarithms, exponentials = compute_log_and_exp([0, 1, -math.inf])
    assert logarithms.tolist() == [-math.inf, 0, -math.inf]
    assert exponentials.tolist() == [1, pytest.approx(math.e), 0]
