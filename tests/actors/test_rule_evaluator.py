"""`RuleEvaluator` selects the same actions from stored posteriors as the decider did when it computed them."""

import numpy as np
import pytest

from postprob_actors.decider.decider import Decider
from postprob_actors.extractor.tracker import Tracker
from postprob_actors.messages import DECIDES, LABELLED, LATE_LABEL, PENDING, Steps, ValueBatch
from postprob_actors.plan import Combiner, CountedCharacteristic, Plan, Rule, Term, Value
from postprob_actors.plugin_errors import PluginError
from postprob_actors.rule_evaluator import RuleEvaluator
from postprob_actors.shard import Shard

PATTERNS = "a", "b", "c"
LIMITS = {"memory": 1 << 24, "horizon": 100}
LOSS = np.array([[0.0, 1.0, 4.0], [2.0, 0.0, 1.0], [1.0, 3.0, 0.0]])
RULES = {
    "most probable": Rule(patterns=PATTERNS),
    "loss": Rule(("x", "y", "z"), LOSS, patterns=PATTERNS),
    "reject": Rule(("reject",), reject=0, reject_below=0.7, patterns=PATTERNS),
    "priors": Rule(priors=(0.1, 0.2, 0.7), patterns=PATTERNS),
    "warmup": Rule(("wait",), warmup=(40, 0), patterns=PATTERNS),
    "minimax": Rule(("x", "y", "z"), LOSS, minimax=True, patterns=PATTERNS),
    "plugin": Rule(plugin=lambda posterior: "b" if posterior.get("b", 0) > 0.2 else None, patterns=PATTERNS),
}


def create_evaluator(rule, declared_patterns=PATTERNS):
    return RuleEvaluator(rule, declared_patterns=declared_patterns, priors=None, **LIMITS)


def create_steps(rows, patterns=PATTERNS):
    """Convert a list of (flags, label, t) to `Steps`."""
    flags, labels, t = np.array(rows, np.int64).reshape(-1, 3).T
    return Steps(flags.astype(np.uint8), labels.astype(np.int32), t.copy(), patterns)


def generate_batches():
    """Yield the steps and the values of 6 batches. Every third label is late, and pattern "c" starts in batch 2."""
    rng = np.random.default_rng(0)
    for batch_index in range(6):
        patterns = PATTERNS[: 2 if batch_index < 2 else 3]
        rows, late_label_rows, values = [], [], []
        for t in range(50 * batch_index, 50 * (batch_index + 1)):
            label = t if t < 2 else rng.integers(len(patterns))
            values.append(label if rng.random() < 0.5 else rng.integers(5))
            if t % 3 == 2:
                rows.append((PENDING, -1, t))
                late_label_rows.append((LATE_LABEL, label, t))
            else:
                rows.append((LABELLED, label, t))
        yield create_steps(rows + late_label_rows, patterns), ValueBatch(np.array([values], float), {})


@pytest.mark.parametrize("declared_patterns", [(), PATTERNS[:2]])
@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_actions_equal_those_of_the_decider(rule, declared_patterns):
    plan = Plan(
        values=(Value("x", "category"),),
        extractions=(),
        characteristics=(CountedCharacteristic("x", terms=(Term(0),), smoothing=2),),
        tree_features=(),
        combiner=Combiner("fixed", "product"),
        rule=rule,
        patterns=declared_patterns,
        priors=None,
        seed=0,
        **LIMITS,
    )
    tracker, shard, decider = Tracker(plan), Shard(plan, 0, 1), Decider(plan)
    evaluator = create_evaluator(rule, declared_patterns)
    distinct_actions = set()
    for steps, values in generate_batches():
        expected = decider.decide_blocks(steps.patterns, shard.process_blocks(tracker.build_blocks(steps, values)))
        actions = evaluator.select_actions(steps, expected.posterior)
        assert len(actions) == np.count_nonzero(steps.flags & DECIDES)
        assert actions.tolist() == expected.action.tolist()
        distinct_actions.update(actions.tolist())
    assert len(distinct_actions) > 1


def test_loss_matrix_selects_the_minimum_risk_and_skips_late_labels():
    steps = create_steps([(PENDING, -1, 0), (LATE_LABEL, 0, 0), (LABELLED, 1, 1), (LABELLED, 2, 2)])
    # The risks of the three actions are (0.5, 1.7, 1.1), (1.4, 1.3, 1.1), and undefined.
    posteriors = np.array([[0.8, 0.1, 0.1], [0.5, 0.2, 0.3], [0.0, 0.0, 0.0]])
    assert create_evaluator(RULES["loss"]).select_actions(steps, posteriors).tolist() == [0, 2, -1]


def test_empty_batch_returns_no_actions():
    assert create_evaluator(RULES["loss"]).select_actions(create_steps([]), np.empty((0, 3))).tolist() == []


def test_failing_plugin_raises_plugin_error():
    evaluator = create_evaluator(Rule(plugin=lambda posterior: "unknown", patterns=PATTERNS))
    with pytest.raises(PluginError, match="'unknown' is not among its actions"):
        evaluator.select_actions(create_steps([(LABELLED, 0, 0)]), np.array([[1.0, 0.0, 0.0]]))
