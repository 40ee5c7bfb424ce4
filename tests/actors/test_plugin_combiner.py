"""The two summations that normalize the weights of a plug-in combiner."""

import math
import sys

import numpy as np
import pytest

from postprob.model.arithmetic1.summation import sum_left_to_right, sum_with_compensation
from postprob_actors.decider.decider import Decider
from postprob_actors.messages import QUERY, Evidence, RowMetadata
from postprob_actors.plan import Combiner, CountedCharacteristic, Plan, Rule


@pytest.mark.parametrize(
    ("values", "left_to_right", "compensated"),
    [
        ([], 0.0, 0.0),
        ([0.1, 0.2, 0.3], 0.6000000000000001, 0.6),
        ([0.1] * 10, 0.9999999999999999, 1.0),
        ([1.0, 1e100, 1.0, -1e100], 0.0, 2.0),
        ([1e308, 1e308, 1.0], math.inf, math.inf),
    ],
)
def test_summations_return_known_results(values, left_to_right, compensated):
    assert sum_left_to_right(values) == left_to_right
    assert sum_with_compensation(values) == compensated


def test_builtin_sum_equals_the_summation_of_this_python_version():
    sum_values = sum_with_compensation if sys.version_info >= (3, 12) else sum_left_to_right
    rng = np.random.default_rng(0)
    for length in rng.integers(1, 20, size=2000):
        values = (rng.random(length) * 10.0 ** rng.integers(-8, 8, size=length)).tolist()
        assert sum_values(values) == sum(values)


@pytest.mark.parametrize(
    ("sum_weights", "total"), [(sum_left_to_right, 0.6000000000000001), (sum_with_compensation, 0.6)]
)
def test_plan_selects_the_summation(sum_weights, total):
    patterns = "a", "b", "c"
    weights = [0.1, 0.2, 0.3]
    plan = Plan(
        values=(),
        extractions=(),
        characteristics=(CountedCharacteristic("x"),),
        tree_features=(),
        combiner=Combiner("own", "sum", plugin=lambda a, prior: weights, sum_weights=sum_weights),
        rule=Rule(),
        patterns=patterns,
        priors=None,
        memory=1 << 20,
        horizon=10,
        seed=0,
    )
    rows = RowMetadata(
        flags=np.array([QUERY], np.uint8),
        label=np.array([-1], np.int32),
        slot_index=np.array([-1], np.int32),
        frequencies=np.full((1, 3), 1 / 3),
        label_count=1,
        slot_count=0,
    )
    evidence = Evidence(
        rows,
        characteristics=np.array([0]),
        scores=np.ones((1, 1, 3), np.float32),
        totals=np.ones((1, 1), np.float32),
        contexts=np.empty((1, 0), np.uint8),
    )

    decisions = Decider(plan).decide_blocks(patterns, [evidence])

    assert decisions.posterior.tolist() == [[weight / total for weight in weights]]
