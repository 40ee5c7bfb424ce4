"""Time `postprob run --model bayes` and Vowpal Wabbit on the click stream, each as a separate process.

    python benchmarks/throughput.py [EVENTS] [--tenfold]

Parquet input is compared with Vowpal Wabbit reading a prebuilt cache, and CSV input with Vowpal Wabbit reading text.
The cases run in rotation, and the fastest trial of each is reported. Missing input files are generated first.
"""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import clicks
from common import (
    POSTPROB_EXECUTABLE,
    ProcessResult,
    create_argument_parser,
    create_temporary_directory,
    format_percent,
    measure_process,
)

VOWPAL_WABBIT_COMMAND = [sys.executable, "-m", "vowpalwabbit", "-b", "22", "--loss_function", "logistic", "--binary"]
BASELINE_BY_CASE = {"postprob, Parquet": "Vowpal Wabbit, cache", "postprob, CSV": "Vowpal Wabbit, text"}


@dataclass(frozen=True)
class Trial:
    process: ProcessResult
    error_rate: float  # The fraction of events that were misclassified before their label was learned.
    log_bytes: int = 0


def check_event_count(program_name: str, actual: int, expected: int) -> None:
    if actual != expected:
        sys.exit(f"error: {program_name} reports {actual:,} events, expected {expected:,}")


def run_vowpal_wabbit(event_count: int, *flags: str) -> Trial:
    process = measure_process([*VOWPAL_WABBIT_COMMAND, "-d", clicks.ensure_stream_file(event_count, "vw"), *flags])
    statistics = dict(re.findall(r"^(.+) = (\S+)$", process.stderr, re.MULTILINE))
    check_event_count("Vowpal Wabbit", int(statistics["number of examples"]), event_count)
    return Trial(process, float(statistics["average loss"]))


def run_postprob(event_count: int, file_format: str) -> Trial:
    input_path = clicks.ensure_stream_file(event_count, file_format)
    command = [POSTPROB_EXECUTABLE, "run", input_path, "--label", "label", "--model", "bayes", "--json"]
    with create_temporary_directory() as directory:
        process = measure_process([*command, "--out", Path(directory, "run")])
        log_bytes = sum(path.stat().st_size for path in Path(directory).rglob("*") if path.is_file())
    summary = json.loads(process.stdout)
    check_event_count("postprob", summary["events"], event_count)
    return Trial(process, 1 - summary["accuracy"], log_bytes)


def prepare_cases(event_count: int, only_program: str | None) -> dict[str, Callable[[], Trial]]:
    """Return the cases to time, after an untimed run that builds Vowpal Wabbit's cache or compiles the kernels."""
    cases = {}
    if only_program != "postprob":
        run_vowpal_wabbit(event_count, "-c", "--kill_cache")
        cases["Vowpal Wabbit, cache"] = partial(run_vowpal_wabbit, event_count, "-c")
        cases["Vowpal Wabbit, text"] = partial(run_vowpal_wabbit, event_count)
    if only_program != "vw":
        run_postprob(event_count, "parquet")
        cases["postprob, Parquet"] = partial(run_postprob, event_count, "parquet")
        cases["postprob, CSV"] = partial(run_postprob, event_count, "csv")
    return cases


def find_fastest_trials(cases: dict[str, Callable[[], Trial]], round_count: int) -> dict[str, Trial]:
    trials_by_case = {name: [] for name in cases}
    for _ in range(round_count):
        for name, run_case in cases.items():
            trials_by_case[name].append(run_case())
    return {name: min(trials, key=lambda trial: trial.process.wall_seconds) for name, trials in trials_by_case.items()}


def print_results(trial_by_case: dict[str, Trial], event_count: int) -> None:
    print(f"| {event_count:,} events | seconds | cores busy | peak MB | error % |\n|---|--:|--:|--:|--:|")
    for name, trial in trial_by_case.items():
        process = trial.process
        print(
            f"| {name} | {process.wall_seconds:.2f} | {process.cpu_seconds / process.wall_seconds:.2f} "
            f"| {process.peak_bytes / 1e6:.0f} | {format_percent(trial.error_rate)} |"
        )
    print()
    for name, baseline_name in BASELINE_BY_CASE.items():
        if name not in trial_by_case:
            continue
        trial = trial_by_case[name]
        if baseline_name in trial_by_case:
            baseline = trial_by_case[baseline_name]
            speedup = baseline.process.wall_seconds / trial.process.wall_seconds
            error_points = 100 * (trial.error_rate - baseline.error_rate)
            print(f"{name}: {speedup:.2f} times as fast as {baseline_name}; error {error_points:+.2f} points")
        size_ratio = trial.log_bytes / clicks.ensure_stream_file(event_count, "parquet").stat().st_size
        print(f"{name}: the log is {size_ratio:.2f} times the size of the Parquet file")


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("events", nargs="?", type=int, default=clicks.DEFAULT_EVENT_COUNT, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--only", choices=["postprob", "vw"], help="time only this program")
    parser.add_argument("--tenfold", action="store_true", help="also measure peak memory at ten times the events")
    arguments = parser.parse_args()
    if arguments.tenfold and arguments.only == "vw":
        parser.error("--tenfold measures postprob: omit --only vw")

    trial_by_case = find_fastest_trials(prepare_cases(arguments.events, arguments.only), arguments.rounds)
    print_results(trial_by_case, arguments.events)
    if arguments.tenfold:
        base_peak_bytes = trial_by_case["postprob, Parquet"].process.peak_bytes
        process = run_postprob(10 * arguments.events, "parquet").process
        print(
            f"At ten times the events: {process.wall_seconds:.1f} s and a peak of {process.peak_bytes / 1e6:.0f} MB, "
            f"{process.peak_bytes / base_peak_bytes:.2f} times the memory"
        )


if __name__ == "__main__":
    main()
