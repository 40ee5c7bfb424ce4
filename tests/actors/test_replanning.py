"""When a new column extends the plan, `adopt_state` must be equivalent to exporting and restoring the state."""

from collections import deque

import numpy as np
import pytest

from postprob import Recognizer
from postprob_actors.extractor.tracker import Tracker
from postprob_actors.shard import Shard

KEYED_MODEL = {"preset": "bayes", "extend": True, "characteristic": [{"kind": "earlier", "key": "c0"}]}
LABEL_DELAY = 3


def compute_posteriors(model, **options):
    """Run a stream with late labels, in which new columns and patterns keep appearing."""
    rng = np.random.default_rng(0)
    pending = deque()
    posteriors = []
    with Recognizer(model, **options) as recognizer:
        for t in range(700):
            label = int(rng.integers(2 + t // 200))
            row = {f"n{k}": rng.normal(label) for k in range(1 + t // 60)}
            row |= {f"c{k}": f"v{rng.integers(300) * label}" for k in range(1 + t // 90)}
            decision = recognizer.decide(row)
            posteriors.append(decision.posterior)
            pending.append((decision, label))
            if len(pending) > LABEL_DELAY:
                recognizer.label(*pending.popleft())
    return posteriors


def restore_exported_state(actor, previous):
    actor.restore_state(dict(previous.export_state()))


@pytest.mark.parametrize("model", ["auto", KEYED_MODEL])
@pytest.mark.parametrize("options", [{}, {"memory": "64kB"}, {"shards": 3}])
def test_adopting_state_equals_exporting_and_restoring_it(model, options, monkeypatch):
    adopted_posteriors = compute_posteriors(model, **options)
    monkeypatch.setattr(Tracker, "adopt_state", restore_exported_state)
    monkeypatch.setattr(Shard, "adopt_state", restore_exported_state)
    assert compute_posteriors(model, **options) == adopted_posteriors
