"""Control characters in data, names and arguments never reach the terminal."""

import tomllib

from log.loans import write_csv

CONTROL_CHARACTERS = "\x1b\x9b\x07\u202e"
TEXT = f"a{CONTROL_CHARACTERS}b"


def test_no_command_prints_a_control_character(cli):
    data, run = f"{TEXT}.csv", f"{TEXT}.run"
    write_csv(data, [{"id": f"{TEXT}{i}", TEXT: TEXT, "label": f"{TEXT}{i % 2}"} for i in range(6)])
    results = [
        cli(f"run {data} --model bayes --id id --out {run} --verbose"),
        cli(f"explain {run} 5"),
        cli(f"export {run} {TEXT}.parquet"),
        cli(f"predict {run} {data} --json"),
        cli(f"init {data} --out {TEXT}.toml"),
        cli(f"verify {TEXT}", expected_status=2),
        cli(f"verify {run} {TEXT}", expected_status=2),
        cli(f"verify --{TEXT}", expected_status=2),
        model_result := cli(f"init {data} --out -"),
    ]
    for result in results:
        assert not set(result.stdout + result.stderr) & set(CONTROL_CHARACTERS), result
    assert r"a\x1b\x9b\x07\u202eb.run" in results[0].stderr
    assert TEXT in tomllib.loads(model_result.stdout)["columns"]
