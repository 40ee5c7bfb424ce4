"""Time the commands that audit a `bayes` run of the click stream, each as a separate process.

python benchmarks/auditing.py [EVENTS]
"""

import json
from pathlib import Path
from typing import Any

import clicks
from common import POSTPROB_EXECUTABLE, create_argument_parser, create_temporary_directory, measure_process


def measure_command(title: str, *arguments: object) -> tuple[float, dict[str, Any]]:
    """Run a postprob command and print its table row. Return its wall-clock seconds and its JSON result."""
    process = measure_process([POSTPROB_EXECUTABLE, *map(str, arguments), "--json"])
    peak_megabytes = process.peak_bytes / 1e6
    print(f"| {title} | {process.wall_seconds:.2f} | {process.cpu_seconds:.2f} | {peak_megabytes:.0f} |", flush=True)
    return process.wall_seconds, json.loads(process.stdout)


def select_inputs_to_explain(run_directory: Path, event_count: int) -> list[int]:
    """Return the first input, the last, and the one before a snapshot, which needs the longest replay."""
    # A manifest's name is SEGMENT-INPUT_COUNT-VERSION-HASH.json.
    snapshot_positions = sorted(int(path.name.split("-")[1]) for path in run_directory.glob("snapshots/*.json"))
    middle_position = snapshot_positions[len(snapshot_positions) // 2] if snapshot_positions else event_count
    return sorted({0, middle_position - 1, event_count - 1})


def format_loss_table(first_pattern: str, second_pattern: str) -> str:
    return (
        "[decision.loss]\n"
        f'"{first_pattern}" = {{"{first_pattern}" = 0, "{second_pattern}" = 3}}\n'
        f'"{second_pattern}" = {{"{first_pattern}" = 1, "{second_pattern}" = 0}}'
    )


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("events", nargs="?", type=int, default=clicks.DEFAULT_EVENT_COUNT)
    event_count = parser.parse_args().events
    stream_path = clicks.ensure_stream_file(event_count, "parquet")

    print("| command | seconds | CPU seconds | peak MB |\n|---|---|---|---|")
    with create_temporary_directory() as directory:
        run_directory = Path(directory, "run")
        _, summary = measure_command("`run`", "run", stream_path, "--model", "bayes", "--out", run_directory)
        verify_seconds, verification = measure_command("`verify`", "verify", run_directory, "--head", summary["head"])
        measure_command("`replay`", "replay", run_directory)
        for t in select_inputs_to_explain(run_directory, event_count):
            _, explanation = measure_command(f"`explain {t}`", "explain", run_directory, t)

        model_path = Path(directory, "costs.toml")
        model_path.write_text(format_loss_table(*summary["patterns"]))
        measure_command("`what-if`, a new loss table", "what-if", run_directory, "--model", model_path)

        row_path = Path(directory, "row.jsonl")
        row_path.write_text(json.dumps(explanation["input"]))
        measure_command("reopening: `run --resume`, one more row", "run", row_path, "--out", run_directory, "--resume")

    megabytes = verification["bytes"] / 1e6
    print(f"\n`verify` read {megabytes:.0f} MB at {megabytes / verify_seconds:.0f} MB/s.")


if __name__ == "__main__":
    main()
