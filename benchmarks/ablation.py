"""Print the effect of removing each part of `auto`, or of limiting its memory, as a Markdown table.

python benchmarks/ablation.py [parts|memory] [--data DIRECTORY]
"""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import postprob
from common import DEFAULT_DATA_DIRECTORY, WORK_DIRECTORY, create_argument_parser, format_percent, print_markdown_table
from postprob.model.loading import parse_model
from postprob.model.presets import generate_preset_characteristics
from postprob.sources import ReadRequest, open_sources

CharacteristicPredicate = Callable[[dict[str, Any]], bool]

PREDICATE_BY_PART: dict[str, CharacteristicPredicate] = {
    "nothing": lambda _: False,
    "trees": lambda characteristic: characteristic["kind"] == "trees",
    "random joins": lambda characteristic: characteristic.get("family", "").endswith("joins"),
    "Gaussians": lambda characteristic: characteristic["kind"] == "gaussian",
    "short memories": lambda characteristic: bool(characteristic.get("memory")),
    "exact values of numbers": lambda characteristic: characteristic.get("family") == "exact",
}
MEMORY_LIMITS = ("64kB", "256kB", "1MB", "4MB", "16MB", "1GB")
MEMORY_STREAM_NAMES = ("adult", "electricity", "letter", "nursery")


def run_ablated_model(stream_path: Path, is_removed: CharacteristicPredicate, combiner_kind: str) -> postprob.Summary:
    """Run the characteristics of `auto` for which `is_removed` is false."""
    first_chunk = next(open_sources(stream_path)[0].read_chunks(ReadRequest("label")))
    auto_characteristics = generate_preset_characteristics(parse_model({}), first_chunk.columns, None)
    characteristics = [characteristic for characteristic in auto_characteristics if not is_removed(characteristic)]
    return postprob.run(stream_path, {"characteristic": characteristics, "combiner": {"kind": combiner_kind}})


def print_parts_table(real_paths: list[Path]) -> None:
    paths_by_group = {"real": real_paths, "generated": sorted((WORK_DIRECTORY / "development").glob("*.parquet"))}
    variants = [(part_name, is_removed, "learned") for part_name, is_removed in PREDICATE_BY_PART.items()]
    variants.append(("learned weights", PREDICATE_BY_PART["nothing"], "product"))
    rows = []
    for part_name, is_removed, combiner_kind in variants:
        row = {"without": part_name}
        for group, stream_paths in paths_by_group.items():
            summaries = [run_ablated_model(path, is_removed, combiner_kind) for path in stream_paths]
            row[f"{group}: accuracy %"] = format_percent(fmean(summary.accuracy for summary in summaries))
            row[f"{group}: log loss"] = f"{fmean(summary.log_loss for summary in summaries):.3f}"
        rows.append(row)
    print_markdown_table(rows)


def print_memory_table(real_paths: list[Path]) -> None:
    stream_paths = [path for path in real_paths if path.stem in MEMORY_STREAM_NAMES]
    rows = []
    for memory_limit in MEMORY_LIMITS:
        row = {"memory": memory_limit}
        for path in stream_paths:
            summary = postprob.run(path, memory=memory_limit)
            row[path.stem] = f"{format_percent(summary.accuracy)} ({summary.memory['used'] / 2**20:.2f} MB)"
        rows.append(row)
    print_markdown_table(rows)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("table", nargs="?", choices=["parts", "memory"], default="parts")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA_DIRECTORY)
    arguments = parser.parse_args()
    real_paths = sorted((arguments.data / "streams").glob("*.parquet"))
    if arguments.table == "parts":
        print_parts_table(real_paths)
    else:
        print_memory_table(real_paths)


if __name__ == "__main__":
    main()
