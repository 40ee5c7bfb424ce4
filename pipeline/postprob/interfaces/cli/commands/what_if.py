"""`postprob what-if`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.formatting import MAX_LIST_LENGTH, format_list, format_number, format_percent
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_table
from postprob.schema.options import EngineOptions

if TYPE_CHECKING:
    from postprob.metrics import Comparison

_SUFFIX_BY_COST_BASIS: dict[str | None, str] = {
    "alternative": ", both by the new loss table",
    "logged": ", both by the logged loss table",
    "own": ", each by its own loss table",
    "mixed": ", by loss tables that changed during the run",
}


@options.add_shared_options
def handle_what_if(
    run: options.Run,
    model: Annotated[
        str, Option(metavar=options.MODEL_METAVAR, help="The alternative model, or only a decision rule.")
    ],
    plugins: options.Plugins = None,
    as_json: options.Json = False,
    **shared_options: Unpack[EngineOptions],
) -> None:
    """Show which decisions an alternative model would change, and the effect on the loss."""
    configure_process(plugins)
    result = postprob.what_if(run, model, **shared_options)
    if as_json:
        print_json(result.as_dict())
    else:
        comparison = result.comparison
        print_table([*_generate_change_rows(comparison, result.reused_posteriors), *_generate_score_rows(comparison)])


def _generate_change_rows(comparison: "Comparison", reused_posteriors: bool) -> Iterator[tuple[str, str]]:
    suffix = " (from the logged posteriors)" if reused_posteriors else ""
    yield "changed", f"{comparison.changed:,} of {comparison.events:,} decisions{suffix}"
    for change in comparison.changes[:MAX_LIST_LENGTH]:
        yield "", f"{change.count:,} from {change.logged or 'no decision'} to {change.alternative or 'no decision'}"
    if comparison.changed:
        yield "first at", format_list([str(t) for t in comparison.first_changed])


def _generate_score_rows(comparison: "Comparison") -> Iterator[tuple[str, str]]:
    logged, alternative, cost = comparison.logged, comparison.alternative, comparison.cost
    yield "accuracy", f"{format_percent(logged.accuracy)} would be {format_percent(alternative.accuracy)}"
    if cost.basis in ("zero-one", "mixed"):
        for verb, mean_loss in (("was", logged.mean_loss), ("would be", alternative.mean_loss)):
            if mean_loss is not None:
                loss_text = format_number(mean_loss)
                yield "mean loss", f"{verb} {loss_text} by its own table, which lacks the other's actions"

    metric_name = "error rate" if cost.basis == "zero-one" else "mean loss"
    suffix = _SUFFIX_BY_COST_BASIS.get(cost.basis, "")
    yield metric_name, f"{format_number(cost.logged)} would be {format_number(cost.alternative)}{suffix}"
    if cost.interval:
        yield "difference", f"{format_number(cost.difference)}, 95% interval {_format_interval(cost.interval)}"
    unlabelled_count = comparison.events - comparison.labelled
    if cost.bounds and unlabelled_count > 0:
        yield "bounds", f"{_format_interval(cost.bounds)}, whatever the {unlabelled_count:,} unlabelled inputs were"


def _format_interval(interval: tuple[float, float]) -> str:
    lower_bound, upper_bound = interval
    return f"{format_number(lower_bound)} to {format_number(upper_bound)}"
