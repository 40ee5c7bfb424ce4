"""The search strategy: the order in which changes are proposed.

Hill climbing stops at a local optimum, so up to three climbers start: from joins, from multivariate components, and
from the user's own characteristics. After an exploration phase, only the best climber continues.
"""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from postprob.commands.adapt import proposals
from postprob.commands.adapt.candidate_features import build_candidate_features
from postprob.commands.adapt.hill_climbing import DraftEvaluator, HillClimber
from postprob.commands.adapt.model_draft import ModelDraft
from postprob.commands.adapt.screening import Join, JoinScreener

_JOINS_PER_ROUND = 6
_MULTIVARIATE_COMPONENTS_PER_ROUND = 2
_SETTING_CHANGES_PER_ROUND = 5
_REMOVALS_PER_ROUND = 3
_MAX_INITIAL_ADDITIONS = 2
"""The maximum number of multivariate components that are added to a climber's first draft before its rounds."""
_EXPLORATION_FRACTION = 0.4
"""The fraction of the experiments that is run before one climber is selected."""
_COMBINATION_SCREENING_INTERVAL = 5
"""The number of rounds between screenings of all pairs and triples, and before a rejected join is retried."""
_MAX_ROUNDS_WITHOUT_IMPROVEMENT = 6
_SIMILARITY_THRESHOLD = 0.5


class ModelSearch:
    def __init__(self, evaluator: DraftEvaluator) -> None:
        builder = evaluator.builder
        self._evaluator = evaluator
        self._builder = builder
        self._rng = random.Random(builder.start_model.seed)
        self._baseline = evaluator.evaluate_draft(ModelDraft((), {"kind": "learned"}))
        self._features = build_candidate_features(
            builder.start_model, builder.sample.batches, builder.columns, self._baseline.experiment.label_indices
        )
        self._screener = JoinScreener(self._features, self._rng)
        self._multivariate_components = list(
            proposals.propose_multivariate_components(builder.columns, builder.max_characteristics)
        )
        self._joins_by_name: dict[str, Join] = {}

    def find_best_climber(self) -> HillClimber:
        """Run the search, and return the climber that holds the best draft and the steps that led to it."""
        rounds_by_climber = self._start_climbers()
        for _ in zip(*rounds_by_climber.values(), strict=False):  # Each iteration runs one round of every climber.
            if self._evaluator.experiment_count >= _EXPLORATION_FRACTION * self._evaluator.max_experiments:
                break

        best_climber = min(rounds_by_climber, key=lambda climber: climber.best.objective)
        extra_components = cycle([*self._multivariate_components, *self._builder.start_draft.components])
        for _ in rounds_by_climber[best_climber]:
            for component in islice(extra_components, _MULTIVARIATE_COMPONENTS_PER_ROUND):
                best_climber.try_components([component])
        best_climber.prune_components()
        return best_climber

    def _start_climbers(self) -> dict[HillClimber, Iterator[None]]:
        """Give each climber its first draft, and return the iterators that run their remaining rounds."""
        join_climber = HillClimber(self._evaluator, self._baseline)
        multivariate_climber = HillClimber(self._evaluator, self._baseline)
        user_climber = HillClimber(self._evaluator, self._baseline)
        rounds_by_climber = {climber: self._run_rounds(climber) for climber in (join_climber, multivariate_climber)}
        start_draft = self._builder.start_draft
        if start_draft.components and user_climber.try_draft("start from the given model", start_draft):
            user_climber.prune_components()
            rounds_by_climber[user_climber] = self._run_rounds(user_climber)
        next(rounds_by_climber[join_climber], None)
        self._start_multivariate_climber(multivariate_climber)
        return rounds_by_climber

    def _start_multivariate_climber(self, climber: HillClimber) -> None:
        """Start from the best multivariate component, or from single columns if they score better, and extend that."""
        climber.try_components(self._multivariate_components)
        ranked_sources = self._screener.rank_sources(self._baseline.experiment)
        single_column_draft = proposals.build_single_column_draft(
            ranked_sources, self._builder.columns, self._builder.max_characteristics
        )
        if climber.try_draft("start from the columns alone", single_column_draft):
            del climber.steps[:-1]
            climber.prune_components()
        for _ in range(_MAX_INITIAL_ADDITIONS):
            if not climber.try_components(self._multivariate_components):
                break

    def _run_rounds(self, climber: HillClimber) -> Iterator[None]:
        """Yield after each round. A step that the caller adds during the yield counts for that round."""
        retry_round_by_join: dict[Join, int] = {}
        round_index = 0
        rounds_without_improvement = 0
        while rounds_without_improvement < _MAX_ROUNDS_WITHOUT_IMPROVEMENT and not climber.is_budget_exhausted:
            previous_step_count = len(climber.steps)
            self._try_joins(climber, round_index, retry_round_by_join)
            self._try_setting_changes(climber)
            if round_index % 2 == 1:
                self._try_combiner_changes(climber)
            if round_index > 0:
                climber.prune_components(_REMOVALS_PER_ROUND)
            yield
            round_index += 1
            if len(climber.steps) > previous_step_count:
                rounds_without_improvement = 0
            else:
                rounds_without_improvement += 1

    def _try_joins(self, climber: HillClimber, round_index: int, retry_round_by_join: dict[Join, int]) -> None:
        """Try adding the best screened joins. A rejected join is then tried in place of the most similar one."""
        current_names_by_join = {
            self._joins_by_name[component.name]: component.name
            for component in climber.draft.components
            if component.name in self._joins_by_name
        }
        include_combinations = round_index % _COMBINATION_SCREENING_INTERVAL == 0
        eligible_joins = [
            join
            for join in self._screener.rank_joins(climber.best.experiment, current_names_by_join, include_combinations)
            if join not in current_names_by_join and retry_round_by_join.get(join, 0) <= round_index
        ]
        for join in islice(self._select_dissimilar_joins(eligible_joins), _JOINS_PER_ROUND):
            component = proposals.build_join_component(join, self._features)
            self._joins_by_name[component.name] = join
            retry_round_by_join[join] = round_index + _COMBINATION_SCREENING_INTERVAL
            if climber.try_components([component]) or not current_names_by_join:
                continue
            nearest_join = max(current_names_by_join, key=lambda other: self._compute_similarity(join, other))
            nearest_name = current_names_by_join[nearest_join]
            is_similar = self._compute_similarity(join, nearest_join) > _SIMILARITY_THRESHOLD
            if is_similar and nearest_name in climber.draft.component_names:
                climber.try_components([component], replaced_name=nearest_name)

    def _select_dissimilar_joins(self, joins: Sequence[Join]) -> Iterator[Join]:
        selected: list[Join] = []
        for join in joins:
            if all(self._compute_similarity(join, other) < _SIMILARITY_THRESHOLD for other in selected):
                selected.append(join)
                yield join

    def _compute_similarity(self, join: Join, other: Join) -> float:
        """Return the Jaccard index of the sources of two joins."""
        sources = {self._features[index].source for index in join}
        other_sources = {self._features[index].source for index in other}
        return len(sources & other_sources) / len(sources | other_sources)

    def _try_setting_changes(self, climber: HillClimber) -> None:
        """Try one new setting on each of a few components, which are sampled by the square root of their importance."""
        if not climber.draft.components:
            return
        for _ in range(_SETTING_CHANGES_PER_ROUND):
            draft = climber.draft
            weights = [math.sqrt(max(climber.get_importance(component), 1e-9)) for component in draft.components]
            [component] = self._rng.choices(draft.components, weights)
            for description, changed_component in proposals.propose_setting_changes(component, self._rng):
                changed_draft = draft.add_component(changed_component)
                if not climber.has_visited(changed_draft):
                    climber.try_draft(description, changed_draft, protected_name=component.name)
                    break

    def _try_combiner_changes(self, climber: HillClimber) -> None:
        """Try changes to the combiner until one is accepted."""
        for description, draft in proposals.propose_combiner_changes(climber.draft):
            if climber.try_draft(description, draft):
                break
