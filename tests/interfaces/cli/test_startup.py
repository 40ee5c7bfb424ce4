"""The modules that the command line imports at startup."""

import subprocess
import sys

import pytest

SLOW_IMPORTS = {"numba", "numpy", "pyarrow", "ray"}  # Typer itself imports Pydantic for a subcommand.
HELP_IMPORTS_SCRIPT = """
import sys
from postprob.interfaces.cli import invoke

assert invoke(sys.argv[1:]) == 0
print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_no_slow_library(arguments):
    command = [sys.executable, "-c", HELP_IMPORTS_SCRIPT, *arguments]
    imported_modules = set(subprocess.run(command, check=True, capture_output=True, text=True).stderr.split())
    assert "typer" in imported_modules
    assert not imported_modules & SLOW_IMPORTS
