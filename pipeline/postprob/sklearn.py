"""The public path of the scikit-learn adapter."""

from postprob.interfaces.sklearn import PostprobClassifier

__all__ = ["PostprobClassifier"]
