"""The top-level keys of a model file, and its `[combiner]` and `[decision]` tables. See docs/model-files.md."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from postprob.model.characteristics import AnyCharacteristic
from postprob.model.fields import NonNegativeFloat, PseudoCount, StrictModel
from postprob.model.limits import limit_magnitude
from postprob.model.probabilities import ByName, Probabilities, Probability
from postprob.schema.columns import ColumnKind
from postprob.schema.errors import ModelError
from postprob.schema.names import MAX_PATTERN_COUNT, canonicalize_name
from postprob_actors.text.functions import CURRENT_TEXT_FUNCTIONS, TextFunctions

Preset = Literal["auto", "bayes", "richards"]
LossTable = ByName[ByName[Annotated[float, Field(ge=-1e15, le=1e15)]]]
Weight = Annotated[float, Field(ge=0, le=1000), limit_magnitude(1e-5, 1000)]
"""Weighted evidence is summed in fixed point, which would round the evidence of a smaller weight to 0."""

BUILT_IN_COMBINERS = ("homogeneity", "product", "sum", "learned")
_MAX_MINIMAX_TABLE_SIZE = 1 << 14
"""The search for the least favourable prior reads the loss table 48 times for each sampled label."""
_BYTES_PER_UNIT = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_MUTUALLY_EXCLUSIVE_DECISION_KEYS = (
    ("loss", "value", "likelihood_ratio"),
    ("priors", "minimax", "likelihood_ratio"),
    ("kind", "minimax", "likelihood_ratio"),
    ("loss", "value", "actions"),
)


class CombinerSettings(StrictModel):
    kind: str
    """One of `BUILT_IN_COMBINERS`, or a plug-in's kind."""
    smoothing: PseudoCount = 2
    weights: dict[str, Weight | ByName[Weight]] = {}
    cap: Annotated[int, Field(ge=1, le=1 << 20)] = 4096
    rate: Annotated[float, Field(gt=0, le=100), limit_magnitude(1e-12, 100)] = 1
    settings: dict[str, JsonValue] = {}


class LikelihoodRatioSettings(StrictModel):
    pattern: str
    threshold: NonNegativeFloat


class WarmupSettings(StrictModel):
    """Take `action` until `labels` labels are learned."""

    labels: Annotated[int, Field(ge=1), limit_magnitude(1, 1 << 62)]
    action: str


class DecisionSettings(StrictModel):
    loss: LossTable | None = None
    value: LossTable | None = None
    reject_below: Probability = 0
    reject: str = "reject"
    priors: Probabilities | None = None
    minimax: bool = False
    likelihood_ratio: LikelihoodRatioSettings | None = None
    first: WarmupSettings | None = None
    kind: str | None = None
    """A plug-in rule, which may take `actions` that are not patterns."""
    actions: list[str] = []
    settings: dict[str, JsonValue] = {}

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        for exclusive_keys in _MUTUALLY_EXCLUSIVE_DECISION_KEYS:
            given_keys = [key for key in exclusive_keys if getattr(self, key)]
            if len(given_keys) > 1:
                raise ModelError(f"has both {given_keys[0]} and {given_keys[1]}", "Keep one of them.")
        if (self.actions or self.settings) and not self.kind:
            raise ModelError("has actions or settings, but no kind", "They are for a rule of your own: name its kind.")
        return self

    @property
    def has_fixed_patterns(self) -> bool:
        """Whether the rule is valid only for the patterns that are known when it is built."""
        return any(self.list_pattern_tables()) or self.minimax or self.likelihood_ratio is not None

    def check_minimax_size(self, pattern_count: int) -> None:
        action_count = len(self.loss or self.value or ()) or pattern_count
        if self.minimax and action_count * pattern_count > _MAX_MINIMAX_TABLE_SIZE:
            raise ModelError(
                f"decision.minimax cannot be used with {action_count:,} actions and {pattern_count:,} patterns",
                f"Their product may be at most {_MAX_MINIMAX_TABLE_SIZE:,}. Set decision.priors instead.",
            )

    def list_pattern_tables(self) -> Iterator[Mapping[str, Any]]:
        """Yield each table that must have an entry for every pattern."""
        yield from (self.loss or self.value or {}).values()
        if self.priors:
            yield self.priors


class Model(StrictModel):
    text_functions: ClassVar[TextFunctions] = CURRENT_TEXT_FUNCTIONS
    """How the arithmetic version that parsed the model hashes its `known` values and its inputs."""
    has_limits: ClassVar[bool] = True
    """Whether the limits of `limits.py` apply."""

    label: str = "label"
    id: str | None = None
    ignore: list[str] = []
    audit: list[str] = []
    delay: Annotated[int, Field(ge=0, le=1 << 40)] = 0
    time: str | None = None
    known_at: str | None = None
    columns: dict[str, ColumnKind] = {}
    patterns: Annotated[list[str], Field(max_length=MAX_PATTERN_COUNT)] = []
    priors: Probabilities | None = None
    preset: Preset | None = None
    extend: bool = False
    characteristic: list[AnyCharacteristic] = []
    combiner: CombinerSettings
    decision: DecisionSettings = DecisionSettings.model_construct()
    memory: Annotated[int, Field(ge=1 << 16, le=1 << 44)] = 1 << 30
    horizon: Annotated[int, Field(ge=1, le=1 << 30)] = 1_000_000
    seed: Annotated[int, Field(ge=0, lt=1 << 32)] = 0

    @field_validator("memory", mode="before")
    @classmethod
    def _parse_byte_size(cls, size: Any) -> Any:
        if not isinstance(size, str):
            return size
        match = re.fullmatch(r"\s*(?P<number>\d{1,15}(?:\.\d+)?)\s*(?P<unit>[kmgt]?)(?:i?b)?\s*", size.lower())
        if not match:
            raise ModelError(f'is "{size}", which is not a size', "Write it as 512kB, 64MB or 2GB.")
        return int(float(match["number"]) * _BYTES_PER_UNIT[match["unit"]])

    @field_validator("patterns", mode="before")
    @classmethod
    def _canonicalize_patterns(cls, patterns: Any) -> Any:
        return list(dict.fromkeys(map(canonicalize_name, patterns))) if isinstance(patterns, list) else patterns

    @model_validator(mode="after")
    def _check_delay_keys(self) -> Self:
        if (self.time is None) != (self.known_at is None):
            remedy = "Name both columns (--time and --known-at), or neither."
            raise ModelError("has only one of time and known_at", remedy)
        if self.delay and self.time:
            raise ModelError("has both delay and known_at", "Keep one of them.")
        return self

    @property
    def uses_preset_characteristics(self) -> bool:
        return self.extend or not self.characteristic

    def list_pattern_tables(self) -> Iterator[Mapping[str, Any]]:
        """Yield each table that must have an entry for every pattern, except those of `decision`."""
        if self.priors:
            yield self.priors
        for characteristic in self.characteristic:
            yield from characteristic.list_pattern_tables()
        yield from (weight for weight in self.combiner.weights.values() if isinstance(weight, dict))
