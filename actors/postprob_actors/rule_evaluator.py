"""Apply a decision rule to posteriors that are already known, such as those in a run's log."""

import numpy as np

from postprob_actors.decider.decider import concatenate_decisions
from postprob_actors.decider.rules import ActionSelector
from postprob_actors.extractor.tracker import Tracker
from postprob_actors.messages import DECIDES, Steps, ValueBatch
from postprob_actors.plan import Combiner, Plan, Rule
from postprob_primitives import allocation
from postprob_primitives.jit import Array


class RuleEvaluator:
    """Selects the actions that the decider would select under `rule`, without extractors, shards or a combiner.

    A rule can depend on the pattern frequencies, the label count and the pending inputs, so the evaluator must receive
    every event of the run, in order.

    `rule.patterns` lists all patterns of the run by pattern index, starting with the model's `declared_patterns`.
    `priors`, `memory` and `horizon` are those of the model that computed the posteriors.
    """

    def __init__(
        self,
        rule: Rule,
        *,
        declared_patterns: tuple[str, ...],
        priors: tuple[float, ...] | None,
        memory: int,
        horizon: int,
    ) -> None:
        plan = Plan(
            values=(),
            extractions=(),
            characteristics=(),
            tree_features=(),
            combiner=Combiner("fixed"),
            rule=rule,
            patterns=declared_patterns,
            priors=priors,
            memory=memory,
            horizon=horizon,
            seed=0,
        )
        self._patterns = rule.patterns
        self._tracker = Tracker(plan)
        self._action_selector = ActionSelector(plan)

    def select_actions(self, steps: Steps, posteriors: Array) -> Array:
        """Return an index into `rule.list_actions(rule.patterns)` for each row of `posteriors`, or -1 for no decision.

        `posteriors` has a row for each row of `steps` that has the DECIDES flag. It may omit the patterns that are
        not yet seen.
        """
        pattern_count = len(self._patterns)
        block_decisions = []
        start = 0
        for block in self._tracker.build_blocks(steps, ValueBatch(np.empty((0, len(posteriors))), {})):
            rows = block.rows
            is_deciding = rows.flags & DECIDES > 0
            stop = start + int(is_deciding.sum())
            posterior = np.zeros((len(is_deciding), pattern_count))
            # A slice is much faster than a mask, and most blocks have no late labels.
            target_rows = slice(None) if stop - start == len(posterior) else is_deciding
            posterior[target_rows, : posteriors.shape[1]] = posteriors[start:stop]
            if rows.frequencies.shape != posterior.shape:
                rows.frequencies = allocation.resize_array(rows.frequencies, posterior.shape)
            block_decisions.append((rows, self._action_selector.select_actions(rows, posterior, self._patterns)))
            start = stop
        return concatenate_decisions(block_decisions, pattern_count).action
