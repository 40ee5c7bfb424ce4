"""The kinds of `[[characteristic]]` table, with one module and one class for each kind.

Every module of this package is imported here, so a new module needs no registration. `base.py` has the interface.
"""

import pkgutil
from collections.abc import Collection
from functools import reduce
from importlib import import_module
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Discriminator, Tag

from postprob.model.characteristics.base import KINDS, Characteristic
from postprob.model.characteristics.plugin import PluginCharacteristic
from postprob.model.fields import StrictModel

__all__ = [
    "KINDS",
    "PLUGIN_TAG",
    "RESERVED_KINDS",
    "AnyCharacteristic",
    "Characteristic",
    "PluginCharacteristic",
    "StrictModel",
    "build_tagged_union",
]

PLUGIN_TAG = "<plug-in>"
"""Stands for every kind that is not built in, in the location of a Pydantic validation error."""
RESERVED_KINDS = frozenset(
    {"category", "number", "time", "words", "joint", "earlier", "difference", "run"}
    | {"waveform", "image", "gaussian", "trees"}
)
"""The kinds of release 0.1.0. A plug-in may have the name of a later kind, because a stored run may use such a one."""

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def build_tagged_union(built_in_kinds: Collection[str]) -> Any:
    """Build the field type that validates a table with the class that its `kind` selects, or else as a plug-in's."""

    def get_union_tag(table: Any) -> str:
        kind = table.get("kind") if isinstance(table, dict) else getattr(table, "kind", None)
        return kind if isinstance(kind, str) and kind in built_in_kinds else PLUGIN_TAG

    classes = {kind: KINDS[kind] for kind in sorted(built_in_kinds)} | {PLUGIN_TAG: PluginCharacteristic}
    members = [Annotated[kind_class, Tag(tag)] for tag, kind_class in classes.items()]
    return Annotated[reduce(or_, members), Discriminator(get_union_tag)]


if TYPE_CHECKING:
    AnyCharacteristic = Characteristic
else:
    AnyCharacteristic = build_tagged_union(KINDS)
