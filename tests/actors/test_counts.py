"""The precision of the label counts in the tracker and the shards."""

import numpy as np
import pytest

from postprob_actors.extractor.tracker import Tracker
from postprob_actors.messages import LABELLED, QUERY, Steps, ValueBatch
from postprob_actors.plan import Combiner, CountedCharacteristic, Plan, Rule, Term, Value
from postprob_actors.shard import Shard

PLAN = Plan(
    values=(Value("x", "category"),),
    extractions=(),
    characteristics=(CountedCharacteristic("x", terms=(Term(0),), smoothing=2),),
    tree_features=(),
    combiner=Combiner("fixed", "product"),
    rule=Rule(),
    patterns=("a", "b"),
    priors=None,
    memory=1 << 20,
    horizon=10,
    seed=0,
)


def build_blocks(tracker, flags, row_count):
    """Return the blocks for `row_count` identical rows whose label is the first pattern."""
    labels = np.zeros(row_count, np.int32)
    steps = Steps(np.full(row_count, flags, np.uint8), labels, np.zeros(row_count, np.int64), PLAN.patterns)
    return tracker.build_blocks(steps, ValueBatch(np.ones((1, row_count)), {}))


@pytest.mark.parametrize("limit", [1 << 24, 1 << 32], ids=["float32", "uint32"])
def test_counts_stay_exact_beyond_the_limit_of_a_32_bit_type(limit):
    tracker, shard = Tracker(PLAN), Shard(PLAN, 0, 1)
    shard.process_blocks(build_blocks(tracker, LABELLED, 7))
    for actor in (tracker, shard):
        state = {name: array.copy() for name, array in actor.export_state()}
        for array in state.values():
            if array.dtype.kind == "f":
                array[array == 7] = limit - 2
        actor.restore_state(state)

    shard.process_blocks(build_blocks(tracker, LABELLED, 5))

    [query_block] = build_blocks(tracker, QUERY, 1)
    assert shard.inspect_block(query_block).counts[0].tolist() == [limit + 3, 0]
    assert dict(tracker.export_state())["admission/counts"].tolist() == [limit + 3, 0]
