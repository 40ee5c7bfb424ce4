"""A sweep's manifest: the data hashes, models, versions and results that another sweep can be checked against."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from postprob.commands.sweep.trials import Trial, TrialResult, hash_json
from postprob.model.loading import list_differences
from postprob.schema.errors import InputError
from postprob.schema.output_file import OutputFile, OutputKind

TrialRecords = dict[str, dict[str, Any]]
"""By trial name: everything that determines the trial's result, then the reproducible fields of the result."""

MANIFEST_FILE = "manifest.json"
_IRREPRODUCIBLE_FIELDS = "head", "seconds", "error"
"""`head` and `seconds` depend on the time of execution, and `error` may contain a path."""


def write_manifest(
    output: OutputFile, trials: Sequence[Trial], results_by_key: Mapping[str, TrialResult]
) -> TrialRecords:
    """Write the manifest, and return its records. A trial that is not in `results_by_key` has a null result."""
    manifest = _build_manifest(trials, results_by_key)
    output.write_text(json.dumps(manifest, indent=2) + "\n")
    return _extract_trial_records(manifest)


def is_manifest(path: Path) -> bool:
    try:
        return path.is_file() and bool(read_manifest(path))
    except InputError:
        return False


MANIFEST_KIND = OutputKind("sweep manifest", is_manifest)


def read_manifest(path: str | os.PathLike[str]) -> TrialRecords:
    remedy = f"Set --check to the {MANIFEST_FILE} that a sweep wrote."
    try:
        return _extract_trial_records(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}", remedy) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a sweep's manifest", remedy) from None


def list_manifest_differences(expected: TrialRecords, actual: TrialRecords) -> list[str]:
    """Describe the first difference of each trial. The data, model and versions are compared before the result."""
    messages = []
    for name in expected | actual:
        if name not in expected:
            messages.append(f"{name}: it is only in the plan")
        elif name not in actual:
            messages.append(f"{name}: it is only in the manifest")
        elif expected[name]["data"] != actual[name]["data"]:
            messages.append(f"{name}: the data are not the same, or are not read in the same way")
        elif difference := next(list_differences(expected[name], actual[name]), None):
            messages.append(f"{name}: {difference}")
    return messages


def _build_manifest(trials: Sequence[Trial], results_by_key: Mapping[str, TrialResult]) -> dict[str, Any]:
    """Return the manifest as JSON values. Trials that differ only in their seed share an entry of `models`."""
    datasets = {}
    models = {}
    trial_entries = []
    for trial in trials:
        datasets[trial.dataset.name] = {"files": trial.dataset.fingerprints, "reading": trial.dataset.file_options}
        model = {key: value for key, value in trial.model.items() if key != "seed"}
        model_hash = hash_json(model)
        models[model_hash] = model
        trial_entries.append(
            {
                "name": str(trial),
                "key": trial.key,
                "data": trial.dataset.name,
                "model": model_hash,
                "seed": trial.seed,
                "versions": trial.versions,
                "result": asdict(results_by_key[trial.key]) if trial.key in results_by_key else None,
            }
        )
    return {"data": datasets, "models": models, "trials": trial_entries}


def _extract_trial_records(manifest: Mapping[str, Any]) -> TrialRecords:
    return {
        entry["name"]: {
            "data": manifest["data"][entry["data"]],
            "model": manifest["models"][entry["model"]],
            "versions": entry["versions"],
            "result": _select_reproducible_fields(entry["result"] or {}),
        }
        for entry in manifest["trials"]
    }


def _select_reproducible_fields(result: Mapping[str, Any]) -> dict[str, Any]:
    fields = {**result}  # In a malformed manifest, this raises the TypeError that `read_manifest` reports.
    has_failed = fields.get("error") is not None
    return {"failed": has_failed} | {key: value for key, value in fields.items() if key not in _IRREPRODUCIBLE_FIELDS}
