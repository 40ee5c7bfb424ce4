"""Render a Jinja2 template from `templates/` to an HTML file.

Every interpolated value is escaped, so user-supplied text never becomes markup. An undefined variable is an error.
"""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from postprob.metrics.reports.formatting import (
    UNDEFINED_TEXT,
    abbreviate_name,
    escape_unprintable,
    format_count,
    format_decimal,
    format_optional,
    format_percent,
)
from postprob.schema.output_file import OutputFile


def write_page(output: OutputFile, template_name: str, **context: object) -> None:
    """Render the template `template_name` with the variables in `context`, and write the result to `output`."""
    output.write_text(_ENVIRONMENT.get_template(template_name).render(context))


def _finalize_value(value: object) -> object:
    """Escape the unprintable characters of an interpolated string. The output of a macro is already escaped."""
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return escape_unprintable(value)
    return value


def _encode_svg_data_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"


def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("postprob.metrics.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_finalize_value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["UNDEFINED_TEXT"] = UNDEFINED_TEXT
    environment.filters.update(
        abbreviate_name=abbreviate_name,
        encode_svg_data_uri=_encode_svg_data_uri,
        format_count=format_count,
        format_decimal=format_decimal,
        format_optional=format_optional,
        format_percent=format_percent,
    )
    return environment


_ENVIRONMENT = _create_environment()
