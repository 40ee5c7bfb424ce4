"""An online Bayesian pattern recognizer that can be audited."""

from importlib import import_module
from typing import TYPE_CHECKING

from postprob.schema.errors import DamageError, EngineError, InputError, ModelError, PostprobError, StorageError

if TYPE_CHECKING:
    from postprob.commands.adapt.command import Adaptation, adapt
    from postprob.commands.check_characteristic import check_characteristic
    from postprob.commands.explain import explain
    from postprob.commands.export import export
    from postprob.commands.fork import Fork, fork_run
    from postprob.commands.init import init
    from postprob.commands.label import label
    from postprob.commands.predict import predict
    from postprob.commands.read_events import read_events
    from postprob.commands.replay import Replay, replay
    from postprob.commands.report import report
    from postprob.commands.retrain import Retraining, retrain_model
    from postprob.commands.run import run
    from postprob.commands.sweep.command import Sweep, sweep
    from postprob.commands.verify import Verification, verify
    from postprob.commands.what_if import what_if
    from postprob.model.plugins import characteristic, combiner, load_plugin, rule
    from postprob.runtime.decision import Decision
    from postprob.runtime.explanation import Explanation
    from postprob.runtime.recognizer import Recognizer
    from postprob.runtime.summary import Summary

# A name's module is imported when the name is first used, so that `postprob --help` needs neither Numba nor Ray.
_NAMES_BY_MODULE = {
    "commands.adapt.command": ["Adaptation", "adapt"],
    "commands.check_characteristic": ["check_characteristic"],
    "commands.explain": ["explain"],
    "runtime.explanation": ["Explanation"],
    "commands.export": ["export"],
    "commands.fork": ["Fork", "fork_run"],
    "commands.read_events": ["read_events"],
    "commands.retrain": ["Retraining", "retrain_model"],
    "commands.init": ["init"],
    "commands.label": ["label"],
    "commands.predict": ["predict"],
    "commands.replay": ["Replay", "replay"],
    "commands.report": ["report"],
    "commands.sweep.command": ["Sweep", "sweep"],
    "commands.verify": ["Verification", "verify"],
    "commands.what_if": ["what_if"],
    "model.plugins": ["characteristic", "combiner", "load_plugin", "rule"],
    "commands.run": ["run"],
    "runtime.decision": ["Decision"],
    "runtime.recognizer": ["Recognizer"],
    "runtime.summary": ["Summary"],
}

__all__ = [
    "Adaptation",
    "DamageError",
    "Decision",
    "EngineError",
    "Explanation",
    "Fork",
    "InputError",
    "ModelError",
    "PostprobError",
    "Recognizer",
    "Replay",
    "Retraining",
    "StorageError",
    "Summary",
    "Sweep",
    "Verification",
    "adapt",
    "characteristic",
    "check_characteristic",
    "combiner",
    "explain",
    "export",
    "fork_run",
    "init",
    "label",
    "load_plugin",
    "predict",
    "read_events",
    "replay",
    "report",
    "retrain_model",
    "rule",
    "run",
    "sweep",
    "verify",
    "what_if",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
