"""The decider: a combiner f computes the posterior, and a decision rule D selects the action."""
