"""Keep text from data and arguments inert on a terminal."""

import logging
import re
import warnings

# C0 and C1 control characters, line and paragraph separators, bidirectional overrides and isolates, lone surrogates.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(value: object, template: str | None = None) -> str:
    """Convert `value` to text in which every character that a terminal would interpret is a backslash escape.

    `template` formats the code point of such a character. The default is Python's notation.
    """
    if template is None:
        return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(value))
    return _CONTROL_CHARACTER.sub(lambda match: template.format(ord(match[0])), str(value))


def configure_diagnostics(verbose: bool = False) -> None:
    """Print diagnostics and warnings to standard error, escaped. Only postprob's own processes may call this."""
    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter())
    logger = logging.getLogger("postprob")
    logger.handlers = [handler]
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    warnings.formatwarning = _format_warning


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_control_characters(super().format(record))


def _format_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
) -> str:
    return f"warning: {escape_control_characters(message)}\n"
