"""Run the flights data with immediate labels, and with its real label delays as one file and as one file per day.

python benchmarks/flights.py FLIGHTS.parquet [--model auto] [--no-daily]
"""

import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import postprob
from common import create_argument_parser

DELAY_OPTIONS = {"time": "scheduled", "known_at": "known_at"}


def export_decisions(run_directory: Path) -> pa.Table:
    export_path = run_directory.with_suffix(".parquet")
    postprob.export(run_directory, export_path)
    return pq.read_table(export_path)


def print_table_row(title: str, summary: postprob.Summary, seconds: float) -> None:
    print(f"| {title} | {summary.accuracy:.2%} | {summary.log_loss:.4f} | {seconds:.1f} |", flush=True)


def compute_majority_accuracy(labels: pa.ChunkedArray) -> float:
    label_counts = [entry["counts"] for entry in pc.value_counts(labels.drop_null()).to_pylist()]
    return max(label_counts) / sum(label_counts)


def run_daily_files(flights: pa.Table, model: str, run_directory: Path) -> postprob.Summary:
    """Write each day's flights to the same path, and resume the run with that file. Return the last summary."""
    daily_path = run_directory.with_name("today.parquet")
    offset = 0
    for day in pc.value_counts(pc.floor_temporal(flights["scheduled"], unit="day")).to_pylist():
        row_count = day["counts"]
        pq.write_table(flights.slice(offset, row_count), daily_path)
        summary = postprob.run(daily_path, model, out=run_directory, resume=True, **DELAY_OPTIONS)
        offset += row_count
    return summary


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("flights", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--no-daily", action="store_true", help="skip the run that resumes 365 times")
    arguments = parser.parse_args()
    flights = pq.read_table(arguments.flights)

    print("| labels | accuracy | log loss | seconds |\n|---|---|---|---|")
    print(f"| the constant guess | {compute_majority_accuracy(flights['label']):.2%} | | |")
    summary = postprob.run(arguments.flights, arguments.model, ignore="known_at")
    print_table_row("at once", summary, summary.seconds)

    with tempfile.TemporaryDirectory() as directory:
        single_file_run = Path(directory, "single")
        summary = postprob.run(arguments.flights, arguments.model, out=single_file_run, **DELAY_OPTIONS)
        print_table_row("when known, one file", summary, summary.seconds)
        run_directories = [single_file_run]

        if not arguments.no_daily:
            daily_run = Path(directory, "daily")
            start_time = time.perf_counter()
            daily_summary = run_daily_files(flights, arguments.model, daily_run)
            print_table_row("when known, a file a day", daily_summary, time.perf_counter() - start_time)
            if not export_decisions(daily_run).equals(export_decisions(single_file_run)):
                sys.exit("error: the decisions of the daily files differ from those of the single file")
            run_directories.append(daily_run)

        if not all(postprob.replay(run_directory).ok for run_directory in run_directories):
            sys.exit("error: a run does not replay")
    ending = "." if arguments.no_daily else ", and are the same both ways."
    print(f"\n{summary.events:,} decisions replay{ending}")


if __name__ == "__main__":
    main()
