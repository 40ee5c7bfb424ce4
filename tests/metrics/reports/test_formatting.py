"""The formatting of numbers and names in reports."""

from postprob.metrics.reports.formatting import abbreviate_name, format_decimal, format_percent


def test_format_percent_never_rounds_to_0_or_100():
    fractions = [0, 1e-6, 0.1234, 0.99999, 1]
    assert [format_percent(fraction) for fraction in fractions] == ["0.0%", "<0.1%", "12.3%", ">99.9%", "100.0%"]


def test_format_decimal_keeps_significant_digits():
    numbers = [0, 0.000123, -0.5, 12345.6]
    assert [format_decimal(number) for number in numbers] == ["0.000", "0.000123", "-0.500", "12,346"]


def test_abbreviate_name_keeps_prefix_and_suffix():
    assert abbreviate_name("category number 17", 9) == "cate\N{HORIZONTAL ELLIPSIS}r 17"
