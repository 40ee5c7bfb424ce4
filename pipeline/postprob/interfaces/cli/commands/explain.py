"""`postprob explain`."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.formatting import format_mapping, format_number
from postprob.interfaces.cli.process import configure_process
from postprob.interfaces.cli.terminal import print_json, print_line, print_table

if TYPE_CHECKING:
    from postprob import Explanation

_MAX_PATTERN_COLUMNS = 4


def handle_explain(
    run: options.Run,
    t: Annotated[int | None, Argument(metavar="[T]", help="The zero-based index of the input.")] = None,
    id: Annotated[str | None, Option("--id", metavar="ID", help="The id of the input, instead of T.")] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="The number of characteristics to show.")] = 12,
    head: options.Head = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Show how each characteristic contributed to a decision."""
    configure_process(plugins)
    explanation = postprob.explain(run, t, id=id, head=head)
    if as_json:
        print_json(explanation.as_dict())
        return
    ranked_patterns = sorted(explanation.posterior, key=lambda pattern: -explanation.posterior[pattern])
    _print_decision(explanation, ranked_patterns)
    if ranked_patterns:
        print_line()
        _print_shares(explanation, ranked_patterns[:_MAX_PATTERN_COLUMNS], top)


def _print_decision(explanation: "Explanation", ranked_patterns: list[str]) -> None:
    """Print the input, the posterior, the risks and the decision, omitting the rows that are empty."""
    id_clause = f", id {explanation.id}" if explanation.id else ""
    rule = explanation.rule
    text_by_row_label = {
        "input": f"{explanation.t}{id_clause}, logged at {explanation.logged_at}",
        "values": format_mapping(explanation.input),
        "posterior": format_mapping({pattern: explanation.posterior[pattern] for pattern in ranked_patterns}),
        "risk": format_mapping(dict(sorted(explanation.risk.items(), key=lambda item: item[1]))),
        "decision": explanation.decision or "none: there was nothing to go on",
        "rule": f"in force since input {rule['since']:,}, because: {rule['reason']}" if rule["reason"] else None,
        "label": explanation.label,
    }
    print_table([(row_label, text) for row_label, text in text_by_row_label.items() if text])


def _print_shares(explanation: "Explanation", patterns: list[str], max_characteristics: int) -> None:
    """Print the shares of the prior, of the first `max_characteristics` characteristics, of the rest, and in total."""
    rows = [_build_total_row("prior", [explanation.base], patterns)]
    for characteristic in explanation.characteristics[:max_characteristics]:
        if characteristic.given:
            counts = "given"
        elif characteristic.counts:
            counts = " : ".join(f"{characteristic.counts[pattern]:.6g}" for pattern in patterns)
        else:
            counts = ""
        weight = characteristic.weight
        weight_text = format_number(weight) if isinstance(weight, float) else format_mapping(weight)
        share_cells = _format_share_sums([characteristic.share], patterns)
        rows.append([characteristic.name, characteristic.value, counts, weight_text, *share_cells])

    shares = [characteristic.share for characteristic in explanation.characteristics]
    remaining_shares = shares[max_characteristics:]
    if remaining_shares:
        rows.append(_build_total_row(f"{len(remaining_shares):,} others", remaining_shares, patterns))
    # The shares of a plugin combiner, whose scale is "own", do not add up to the posterior.
    if explanation.scale != "own":
        title = "log of the posterior" if explanation.scale == "log" else "posterior"
        rows.append(_build_total_row(title, [explanation.base, *shares], patterns))
    print_table(rows, ["characteristic", "value", "counts", "weight", *patterns])


def _build_total_row(title: str, shares: Sequence[Mapping[str, float | None]], patterns: list[str]) -> list[str]:
    return [title, "", "", "", *_format_share_sums(shares, patterns)]


def _format_share_sums(shares: Sequence[Mapping[str, float | None]], patterns: list[str]) -> list[str]:
    """Format the sum of `shares` for each pattern. A share of None is the logarithm of zero."""
    cells = []
    for pattern in patterns:
        terms = [share[pattern] for share in shares]
        total = sum(-math.inf if term is None else term for term in terms)
        cells.append(f"{total:+.3f}")
    return cells
