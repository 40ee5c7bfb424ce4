"""Complete a draft with the user's settings to make a model, and measure it against the size and time limits."""

from dataclasses import dataclass
from typing import Any

from postprob.commands.adapt.evaluation import SearchSample
from postprob.commands.adapt.model_draft import BLIND_DRAFT, ModelDraft, convert_to_components
from postprob.commands.adapt.proposals import build_tree_inputs
from postprob.model.cost_estimate import estimate_model_cost
from postprob.model.loading import parse_model
from postprob.model.planner import Planner
from postprob.model.schema import Model
from postprob.schema.errors import InputError

_SEARCHED_KEYS = {"preset", "extend", "characteristic", "combiner"}


@dataclass(frozen=True)
class ResourceUsage:
    characteristic_count: int
    relative_time: float
    """The estimated time per event, as a fraction of that of `auto`."""
    size_utilization: float
    """`characteristic_count` as a fraction of its limit."""
    time_utilization: float
    """`relative_time` as a fraction of its limit, or 0 if there is no limit."""

    @property
    def exceeds_limits(self) -> bool:
        return self.size_utilization > 1 or self.time_utilization > 1


class ModelBuilder:
    def __init__(self, sample: SearchSample, start_model: Model, max_characteristics: int, min_speedup: float) -> None:
        self.sample = sample
        self.start_model = start_model
        self.max_characteristics = max_characteristics
        self._min_speedup = min_speedup

        excluded_columns = {*start_model.ignore, *start_model.audit, start_model.known_at}
        self.columns = {name: sample.columns[name] for name in sorted(sample.columns.keys() - excluded_columns)}
        """The columns that a characteristic may read."""
        self._column_kinds = {name: column.kind for name, column in self.columns.items() if column.kind != "array"}
        user_settings = start_model.model_dump(mode="json", exclude=_SEARCHED_KEYS, exclude_defaults=True)
        self._settings = {"label": start_model.label} | user_settings

        self.blind_model = self.build_model(BLIND_DRAFT)
        self._pattern_count = len(sample.compute_outcomes(self.blind_model)[-1].patterns)
        auto_model = parse_model(self._settings)
        self._auto_event_cost = estimate_model_cost(auto_model, self.columns, self._pattern_count).event_cost
        self._check_speedup_is_attainable()

        components = convert_to_components(start_model.characteristic, build_tree_inputs(self.columns))
        combiner = start_model.combiner.model_dump(mode="json", exclude_defaults=True)
        self.start_draft = ModelDraft(tuple(components), combiner)
        """The characteristics that `start_model` lists itself, without those of a preset."""

    def build_tables(self, draft: ModelDraft) -> dict[str, Any]:
        """Return a whole model file. It declares the columns that it reads, so that other data get the same kinds."""
        tables = self._settings | draft.build_tables()
        required_columns = set(Planner(parse_model(tables)).required_columns)
        column_kinds = {name: kind for name, kind in self._column_kinds.items() if name in required_columns}
        if column_kinds:
            tables["columns"] = self.start_model.columns | column_kinds
        return tables

    def build_model(self, draft: ModelDraft) -> Model:
        return parse_model(self.build_tables(draft))

    def estimate_draft_usage(self, draft: ModelDraft) -> ResourceUsage:
        model = parse_model(self._settings | draft.build_tables() | {"columns": self._column_kinds})
        return self.estimate_model_usage(model)

    def estimate_model_usage(self, model: Model) -> ResourceUsage:
        estimate = estimate_model_cost(model, self.columns, self._pattern_count)
        relative_time = estimate.event_cost / self._auto_event_cost
        return ResourceUsage(
            characteristic_count=estimate.characteristic_count,
            relative_time=relative_time,
            size_utilization=estimate.characteristic_count / self.max_characteristics,
            time_utilization=relative_time * self._min_speedup,
        )

    def _check_speedup_is_attainable(self) -> None:
        min_usage = self.estimate_draft_usage(BLIND_DRAFT)
        if min_usage.time_utilization > 1:
            raise InputError(
                f"on these data no model is {self._min_speedup:g} times as quick as auto",
                f"Set --speedup below {1 / min_usage.relative_time:.1f}, or to 0 for no time limit.",
            )
