"""Small data sets, plans and a fault-injecting plug-in for the sweep tests."""

import random
import subprocess
import sys
from pathlib import Path

from postprob.commands.toml_writer import format_toml_table

FAULT_PLUGIN_SOURCE = '''
import os, signal, time
from pathlib import Path

import postprob


@postprob.characteristic("faulty")
def inject_fault(colour, fault, directory):
    """Inject `fault` while `directory` has a file of that name, and otherwise return `colour`."""
    trigger_path = Path(directory, fault)
    if trigger_path.exists():
        if fault == "raise":
            raise RuntimeError("injected fault")
        if fault == "hang":
            Path(directory, f"pid-{os.getpid()}").touch()
            while trigger_path.exists():
                time.sleep(0.02)
            return colour
        if fault == "crash_once":
            trigger_path.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return colour
'''


def write_fruit_csv(path, row_count, seed=0):
    """Write rows whose colour predicts the label with probability 0.8, and return the path as a string."""
    rng = random.Random(seed)
    lines = ["colour,size,label"]
    for _ in range(row_count):
        is_red = rng.random() < 0.5
        label_follows_colour = rng.random() < 0.8
        label = "cherry" if is_red == label_follows_colour else "lemon"
        lines.append(f"{'red' if is_red else 'yellow'},{rng.random():.3f},{label}")
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def write_sweep_plan(directory, plan):
    path = directory / "plan.toml"
    path.write_text("\n".join(format_toml_table(plan)))
    return path


def write_fault_plugin(directory):
    path = directory / "fault_plugin.py"
    path.write_text(FAULT_PLUGIN_SOURCE)
    return path


def build_faulty_model(directory, fault):
    """Return a model that injects `fault` (raise, hang, crash or crash_once) while `directory / fault` exists."""
    settings = {"fault": fault, "directory": str(directory)}
    return {"characteristic": [{"kind": "faulty", "columns": ["colour"], "settings": settings}]}


def list_hanging_worker_pids(directory):
    return [int(path.name.removeprefix("pid-")) for path in directory.glob("pid-*")]


def start_sweep_process(*arguments):
    return subprocess.Popen([sys.executable, "-m", "postprob", "sweep", *map(str, arguments)])


def read_result_mtimes(output_directory):
    """Return the modification time of each finished trial's result file, by path."""
    return {path: path.stat().st_mtime_ns for path in Path(output_directory).glob("trials/*/result.json")}
