"""Open a run for writing: create a new one, or continue one under its own model."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from postprob.engines import Deployment
from postprob.log.storage import Location
from postprob.model.arithmetic import CURRENT_ARITHMETIC
from postprob.model.configuration import ModelConfiguration
from postprob.model.loading import ModelSource, prefix_model_errors
from postprob.runtime.arithmetic_detection import detect_arithmetic
from postprob.runtime.logged_model import load_logged_model
from postprob.runtime.model_resolution import list_model_differences, resolve_model
from postprob.runtime.open_run import OpenRun
from postprob.runtime.requests import ChangeRule
from postprob.runtime.run_log import RunLog
from postprob.schema.errors import ModelError
from postprob.schema.options import EngineOptions, select_options

_MAX_LISTED_DIFFERENCES = 5


def open_run(
    model_source: ModelSource | None,
    location: Location | None,
    options: Mapping[str, Any],
    *,
    resume: bool = True,
    has_large_input: bool = False,
) -> OpenRun:
    """Lock the run and bring its actors to the end of its log. A different decision rule is logged as a change."""
    deployment = Deployment(**select_options(options, EngineOptions))
    with ExitStack() as on_error:
        log = on_error.enter_context(closing(RunLog(location, resume, options.get("take_over") or False)))
        reader = log.open_reader()
        logged_model = load_logged_model(reader) if reader else None
        with prefix_model_errors(model_source):
            arithmetic = detect_arithmetic(reader) if reader else CURRENT_ARITHMETIC
            model = resolve_model(model_source, options, logged_model, arithmetic)
            if not logged_model:  # Find errors in the model before an engine starts.
                arithmetic.build_plan(ModelConfiguration(model))
            elif differences := list_model_differences(logged_model, model, model_source):
                listed = "; ".join(differences[:_MAX_LISTED_DIFFERENCES])
                raise ModelError(
                    f"the model is not the one that {log.name} has: {listed}",
                    "Try the model with `postprob what-if`, and move the run to it with `postprob retrain`.",
                )
            if has_large_input and model.combiner.kind == "learned":
                deployment = deployment.with_shard_per_core()
            run = OpenRun(arithmetic, logged_model or model, log, deployment, options.get("snapshot_every"))
            on_error.callback(run.close)
            if logged_model and model_source is not None:
                run.execute(ChangeRule(model.decision, options.get("reason") or "none given"))
        on_error.pop_all()
    return run
