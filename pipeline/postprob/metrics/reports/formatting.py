"""Text formatting of numbers and user-supplied names, shared by the templates and the figures."""

import re

UNDEFINED_TEXT = "\N{EN DASH}"

_UNPRINTABLE_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def escape_unprintable(text: str) -> str:
    """Replace each character that HTML and SVG cannot display with its backslash escape."""
    return _UNPRINTABLE_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def abbreviate_name(name: str, max_length: int = 24) -> str:
    """Make `name` printable and at most `max_length` characters long.

    The middle is elided, because long names often differ only in a prefix or a suffix.
    """
    name = escape_unprintable(name)
    if len(name) <= max_length:
        return name
    suffix_length = (max_length - 1) // 2
    prefix_length = max_length - 1 - suffix_length
    return f"{name[:prefix_length]}\N{HORIZONTAL ELLIPSIS}{name[-suffix_length:]}"


def format_count(count: int) -> str:
    """Format `count` with thousands separators."""
    return f"{count:,}"


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a percentage with one decimal, without ever rounding it to 0% or 100%."""
    if fraction is None:
        return UNDEFINED_TEXT
    if 0 < fraction < 0.0005:
        return "<0.1%"
    if 0.9995 <= fraction < 1:
        return ">99.9%"
    return f"{fraction:.1%}"


def format_decimal(number: float | None) -> str:
    """Format `number` with three decimals, but 0.000123 with three significant digits and 1,234 with no decimals."""
    if number is None:
        return UNDEFINED_TEXT
    if 0 < abs(number) < 0.001:
        return f"{number:.3g}"
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.3f}"


def format_optional(number: float | None, format_spec: str) -> str:
    """Format `number` with `format_spec`, or return `UNDEFINED_TEXT` if it is None."""
    return UNDEFINED_TEXT if number is None else format(number, format_spec)
