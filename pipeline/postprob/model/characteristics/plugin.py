"""Every kind that is not built in: the value comes from a function or a class that a user registered."""

from pydantic import JsonValue

from postprob.model.characteristics.base import KINDS, BinnedKind
from postprob.model.planning_context import Part, PlanningContext, create_exact_part
from postprob.model.plugin_registry import Plugin, find_plugin


class PluginCharacteristic(BinnedKind):
    kind: str
    columns: list[str] = []
    settings: dict[str, JsonValue] = {}
    """The keyword arguments of the plug-in."""

    def list_dependencies(self) -> list[str]:
        return list(self.columns)

    def get_plugin_versions(self) -> dict[str, str]:
        return {self.kind: self._find_plugin().version}

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        plugin = self._find_plugin()
        name = self.get_name()
        [value_index] = context.values.add_extracted(
            "own-ordered" if isinstance(plugin.implementation, type) else "own",
            self.columns,
            [name],
            plugin.value_type,
            name=name,
            code=plugin.implementation,
            settings=self.settings,
            arrow=plugin.takes_arrow,
        )
        if plugin.value_type == "number":
            return [context.create_binned_part(value_index, self.bins)]
        return [create_exact_part(value_index)]

    def _find_plugin(self) -> Plugin:
        return find_plugin("characteristic", self.kind, built_in_kinds=KINDS)
