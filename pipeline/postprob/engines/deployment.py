"""The options that select and size an engine."""

import os
from dataclasses import dataclass, replace

from postprob.engines.base import Engine
from postprob.schema.errors import InputError

_MAX_VALUE_BY_OPTION = {"shards": 1024, "extractors": 1024, "batch_size": 1 << 24}
_MAX_PER_CORE_SHARD_COUNT = 4


@dataclass(frozen=True)
class Deployment:
    """Where, and with how much parallelism, a model runs. No field affects any result, and None selects a default."""

    engine: str = "local"
    address: str | None = None
    shards: int | None = None
    extractors: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if self.engine not in ("local", "ray"):
            raise InputError(f'there is no engine named "{self.engine}"', "Choose local or ray.")
        if self.address and self.engine != "ray":
            raise InputError("address applies only to the Ray engine", "Add --engine ray.")
        for option, max_value in _MAX_VALUE_BY_OPTION.items():
            value = getattr(self, option)
            if value is not None and not 1 <= value <= max_value:
                raise InputError(f"{option} cannot be {value}", f"Specify a number from 1 to {max_value:,}.")

    def with_shard_per_core(self) -> "Deployment":
        """Return a copy in which the local engine defaults to one shard for each core.

        This suits large batches of a model whose cost is mostly in the shards. Single events are faster with one shard.
        """
        if self.shards or self.engine != "local":
            return self
        return replace(self, shards=min(os.cpu_count() or 1, _MAX_PER_CORE_SHARD_COUNT))

    def start_engine(self) -> Engine:
        """Import and start the selected engine. The caller must close it."""
        if self.engine == "ray":
            from postprob.engines.ray import RayEngine

            return RayEngine(self)
        from postprob.engines.local import LocalEngine

        return LocalEngine(self)
