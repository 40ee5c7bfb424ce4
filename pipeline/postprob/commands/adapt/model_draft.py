"""The part of a model that the search varies: a combiner, and characteristics that are added and removed singly."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from postprob.model.characteristics import Characteristic

Table = Mapping[str, Any]
"""A table of a model file."""


@dataclass(frozen=True)
class Component:
    """A named `[[characteristic]]` table, with the named tables that it refers to."""

    table: Table
    dependencies: tuple[Table, ...] = ()
    """In topological order."""

    @property
    def name(self) -> str:
        return str(self.table["name"])

    @property
    def copy_count(self) -> int:
        """The number of trees in a forest, or 1 for any other kind."""
        return int(self.table.get("copies", 1))

    def replace_settings(self, **settings: Any) -> Self:
        return replace(self, table={**self.table, **settings})


_PATTERN_FREQUENCIES = Component({"name": "pattern frequencies", "kind": "joint", "of": []})
"""The placeholder in a draft without components, since a model file without characteristics means `auto`."""


@dataclass(frozen=True)
class ModelDraft:
    """An immutable draft: the methods that change it return a copy."""

    components: tuple[Component, ...]
    combiner: Table

    @property
    def component_names(self) -> set[str]:
        return {component.name for component in self.components}

    def add_component(self, component: Component) -> Self:
        """Append `component`, or replace the component that has its name."""
        components_by_name = {existing.name: existing for existing in self.components}
        components_by_name[component.name] = component
        return replace(self, components=tuple(components_by_name.values()))

    def remove_component(self, name: str) -> Self:
        return replace(self, components=tuple(component for component in self.components if component.name != name))

    def shrink_component(self, component: Component) -> Self:
        """Remove one tree if `component` is a forest of several, and otherwise the whole component."""
        if component.copy_count > 1:
            return self.add_component(component.replace_settings(copies=component.copy_count - 1))
        return self.remove_component(component.name)

    def build_tables(self) -> dict[str, Any]:
        """Return the `combiner` and `characteristic` keys of a model file."""
        components = self.components or (_PATTERN_FREQUENCIES,)
        tables_by_name = {
            table["name"]: {**table, "count": False} for component in components for table in component.dependencies
        }
        tables_by_name |= {component.name: dict(component.table) for component in components}
        combiner = dict(self.combiner)
        weights = {name: weight for name, weight in combiner.pop("weights", {}).items() if name in tables_by_name}
        if weights:
            combiner["weights"] = weights
        return {"combiner": combiner, "characteristic": list(tables_by_name.values())}


BLIND_DRAFT = ModelDraft((), {"kind": "product"})
"""The baseline that reads no input, and predicts from the pattern frequencies alone."""


def convert_to_components(specs: Sequence[Characteristic], tree_inputs: Iterable[Table]) -> list[Component]:
    """Return a component for each of `specs` that is counted. `tree_inputs` become the dependencies of any forest."""
    components: dict[str, Component] = {}
    for spec in specs:
        table = {"name": spec.get_name(), "kind": spec.kind} | spec.model_dump(mode="json", exclude_defaults=True)
        dependencies: list[Table] = []
        if spec.kind == "trees":
            dependencies += tree_inputs
        for name in spec.list_dependencies():
            if name in components:
                dependencies += [*components[name].dependencies, components[name].table]
        components[spec.get_name()] = Component(table, tuple(dependencies))
    return [component for component in components.values() if component.table.get("count", True)]
