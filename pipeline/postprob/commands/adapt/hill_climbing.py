"""Hill climbing over drafts: run each change on the search sample, and accept it if it lowers the objective.

    objective = mean(loss + _LOG_LOSS_WEIGHT * loss_range * log_loss) / mean(loss_range) + penalty

The log loss has far less variance than the user's loss, and separates models that make the same decisions. The penalty
on size and time favours the simpler model.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from postprob.commands.adapt.evaluation import Experiment
from postprob.commands.adapt.model_builder import ModelBuilder
from postprob.commands.adapt.model_draft import Component, ModelDraft
from postprob.schema.errors import ModelError
from postprob_primitives.jit import Array

_LOG_LOSS_WEIGHT = 0.5
_WARMUP_FRACTION = 0.25
"""The leading fraction of the sample that a model learns from without being scored."""
_RESOURCE_PENALTY = 0.001
"""The penalty for using the whole size limit, and again for using the whole time limit."""
_SELECTION_PENALTY = 1.0
"""The number of errors that each member of a join must prevent. Among thousands of joins, some fit by chance."""
_MIN_STANDARD_ERRORS = 0.5
_MIN_IMPROVEMENT = 1e-4
"""Unless it lowers the penalty, a change must improve the objective by this plus `_MIN_STANDARD_ERRORS`."""


@dataclass(frozen=True)
class SearchStep:
    """An accepted change, and the scores on the search sample after it. The field names are JSON keys."""

    experiment: int
    change: str
    characteristics: int
    loss: float
    log_loss: float


@dataclass(frozen=True)
class EvaluatedDraft:
    draft: ModelDraft
    experiment: Experiment
    objective_terms: Array
    """The contribution of each scored input, without the penalty."""
    penalty: float
    characteristic_count: int

    @property
    def objective(self) -> float:
        return float(self.objective_terms.mean()) + self.penalty


class DraftEvaluator:
    """Runs experiments, and counts them against a budget that all climbers share."""

    def __init__(
        self, builder: ModelBuilder, max_experiments: int, report_progress: Callable[[int, float], None]
    ) -> None:
        self.builder = builder
        self.max_experiments = max_experiments
        self.experiment_count = 0
        self._report_progress = report_progress

    @property
    def remaining_experiments(self) -> int:
        return self.max_experiments - self.experiment_count

    def evaluate_draft(self, draft: ModelDraft) -> EvaluatedDraft:
        experiment = self.builder.sample.run_experiment(self.builder.build_model(draft))
        self.experiment_count += 1
        self._report_progress(self.experiment_count, self.experiment_count / self.max_experiments)

        loss_ranges = experiment.loss_ranges
        losses = _skip_warmup(experiment.scores.loss + _LOG_LOSS_WEIGHT * loss_ranges * experiment.bounded_log_losses)
        usage = self.builder.estimate_draft_usage(draft)
        resource_penalty = _RESOURCE_PENALTY * (usage.size_utilization + usage.time_utilization)
        selection_penalty = _SELECTION_PENALTY * sum(map(_count_members, draft.components)) / len(losses)
        return EvaluatedDraft(
            draft=draft,
            experiment=experiment,
            objective_terms=losses / (loss_ranges.mean() or 1),
            penalty=resource_penalty + selection_penalty,
            characteristic_count=usage.characteristic_count,
        )


class HillClimber:
    def __init__(self, evaluator: DraftEvaluator, start: EvaluatedDraft) -> None:
        self._evaluator = evaluator
        self.best = start
        self.steps: list[SearchStep] = []
        self._visited_drafts: set[str] = set()
        self._importances: dict[str, float] = {}
        """By component name, the rise of the objective without the component. The oldest measurement is first."""

    @property
    def draft(self) -> ModelDraft:
        return self.best.draft

    @property
    def is_budget_exhausted(self) -> bool:
        """One experiment for each component is reserved for the final pruning."""
        return self._evaluator.remaining_experiments <= len(self.draft.components)

    def has_visited(self, draft: ModelDraft) -> bool:
        return repr(draft.build_tables()) in self._visited_drafts

    def get_importance(self, component: Component) -> float:
        return self._importances.get(component.name, 0.0)

    def try_draft(self, description: str, draft: ModelDraft, protected_name: str = "") -> bool:
        """Evaluate `draft`, and return whether it was accepted.

        A draft that exceeds the limits is shrunk first. The component `protected_name` may lose trees, but stays.
        """
        if self.is_budget_exhausted or self.has_visited(draft):
            return False
        self._visited_drafts.add(repr(draft.build_tables()))
        shrunk_draft = self._shrink_to_limits(draft, protected_name)
        if shrunk_draft is None:
            return False
        candidate = self._evaluator.evaluate_draft(shrunk_draft)
        if not self._is_improvement(candidate):
            return False
        if dropped_names := sorted(draft.component_names - shrunk_draft.component_names):
            description += f", and drop {'; '.join(dropped_names)}"
        self._accept_draft(description, candidate)
        return True

    def try_components(self, components: Iterable[Component], replaced_name: str | None = None) -> bool:
        """Add the best of `components`, in place of `replaced_name` if given, and return whether any was accepted.

        Each is tried on the same base draft, so that an earlier one cannot mask a better one.
        """
        previous_best = self.best
        previous_step_count = len(self.steps)
        base_draft = self.draft.remove_component(replaced_name) if replaced_name else self.draft
        added_name = None
        for component in components:
            if component.name in base_draft.component_names:
                continue
            description = f"replace {replaced_name} with {component.name}" if replaced_name else f"add {component.name}"
            if self.try_draft(description, base_draft.add_component(component), protected_name=component.name):
                added_name = component.name
        if added_name is None:
            return False
        del self.steps[previous_step_count:-1]
        removed_names = previous_best.draft.component_names - self.draft.component_names
        removed_importance = math.fsum(self._importances.pop(name, 0) for name in removed_names)
        self._importances[added_name] = previous_best.objective - self.best.objective + removed_importance
        return True

    def prune_components(self, max_count: int | None = None) -> None:
        """Try removing each of up to `max_count` components, starting with the oldest measurement of importance."""
        measurement_order = {name: index for index, name in enumerate(self._importances)}
        components = sorted(self.draft.components, key=lambda component: measurement_order.get(component.name, -1))
        for component in components[:max_count][: self._evaluator.remaining_experiments]:
            candidate = self._evaluator.evaluate_draft(self.draft.remove_component(component.name))
            self._importances.pop(component.name, None)
            if candidate.objective <= self.best.objective:
                self._accept_draft(f"drop {component.name}", candidate)
            else:
                self._importances[component.name] = candidate.objective - self.best.objective

    def _is_improvement(self, candidate: EvaluatedDraft) -> bool:
        margin = 0.0
        if candidate.penalty >= self.best.penalty:
            differences = self.best.objective_terms - candidate.objective_terms
            margin = _MIN_STANDARD_ERRORS * differences.std() / math.sqrt(len(differences)) + _MIN_IMPROVEMENT
        return bool(self.best.objective - candidate.objective > margin)

    def _shrink_to_limits(self, draft: ModelDraft, protected_name: str) -> ModelDraft | None:
        """Remove the least important components and trees until `draft` is within the limits, or return None."""
        try:
            while self._evaluator.builder.estimate_draft_usage(draft).exceeds_limits:
                shrinkable = [
                    component
                    for component in draft.components
                    if component.name != protected_name or component.copy_count > 1
                ]
                if not shrinkable:
                    return None
                draft = draft.shrink_component(min(shrinkable, key=self._estimate_marginal_importance))
        except ModelError:  # The proposal conflicts with the user's own characteristics.
            return None
        return draft

    def _estimate_marginal_importance(self, component: Component) -> float:
        """The n-th tree of a forest contributes about 1 / n^2 of the forest's importance."""
        return self.get_importance(component) / component.copy_count**2

    def _accept_draft(self, description: str, candidate: EvaluatedDraft) -> None:
        self.best = candidate
        scores = candidate.experiment.scores
        step = SearchStep(
            experiment=self._evaluator.experiment_count,
            change=description,
            characteristics=candidate.characteristic_count,
            loss=float(_skip_warmup(scores.loss).mean()),
            log_loss=float(_skip_warmup(scores.log_loss).mean()),
        )
        self.steps.append(step)


def _count_members(component: Component) -> int:
    return len(component.table["of"]) if component.table["kind"] == "joint" else 1


def _skip_warmup(values: Array) -> Array:
    return values[int(_WARMUP_FRACTION * len(values)) :]
