"""The fixture that executes command lines in the test process."""

import json
import logging
from dataclasses import dataclass

import pytest

from postprob.interfaces.cli import invoke


@dataclass
class CommandResult:
    exit_status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Return a function that executes a command line in an empty working directory and asserts its exit status.

    `command` is split at whitespace. Each of `extra_arguments` is appended as one argument.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("postprob"), "handlers", [])

    def execute_command_line(command, *extra_arguments, expected_status=0):
        exit_status = invoke([*command.split(), *map(str, extra_arguments)])
        captured = capsys.readouterr()
        result = CommandResult(exit_status, captured.out, captured.err)
        assert exit_status == expected_status, result
        return result

    return execute_command_line
