"""The result of deciding on one input."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from postprob.model.rules import Rule


@dataclass(slots=True)
class Decision:
    action: str | None
    """None if the model has no information yet, as before the first label."""
    posterior: dict[str, float]
    """The probability of each known pattern. Empty if the model has no information yet."""
    t: int | None = None
    """The input's index in the run, from 0. None for a prediction."""
    id: str | None = None
    receipt: str | None = None
    """The log's head just after this decision. `postprob verify --head` accepts it permanently."""
    _rule: Rule = field(default=Rule(), repr=False, compare=False)
    _adjusted_posterior: Sequence[float] = field(default=(), repr=False, compare=False)
    """The posterior under the priors that the rule assumes. Empty if that is `posterior`."""

    @property
    def risk(self) -> dict[str, float]:
        """The expected loss of each action, under the rule's priors. Without a loss table, an error costs 1."""
        if not self.posterior:
            return {}
        rule = self._rule.align_to_patterns(tuple(self.posterior))
        probabilities = self._adjusted_posterior or list(self.posterior.values())
        if rule.loss is not None:
            return dict(zip(rule.actions, (rule.loss @ probabilities).tolist(), strict=True))
        risk = {pattern: 1 - probability for pattern, probability in zip(self.posterior, probabilities, strict=True)}
        if rule.reject_below:
            risk[rule.actions[rule.reject]] = 1 - rule.reject_below
        return risk


def build_posterior(patterns: Sequence[str], probabilities: Sequence[float]) -> dict[str, float]:
    """Key `probabilities` by pattern. A row of zeros, which means no posterior, gives an empty dict."""
    return dict(zip(patterns, probabilities, strict=False)) if any(probabilities) else {}
