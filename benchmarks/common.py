"""The paths, timers and table formatting that the benchmark scripts share. It imports no third-party library."""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
WORK_DIRECTORY = REPOSITORY_ROOT / "benchmarks" / "work"
DEFAULT_DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data"
POSTPROB_EXECUTABLE = Path(sysconfig.get_path("scripts"), "postprob")


@dataclass(frozen=True)
class ProcessResult:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str
    stderr: str


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Create a temporary directory on the disk that holds the generated data; the system's may be in memory."""
    WORK_DIRECTORY.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(dir=WORK_DIRECTORY)


def time_call(function: Callable[[], object]) -> float:
    """Call `function`, and return the elapsed wall-clock seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_process(command: Sequence[str | Path]) -> ProcessResult:
    """Run `command` to completion, and return its resource usage and output. Exit if it fails."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        with subprocess.Popen(command, stdout=stdout, stderr=stderr) as process:
            _, wait_status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if wait_status:
            sys.exit(f"error: {' '.join(map(str, command))} failed:\n{stderr.read()}")
        # `ru_maxrss` is in bytes on macOS and in kibibytes on Linux.
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return ProcessResult(wall_seconds, usage.ru_utime + usage.ru_stime, peak_bytes, stdout.read(), stderr.read())


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}"


def print_markdown_table(rows: list[dict[str, str]]) -> None:
    """Print `rows` under a header made of the first row's keys."""
    header = list(rows[0])
    for cells in [header, ["---"] * len(header), *(row.values() for row in rows)]:
        print("|", " | ".join(cells), "|")
    print()
