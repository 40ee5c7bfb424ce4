"""The public path of `Outcomes`, the input of every metric."""

from postprob.schema.outcomes import Outcomes

__all__ = ["Outcomes"]
