"""Text formats for the values in printed results. A missing number is shown as `-`."""

from collections.abc import Mapping

MAX_LIST_LENGTH = 12
_MAX_VALUE_LENGTH = 60


def format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"


def format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def format_size(byte_count: int) -> str:
    if byte_count >= 2**30:
        return f"{byte_count / 2**30:,.1f} GB"
    if byte_count >= 2**20:
        return f"{byte_count / 2**20:,.1f} MB"
    return f"{byte_count / 2**10:,.1f} kB"


def format_list(items: list[str]) -> str:
    """Join the first `MAX_LIST_LENGTH` items with commas, and append the number of omitted items."""
    text = ", ".join(items[:MAX_LIST_LENGTH])
    omitted_count = len(items) - MAX_LIST_LENGTH
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_mapping(mapping: Mapping[str, object]) -> str:
    """Format `mapping` as a list of `name value` items, truncating long values."""
    items = []
    for name, value in mapping.items():
        text = format_number(value) if isinstance(value, float) else str(value)
        items.append(f"{name} {text[:_MAX_VALUE_LENGTH]}")
    return format_list(items)
