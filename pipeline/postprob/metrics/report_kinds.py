"""Recognize the HTML reports by their content, without importing the libraries that render them."""

import re
from pathlib import Path

from postprob.schema.output_file import OutputKind

_MAX_HEADER_BYTES = 1 << 20
_PAGE_START_REGEX = re.compile(
    rb'<!doctype html>\s*<html lang="en">\s*<head>\s*<meta charset="utf-8">\s*'
    rb'<meta http-equiv="Content-Security-Policy" content="default-src [^>]*>\s*<meta name="viewport"[^>]*>\s*'
    rb'<title>[^<]*</title>\s*<style>[^<]*</style>\s*</head>\s*<body>\s*<header>\s*<h1>[^<]*</h1>\s*<dl class="facts">'
    rb"(?P<ranking>\s*<div><dt>Ranked by</dt>)?"
)
"""The markup with which `reports/templates/base.html` starts in every release."""


def _detect_report_subject(path: Path) -> str | None:
    with path.open("rb") as file:
        match = _PAGE_START_REGEX.match(file.read(_MAX_HEADER_BYTES))
    if match is None:
        return None
    return "sweep" if match["ranking"] else "run"


RUN_REPORT = OutputKind("run report", lambda path: _detect_report_subject(path) == "run")
SWEEP_REPORT = OutputKind("sweep report", lambda path: _detect_report_subject(path) == "sweep")
