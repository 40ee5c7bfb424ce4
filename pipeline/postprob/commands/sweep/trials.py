"""One trial of a sweep: the parameters that determine its result, its key, and its execution as an ordinary run."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from postprob.commands.run import run
from postprob.log.header import FORMAT_VERSION
from postprob.log.reader import LogReader
from postprob.metrics.scoring import find_most_probable
from postprob.model.arithmetic import CURRENT_ARITHMETIC
from postprob.model.configuration import list_plugin_versions
from postprob.model.plugins import load_plugin
from postprob.model.schema import Model
from postprob.runtime.outcomes import read_outcomes
from postprob.schema.errors import InputError, PostprobError
from postprob.schema.output_file import OutputFile, OutputKind
from postprob.sources.files import SourceFile, find_files

RESULT_FILE = "result.json"
_RESULT_KIND = OutputKind("trial result", lambda path: True)
"""A trial runs only if its result is missing or damaged, and its directory is named by its key."""
_HASH_BLOCK_BYTES = 1 << 20

_load_plugin_once = cache(load_plugin)
_get_package_version = cache(version)


@dataclass(frozen=True)
class Dataset:
    name: str
    location: str
    file_options: dict[str, Any]
    fingerprints: list[dict[str, Any]]
    """The SHA-256, size, format and any partition values of each file, in reading order."""

    @property
    def size_bytes(self) -> int:
        return sum(fingerprint["bytes"] for fingerprint in self.fingerprints)


@dataclass(frozen=True)
class Trial:
    dataset: Dataset
    model_name: str
    settings: dict[str, Any]
    model: dict[str, Any]
    """The complete model, with the defaults, `settings` and the seed applied."""
    versions: dict[str, Any]

    @cached_property
    def key(self) -> str:
        """A hash of everything that determines the result. Names and paths are not part of it."""
        file_options = sorted(self.dataset.file_options.items())
        return hash_json([self.dataset.fingerprints, file_options, self.model, self.versions])

    @property
    def seed(self) -> int:
        return int(self.model["seed"])

    @property
    def candidate_name(self) -> str:
        """The name in the ranking. Trials that differ only in data set and seed share it."""
        assignments = [f"{key}={format_setting_value(value)}" for key, value in self.settings.items()]
        return " ".join([self.model_name, *assignments])

    @property
    def run_directory(self) -> str:
        """Relative to the sweep's output directory."""
        return f"trials/{self.key}"

    def __str__(self) -> str:
        return f"{self.candidate_name} on {self.dataset.name}, seed {self.seed}"


@dataclass(frozen=True)
class TrialResult:
    """The field names are JSON keys. A failed trial has only `error`. `head` and `seconds` vary between repetitions."""

    events: int | None = None
    labelled: int | None = None
    accuracy: float | None = None
    log_loss: float | None = None
    mean_loss: float | None = None
    characteristics: int | None = None
    memory_used: int | None = None
    decisions: str | None = None
    """A hash of each input's action and of the exact bits of its highest posterior."""
    error: str | None = None
    head: str | None = field(default=None, compare=False)
    seconds: float | None = field(default=None, compare=False)


def fingerprint_dataset(name: str, location: str, file_options: dict[str, Any]) -> Dataset:
    """Hash the files at `location`, and return them as a `Dataset`."""
    return Dataset(name, location, file_options, [_fingerprint_file(file) for file in find_files(location)])


def list_dataset_files(trials: Sequence[Trial]) -> list[str]:
    """Return the name of each file that `trials` read."""
    return [file.name for location in {trial.dataset.location for trial in trials} for file in find_files(location)]


def collect_versions(model: Model) -> dict[str, Any]:
    """Return the versions of the package, the log format, the arithmetic, and the plug-ins that `model` uses."""
    return {
        "postprob": _get_package_version("postprob"),
        "format": FORMAT_VERSION,
        "arithmetic": CURRENT_ARITHMETIC.version,
        **list_plugin_versions(model),
    }


def hash_json(value: Any) -> str:
    """Hash `value` as JSON. Keys are not sorted, because their order in a loss table breaks ties between actions."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def format_setting_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def read_trial_result(trial: Trial, output_directory: Path) -> TrialResult | None:
    """Return the result that an earlier sweep wrote, or None if there is no valid one."""
    try:
        return TrialResult(**json.loads((output_directory / trial.run_directory / RESULT_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def run_trial(trial: Trial, output_directory: Path, plugin_paths: Sequence[str]) -> TrialResult:
    """Run or resume `trial` on a worker, and write the result to its run directory.

    An exception is returned as a result with an `error`, so that one trial cannot stop the others.
    """
    dataset = trial.dataset
    run_directory = output_directory / trial.run_directory
    try:
        for path in plugin_paths:
            _load_plugin_once(path)
        if not output_directory.is_dir():
            raise InputError(f"a worker cannot access {output_directory}: every node needs that output directory")
        if fingerprint_dataset(dataset.name, dataset.location, dataset.file_options) != dataset:
            raise InputError(f"the files of data set {dataset.name} have changed since the sweep started")
        summary = run(
            dataset.location,
            trial.model,
            out=run_directory,
            resume=True,
            shards=1,
            extractors=1,
            **dataset.file_options,
        )
        result = TrialResult(
            events=summary.events,
            labelled=summary.labelled,
            accuracy=summary.accuracy,
            log_loss=summary.log_loss,
            mean_loss=summary.mean_loss,
            characteristics=summary.characteristics,
            memory_used=summary.memory["used"],
            decisions=_hash_decisions(LogReader(run_directory)),
            head=summary.head,
            seconds=summary.seconds,
        )
        OutputFile(run_directory / RESULT_FILE, _RESULT_KIND).write_text(json.dumps(asdict(result), indent=2))
    except PostprobError as error:
        return TrialResult(error=error.problem)
    except (Exception, SystemExit) as error:
        return TrialResult(error=repr(error))
    return result


def _fingerprint_file(file: SourceFile) -> dict[str, Any]:
    if file.is_pipe:
        raise InputError(f"{file.name} cannot be read more than once", "Save the data to a regular file.")
    digest = hashlib.sha256()
    try:
        with file.open() as stream:
            while block := stream.read(_HASH_BLOCK_BYTES):
                digest.update(block)
            partition = {"partition": repr(file.partition)} if file.partition else {}
            return {"sha256": digest.hexdigest(), "bytes": stream.tell(), "format": file.format, **partition}
    except OSError as error:
        raise InputError(f"{file.name} cannot be read: {error.strerror}", "Check the file's permissions.") from None


def _hash_decisions(log: LogReader) -> str:
    """Return a hash that, unlike the log's head, depends neither on timestamps nor on the segment boundaries."""
    action_hash = hashlib.sha256()
    probability_hash = hashlib.sha256()
    for outcomes in read_outcomes(log):
        _, max_probabilities = find_most_probable(outcomes.posterior)
        action_hash.update(outcomes.action.astype(np.int32).tobytes())
        probability_hash.update(max_probabilities.tobytes())
    return hashlib.sha256(action_hash.digest() + probability_hash.digest()).hexdigest()
