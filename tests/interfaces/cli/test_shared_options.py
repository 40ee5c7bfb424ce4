"""Every command that reads data has every read option, and passes on only those that were given."""

import pytest

import postprob
from postprob.schema.options import EngineOptions, FileOptions

FLAGS = "--header --separator ; --quoting none --time-format %Y --time-unit ms --time-zone UTC --month-first"
EXPECTED_OPTIONS = {
    "header": True,
    "separator": ";",
    "quoting": "none",
    "time_format": "%Y",
    "time_unit": "ms",
    "time_zone": "UTC",
    "day_first": False,
}


@pytest.mark.parametrize("command", ["run a --out b", "label a b", "predict a b --out c", "init a", "adapt a"])
def test_only_given_options_are_passed(cli, monkeypatch, command):
    calls = []

    def record_options(*arguments, **options):
        shared_names = FileOptions.__annotations__ | EngineOptions.__annotations__
        calls.append({name: value for name, value in options.items() if name in shared_names})
        raise postprob.InputError("recorded")

    monkeypatch.setattr(postprob, command.split()[0], record_options)
    for flags in ("", "--no-header", FLAGS):
        cli(f"{command} {flags}", expected_status=2)
    assert calls == [{}, {"header": False}, EXPECTED_OPTIONS]
