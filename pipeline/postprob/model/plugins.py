"""The public functions that register users' own characteristics, combiners and decision rules.

A model or a log only names a kind. Its code is registered by one of these decorators, which runs in the user's
program, in a file given as `--plugin`, or in a module that an installed package lists as an entry point.
"""

import os
import runpy
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar

from postprob.model.plugin_registry import Plugin, PluginRole, register_plugin
from postprob.schema.errors import ModelError
from postprob_actors.plugin_errors import PLUGIN_FAILURES

Implementation = TypeVar("Implementation", bound=Callable[..., Any])


def characteristic(
    kind: str, *, version: str = "1", gives: Literal["category", "number"] = "category", arrow: bool = False
) -> Callable[[Implementation], Implementation]:
    """Register a characteristic.

    A function is stateless: it takes a NumPy array for each column (an Arrow array with `arrow`) and returns
    a value for each row. A class is stateful: its instance returns `value(*cells)` for each input in order, and
    may define `observe(*cells)` and `learn(label, *cells)`. Change `version` whenever the results change.
    """
    return _create_decorator("characteristic", kind, version, value_type=gives, takes_arrow=arrow)


def combiner(kind: str, *, version: str = "1") -> Callable[[Implementation], Implementation]:
    """Register `f(a, prior)`, which returns each pattern's weight. `a` has a row of a_ji for each characteristic."""
    return _create_decorator("combiner", kind, version)


def rule(kind: str, *, version: str = "1") -> Callable[[Implementation], Implementation]:
    """Register `D(posterior)`, which takes a dict keyed by pattern and returns an action's name, or None."""
    return _create_decorator("rule", kind, version)


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run a Python file, so that its decorators register what it defines."""
    try:
        runpy.run_path(os.fspath(path), run_name="postprob_plugin")
    except PLUGIN_FAILURES as error:
        raise ModelError(f"the plug-in {path} cannot be loaded: {error!r}", "Check the path and the file.") from error


def _create_decorator(
    role: PluginRole, kind: str, version: str, **plugin_fields: Any
) -> Callable[[Implementation], Implementation]:
    if not isinstance(kind, str):
        raise TypeError(f'give the {role} a name: @postprob.{role}("its kind")')
    if kind in _get_reserved_kinds(role):
        raise ModelError(f'"{kind}" is a built-in kind of {role}', "Give your plug-in another name.")

    def register_implementation(implementation: Implementation) -> Implementation:
        register_plugin(role, kind, Plugin(implementation, version, **plugin_fields))
        return implementation

    return register_implementation


def _get_reserved_kinds(role: PluginRole) -> Collection[str]:
    # These imports are lazy because every command imports this module, and some do not need Pydantic.
    from postprob.model.characteristics import RESERVED_KINDS
    from postprob.model.schema import BUILT_IN_COMBINERS

    if role == "characteristic":
        return RESERVED_KINDS
    return BUILT_IN_COMBINERS if role == "combiner" else ()
