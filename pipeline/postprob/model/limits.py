"""The limits within which a new model computes meaningful posteriors in bounded memory.

A stored run's model is exempt, because it must replay however extreme its keys are. The `Field` constraints of a key
apply to every model.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import AfterValidator, ValidationInfo

from postprob.schema.errors import ModelError

ENFORCE_LIMITS = "enforce limits"
"""The Pydantic validation context that enables the validators of this module."""

_MIN_FIXED_MEMORY_LIMIT_BYTES = 4 << 20
"""A model's fixed memory may reach this even if its `memory` is smaller, because it is negligible beside Python's."""
_MAX_PARTITION_COUNT = 1 << 16
"""Every partition scans every row, and is two arrays of a snapshot."""


def limit_magnitude(minimum: float, maximum: float) -> AfterValidator:
    """Return a validator that requires a nonzero number to have a magnitude from `minimum` to `maximum`."""

    def check_magnitude(number: Any, info: ValidationInfo) -> Any:
        if info.context == ENFORCE_LIMITS and number and not minimum <= abs(number) <= maximum:
            raise ModelError(f"cannot be {number!r:.60}", f"Give a magnitude from {minimum:,} to {maximum:,}.")
        return number

    return AfterValidator(check_magnitude)


def limit_length(max_length: int) -> AfterValidator:
    """Return a validator that requires a list or a table to have at most `max_length` entries."""

    def check_length(entries: Any, info: ValidationInfo) -> Any:
        if info.context == ENFORCE_LIMITS and len(entries) > max_length:
            raise ModelError(f"has {len(entries):,} entries", f"Give at most {max_length:,}.")
        return entries

    return AfterValidator(check_length)


@dataclass
class FixedMemoryBudget:
    """Totals the memory that a model file's characteristics need before they learn anything, and cannot evict."""

    memory: int
    """The model's `memory`, in bytes."""
    reserved_bytes: int = 0
    partition_count: int = 0

    def reserve_bytes(self, byte_count: int, keys: str) -> None:
        """Add `byte_count`, which the `keys` of one characteristic determine. Raise `ModelError` above the limit."""
        self.reserved_bytes += byte_count
        if self.reserved_bytes > max(self.memory, _MIN_FIXED_MEMORY_LIMIT_BYTES):
            raise ModelError(
                f"raises the model's fixed memory to {format_megabytes(self.reserved_bytes)}, "
                f"and memory is {format_megabytes(self.memory)}",
                f"Reduce {keys}, or raise memory.",
            )

    def reserve_partitions(self, partition_count: int) -> None:
        self.partition_count += partition_count
        if self.partition_count > _MAX_PARTITION_COUNT:
            raise ModelError(
                f"raises the model's partitions to {self.partition_count:,}, and the maximum is "
                f"{_MAX_PARTITION_COUNT:,}",
                "Reduce partitions. Each bucket, cell or band has that many.",
            )


def format_megabytes(byte_count: int) -> str:
    return f"{byte_count / (1 << 20):,.2f}".rstrip("0").rstrip(".") + "MB"
