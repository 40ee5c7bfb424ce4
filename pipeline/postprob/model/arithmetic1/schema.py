"""The model of a stored run. It has the same keys as a new model, but none of the limits of `limits.py`."""

from typing import TYPE_CHECKING

from postprob.model.arithmetic1.text import TEXT_FUNCTIONS
from postprob.model.characteristics import RESERVED_KINDS, build_tagged_union
from postprob.model.schema import Model


class Model1(Model):
    text_functions = TEXT_FUNCTIONS
    has_limits = False

    if not TYPE_CHECKING:  # Any other kind is a plug-in's, even if a later release has a built-in kind of that name.
        characteristic: list[build_tagged_union(RESERVED_KINDS)] = []
