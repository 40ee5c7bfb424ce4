"""The summary table that `run` and `label` print."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from postprob.interfaces.cli.formatting import format_list, format_number, format_percent, format_size
from postprob.interfaces.cli.terminal import print_table

if TYPE_CHECKING:
    from postprob import Summary

_DESCRIPTION_BY_SKIP_REASON = {
    "repeated": "rows that the run already had",
    "same label": "labels that the run already had",
    "unknown id": "labels for unknown ids",
    "another label": "labels that contradict an earlier one (--correct takes them)",
}
_UNIT_BY_EVICTION_COUNTER = {"codes_forgotten": "codes", "keys_forgotten": "keys", "gaussians_dropped": "Gaussians"}


def print_summary(summary: "Summary", stderr: bool = False) -> None:
    print_table(_generate_rows(summary), stderr=stderr)


def _generate_rows(summary: "Summary") -> Iterator[tuple[str, str]]:
    yield "run", str(summary.run)
    yield "inputs", _describe_inputs(summary)
    yield "accuracy", format_percent(summary.accuracy)
    yield "log loss", format_number(summary.log_loss)
    if summary.mean_loss is not None:
        yield "mean loss", format_number(summary.mean_loss)
    yield "patterns", format_list(summary.patterns) or "-"
    for kind, column_names in _group_columns_by_kind(summary).items():
        yield f"read as {kind}", format_list(column_names)
    yield "labels", _describe_labels(summary)
    for reason, count in summary.skipped.items():
        examples = f", such as {format_list(summary.skipped_ids[reason])}" if reason in summary.skipped_ids else ""
        yield "skipped", f"{count:,} {_DESCRIPTION_BY_SKIP_REASON[reason]}{examples}"
    yield "memory", _describe_memory(summary)
    if summary.recoveries:
        yield "recovered", f"from {summary.recoveries} lost actors"
    yield "head", str(summary.head)
    for notice in summary.notices:
        yield "note", notice


def _describe_inputs(summary: "Summary") -> str:
    added = ", ".join(f"{count:,} {unit}" for unit, count in summary.added.items() if count) or "nothing"
    return f"{summary.events:,}, of which {summary.labelled:,} labelled (added {added} in {summary.seconds:.1f} s)"


def _group_columns_by_kind(summary: "Summary") -> dict[str, list[str]]:
    names_by_kind: dict[str, list[str]] = {}
    for name, kind in summary.columns.items():
        names_by_kind.setdefault(kind, []).append(name)
    return names_by_kind


def _describe_labels(summary: "Summary") -> str:
    clauses = [summary.delay]
    if summary.waiting:
        clauses.append(f"{summary.waiting:,} inputs are waiting")
    if summary.unlearned:
        clauses.append(f"{summary.unlearned:,} labels came too late to be learned")
    return "; ".join(clauses)


def _describe_memory(summary: "Summary") -> str:
    memory = summary.memory
    usage = f"{format_size(memory['used'])} of {format_size(memory['limit'])}"
    noun = "characteristic" if summary.characteristics == 1 else "characteristics"
    evictions = [f"{memory[key]:,} {unit}" for key, unit in _UNIT_BY_EVICTION_COUNTER.items() if memory[key]]
    return f"{usage} for {summary.characteristics:,} {noun}; forgot {', '.join(evictions) or 'nothing'}"
