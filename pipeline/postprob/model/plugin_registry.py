"""The registry of users' characteristics, combiners and decision rules. `plugins.py` has the decorators."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from postprob.schema.errors import ModelError, suggest_names
from postprob_actors.plugin_errors import PLUGIN_FAILURES

PluginRole = Literal["characteristic", "combiner", "rule"]
ENTRY_POINT_GROUP = "postprob.plugins"


@dataclass(frozen=True)
class Plugin:
    implementation: Callable[..., Any]
    version: str
    value_type: Literal["category", "number"] = "category"
    """The type of a characteristic's values."""
    takes_arrow: bool = False
    """Whether a characteristic's function takes Arrow arrays instead of NumPy arrays."""


_registry: dict[tuple[PluginRole, str], Plugin] = {}


def register_plugin(role: PluginRole, kind: str, plugin: Plugin) -> None:
    _registry[role, kind] = plugin


def find_plugin(role: PluginRole, kind: str, built_in_kinds: Iterable[str] = ()) -> Plugin:
    """Return the registered plug-in, after loading any installed entry point that is named `kind`.

    If there is none, the `ModelError` suggests similar names from the registry and from `built_in_kinds`.
    """
    if (role, kind) not in _registry:
        _load_entry_points(kind)
    if (role, kind) not in _registry:
        registered_kinds = [other_kind for other_role, other_kind in _registry if other_role == role]
        suggestion = suggest_names(kind, [*built_in_kinds, *registered_kinds])
        remedy = f"{suggestion} For a kind of your own, give its file as --plugin."
        raise ModelError(f'there is no {role} of the kind "{kind}"', remedy.strip())
    return _registry[role, kind]


def _load_entry_points(name: str) -> None:
    from importlib.metadata import entry_points  # Imported lazily to shorten start-up.

    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        try:
            entry_point.load()
        except PLUGIN_FAILURES as error:
            problem = f"the plug-in {entry_point.value} cannot be loaded: {error!r}"
            raise ModelError(problem, "Repair or reinstall its package.") from error
