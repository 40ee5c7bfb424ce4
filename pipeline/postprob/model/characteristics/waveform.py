"""The `waveform` kind: a code for the energy, the zero crossings and each spectral band of each time slice."""

from typing import Annotated, Literal

from pydantic import Field

from postprob.model.characteristics.base import BinnedKind
from postprob.model.planning_context import Part, PlanningContext


class Waveform(BinnedKind):
    example = [{"kind": "waveform", "column": "sound", "slices": 2, "bands": 3, "frame": 16, "levels": 4}]

    kind: Literal["waveform"]
    column: str
    slices: Annotated[int, Field(ge=1, le=64)] = 5
    bands: Annotated[int, Field(ge=1, le=64)] = 10
    frame: Literal[16, 32, 64, 128, 256, 512, 1024, 2048, 4096] = 256
    """The number of samples in a frame."""

    def list_dependencies(self) -> list[str]:
        return [self.column]

    def plan_parts(self, context: PlanningContext) -> list[Part]:
        context.check_column_kind(self.column, "array")
        features = ["energy", "crossings", *(f"band {band + 1}" for band in range(self.bands))]
        suffixes = [f", slice {index + 1} {feature}" for index in range(self.slices) for feature in features]
        value_names = [self.get_name() + suffix for suffix in suffixes]
        value_indices = context.values.add_extracted(
            "waveform", [self.column], value_names, "number", slices=self.slices, bands=self.bands, frame=self.frame
        )
        return [
            context.create_binned_part(value_index, self.bins, suffix)
            for value_index, suffix in zip(value_indices, suffixes, strict=True)
        ]
