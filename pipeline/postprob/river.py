"""The public path of the River adapter."""

from postprob.interfaces.river import PostprobClassifier

__all__ = ["PostprobClassifier"]
