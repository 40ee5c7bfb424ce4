"""Print the accuracy, log loss, calibration error and CPU time of postprob and its peers, as Markdown.

    python benchmarks/accuracy.py                the real streams; also plots docs/accuracy.png
    python benchmarks/accuracy.py development    or `unseen`: the streams of generated.py
    python benchmarks/accuracy.py delayed        every label delayed by 1,000 events

Peers without a cached result are run first, which can take an hour. If River reaches its timeout, the comparison
with it covers only the events that it processed. Log loss is computed over all labelled events, with probabilities
clipped at 1e-15, so the first occurrence of a pattern costs every learner the same 34.5.
"""

import csv
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from matplotlib.figure import Figure

import postprob
from common import (
    DEFAULT_DATA_DIRECTORY,
    REPOSITORY_ROOT,
    WORK_DIRECTORY,
    create_argument_parser,
    create_temporary_directory,
    format_percent,
    print_markdown_table,
)
from generated import GENERATORS_BY_GROUP
from peers import FOREST_PEERS, SETTINGS_BY_PEER, PeerResult, PeerTrial, compute_log_loss

MODELS = ("auto", "bayes")
CALIBRATION_BIN_COUNT = 15
MIN_CALIBRATION_EVENTS = 5_000  # In a shorter stream, sampling noise alone gives a large calibration error.
LABEL_DELAY = 1_000
IGNORED_COLUMNS_BY_DELAYED_STREAM = {"streams/electricity.parquet": (), "flights.parquet": ("id", "known_at")}

PeerResultLoader = Callable[[PeerTrial], PeerResult | None]


@dataclass(frozen=True)
class EventScores:
    """The outcome of each labelled event of a postprob run, as parallel arrays."""

    t: np.ndarray
    label_index: np.ndarray
    is_correct: np.ndarray
    label_probability: np.ndarray
    max_probability: np.ndarray

    def select_range(self, start: int, stop: int) -> "EventScores":
        """Return the scores of the events with `start <= t < stop`."""
        mask = (start <= self.t) & (self.t < stop)
        return EventScores(**{name: values[mask] for name, values in vars(self).items()})

    @property
    def accuracy(self) -> float:
        return float(self.is_correct.mean())

    @property
    def log_loss(self) -> float:
        return compute_log_loss(self.label_probability)

    @property
    def calibration_error(self) -> float:
        """The mean absolute difference between `max_probability` and the accuracy, over bins of equal width."""
        bin_indices = np.minimum(self.max_probability * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
        difference_sums = np.bincount(bin_indices, self.max_probability - self.is_correct)
        return float(np.abs(difference_sums).sum() / len(bin_indices))

    @property
    def majority_accuracy(self) -> float:
        """The accuracy of always predicting the most frequent pattern."""
        return float(np.bincount(self.label_index).max() / len(self.label_index))


@dataclass(frozen=True)
class StreamComparison:
    """The results of postprob and its peers on one stream."""

    name: str
    event_count: int
    scores_by_model: dict[str, EventScores]
    cpu_seconds_by_model: dict[str, float]
    local_results: dict[str, PeerResult]  # The peers that processed the whole stream on this machine.
    published_results: dict[str, PeerResult]  # The peers in peers.csv.
    river_result: PeerResult | None  # May cover only a prefix of the stream.

    @property
    def peer_results(self) -> dict[str, PeerResult]:
        return self.published_results | self.local_results

    @property
    def best_peer(self) -> str:
        return max(self.peer_results, key=lambda peer: self.peer_results[peer].accuracy)

    @property
    def best_peer_accuracy(self) -> float:
        return self.peer_results[self.best_peer].accuracy

    @property
    def accuracy_margin(self) -> float:
        """The accuracy of `auto` minus the best peer's, in percentage points, at the two decimals of peers.csv."""
        return round(100 * (self.scores_by_model["auto"].accuracy - self.best_peer_accuracy), 2)

    @property
    def fastest_forest_result(self) -> PeerResult | None:
        """The result of the fastest forest that was timed on this machine."""
        return self.local_results.get(find_fastest_forest(self.local_results))

    def compute_log_loss_on_river_prefix(self) -> float:
        """Return the log loss of `auto` on the events that River processed."""
        return self.scores_by_model["auto"].select_range(0, self.river_result.events).log_loss


def find_fastest_forest(result_by_peer: dict[str, PeerResult]) -> str | None:
    return min(result_by_peer.keys() & FOREST_PEERS, key=lambda peer: result_by_peer[peer].cpu_seconds, default=None)


def read_event_scores(export_path: Path) -> EventScores:
    table = pq.read_table(export_path).filter(pc.field("label").is_valid())
    posterior_columns = [name for name in table.column_names if name.startswith("p_")]
    posteriors = np.column_stack([table[name].fill_null(0).to_numpy() for name in posterior_columns])
    labels = table["label"].to_pylist()
    label_indices = np.array([posterior_columns.index(f"p_{label}") for label in labels])
    return EventScores(
        t=table["t"].to_numpy(),
        label_index=label_indices,
        is_correct=np.array(labels, object) == np.array(table["decision"].to_pylist(), object),
        label_probability=posteriors[np.arange(len(labels)), label_indices],
        max_probability=posteriors.max(axis=1),
    )


def run_postprob(stream_path: Path, model: str, **options: object) -> tuple[EventScores, float]:
    """Return the scores, and the CPU seconds of all threads from reading the file to writing the log."""
    with create_temporary_directory() as directory:
        run_directory = Path(directory, "run")
        export_path = Path(directory, "decisions.parquet")
        start_time = time.process_time()
        postprob.run(stream_path, model=model, label="label", out=run_directory, **options)
        cpu_seconds = time.process_time() - start_time
        postprob.export(run_directory, export_path)
        return read_event_scores(export_path), cpu_seconds


def load_or_run_peer(
    trial: PeerTrial, ignore_cache: bool, cache_only: bool, timeout_seconds: float
) -> PeerResult | None:
    result = None if ignore_cache else trial.read_cached_result()
    if result is None and not cache_only:
        print(f"running {trial.peer} on {trial.stream_path.stem}", file=sys.stderr)
        return trial.run_peer(timeout_seconds)
    return result


def read_published_results(csv_path: Path) -> dict[str, dict[str, PeerResult]]:
    """Return the results in peers.csv, by stream name and then by peer."""
    results = defaultdict(dict)
    for row in csv.DictReader(csv_path.read_text().splitlines()):
        result = PeerResult(int(row["events"]), float(row["accuracy"]) / 100, float(row["cpu_seconds"]))
        results[row["stream"]][row["learner"]] = result
    return results


def compare_on_stream(
    stream_path: Path, published_results: dict[str, PeerResult], load_peer_result: PeerResultLoader
) -> StreamComparison:
    # Of the forests with published results, only River's and the fastest must run on this machine.
    optional_peers = (published_results.keys() & FOREST_PEERS) - {"river_arf", find_fastest_forest(published_results)}
    result_by_peer = {}
    for peer in SETTINGS_BY_PEER:
        trial = PeerTrial(stream_path, peer)
        result_by_peer[peer] = trial.read_cached_result() if peer in optional_peers else load_peer_result(trial)
    event_count = pq.read_metadata(stream_path).num_rows
    local_results = {peer: result for peer, result in result_by_peer.items() if result and result.events == event_count}
    if not local_results and not published_results:
        sys.exit(f"error: no peer result for {stream_path.stem} is cached. Omit --cached.")

    scores_by_model = {}
    cpu_seconds_by_model = {}
    for model in MODELS:
        run_postprob(stream_path, model)  # Warm up: load or compile the kernels that this stream needs.
        scores_by_model[model], cpu_seconds_by_model[model] = run_postprob(stream_path, model)
    return StreamComparison(
        name=stream_path.stem,
        event_count=event_count,
        scores_by_model=scores_by_model,
        cpu_seconds_by_model=cpu_seconds_by_model,
        local_results=local_results,
        published_results=published_results,
        river_result=result_by_peer["river_arf"],
    )


def build_table_row(comparison: StreamComparison) -> dict[str, str]:
    auto_scores = comparison.scores_by_model["auto"]
    bayes_scores = comparison.scores_by_model["bayes"]
    river_result = comparison.river_result
    forest_result = comparison.fastest_forest_result
    river_log_loss = f"{river_result.log_loss:.3f}" if river_result else "-"
    if river_result and river_result.events < comparison.event_count:
        river_log_loss += f" (first {river_result.events:,}; auto {comparison.compute_log_loss_on_river_prefix():.3f})"
    return {
        "stream": comparison.name,
        "events": f"{comparison.event_count:,}",
        "auto %": format_percent(auto_scores.accuracy),
        "bayes %": format_percent(bayes_scores.accuracy),
        "best peer %": f"{format_percent(comparison.best_peer_accuracy)} {comparison.best_peer}",
        "lead": f"{comparison.accuracy_margin:+.2f}",
        "log loss: auto": f"{auto_scores.log_loss:.3f}",
        "bayes": f"{bayes_scores.log_loss:.3f}",
        "River": river_log_loss,
        "calibration error": f"{auto_scores.calibration_error:.4f}",
        "CPU s: auto": f"{comparison.cpu_seconds_by_model['auto']:.2f}",
        "fastest forest": f"{forest_result.cpu_seconds:.1f}" if forest_result else "-",
    }


def format_true_count(conditions: Iterable[bool]) -> str:
    conditions = list(conditions)
    return f"{sum(conditions)} of {len(conditions)}"


def compute_mean_accuracy(comparisons: list[StreamComparison], model: str) -> float:
    return fmean(comparison.scores_by_model[model].accuracy for comparison in comparisons)


def compute_mean_best_peer_accuracy(comparisons: list[StreamComparison]) -> float:
    return fmean(comparison.best_peer_accuracy for comparison in comparisons)


def print_accuracy_summary(comparisons: list[StreamComparison]) -> None:
    print(
        f"Mean accuracy: auto {format_percent(compute_mean_accuracy(comparisons, 'auto'))}, "
        f"bayes {format_percent(compute_mean_accuracy(comparisons, 'bayes'))}, "
        f"best peer {format_percent(compute_mean_best_peer_accuracy(comparisons))}"
    )
    worst = min(comparisons, key=lambda comparison: comparison.accuracy_margin)
    wins = format_true_count(comparison.accuracy_margin > 0 for comparison in comparisons)
    print(f"Ahead of the best peer on {wins}; the least lead is {worst.accuracy_margin:+.2f}, on {worst.name}")


def print_probability_summary(comparisons: list[StreamComparison]) -> None:
    wins_over_bayes = format_true_count(
        comparison.scores_by_model["auto"].log_loss < comparison.scores_by_model["bayes"].log_loss
        for comparison in comparisons
    )
    wins_over_river = format_true_count(
        comparison.compute_log_loss_on_river_prefix() < comparison.river_result.log_loss
        for comparison in comparisons
        if comparison.river_result
    )
    print(f"Log loss below bayes on {wins_over_bayes}, below River on {wins_over_river}")
    auto_scores = [comparison.scores_by_model["auto"] for comparison in comparisons]
    errors = [scores.calibration_error for scores in auto_scores if len(scores.t) > MIN_CALIBRATION_EVENTS]
    if errors:
        print(f"Largest calibration error on a stream of over {MIN_CALIBRATION_EVENTS:,} events: {max(errors):.4f}")


def print_cpu_summary(comparisons: list[StreamComparison]) -> None:
    auto_seconds = sum(comparison.cpu_seconds_by_model["auto"] for comparison in comparisons)
    forest_results = [comparison.fastest_forest_result for comparison in comparisons]
    if all(forest_results):
        forest_seconds = sum(result.cpu_seconds for result in forest_results)
        speedup = forest_seconds / auto_seconds
        print(f"CPU: {auto_seconds:.2f} s, 1/{speedup:.1f} of the fastest forests' {forest_seconds:.0f} s")
    else:
        print(f"CPU: {auto_seconds:.2f} s; on some streams no forest has been timed on this machine")


def print_incomplete_streams(comparisons: list[StreamComparison]) -> None:
    names = [comparison.name for comparison in comparisons if len(comparison.peer_results) < len(SETTINGS_BY_PEER)]
    if names:
        print(f"Some peer has no result for the whole of: {', '.join(names)}")


def plot_accuracy_against_cpu_time(comparisons: list[StreamComparison], output_path: Path) -> None:
    """Plot mean accuracy against total CPU time, for each learner that completed every stream."""
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()

    def plot_learner(name: str, cpu_seconds: float, accuracy: float, colour: str, is_filled: bool = True) -> None:
        position = (cpu_seconds, 100 * accuracy)
        axes.plot(*position, "o", color=colour, fillstyle="full" if is_filled else "none")
        axes.annotate(name, position, xytext=(7, -3), textcoords="offset points", color=colour, fontsize=8)

    for model in MODELS:
        cpu_seconds = sum(comparison.cpu_seconds_by_model[model] for comparison in comparisons)
        plot_learner(f"postprob {model}", cpu_seconds, compute_mean_accuracy(comparisons, model), "tab:blue")

    results_by_peer = {
        peer: [comparison.peer_results.get(peer) for comparison in comparisons] for peer in SETTINGS_BY_PEER
    }
    results_by_peer["fastest forests"] = [comparison.fastest_forest_result for comparison in comparisons]
    for peer, results in results_by_peer.items():
        if not all(results):
            continue
        is_timed_locally = all(
            result in comparison.local_results.values() for result, comparison in zip(results, comparisons, strict=True)
        )
        cpu_seconds = sum(result.cpu_seconds for result in results)
        plot_learner(peer, cpu_seconds, fmean(result.accuracy for result in results), "dimgrey", is_timed_locally)

    best_peer_percent = 100 * compute_mean_best_peer_accuracy(comparisons)
    axes.axhline(best_peer_percent, color="dimgrey", ls=":", label="best peer of each stream")
    axes.plot([], [], "o", color="dimgrey", fillstyle="none", label="CPU time partly from peers.csv")
    axes.set(xscale="log", xlabel=f"CPU seconds for all {len(comparisons)} streams", ylabel="mean accuracy, %")
    axes.set_xlim(right=4 * axes.get_xlim()[1])
    axes.legend(loc="lower right", frameon=False, fontsize=9)
    output_path.parent.mkdir(exist_ok=True)
    figure.savefig(output_path, dpi=130)


def generate_delayed_rows(
    stream_path: Path, ignored_columns: tuple[str, ...], load_peer_result: PeerResultLoader
) -> Iterator[dict[str, str]]:
    """Yield a table row for the whole stream, and one for the events from the first label to River's last event."""
    trial = PeerTrial(stream_path, "river_arf", LABEL_DELAY, ignored_columns)
    river_result = load_peer_result(trial)
    river_event_count = river_result.events if river_result else 0
    stream_scores, _ = run_postprob(stream_path, "auto", delay=LABEL_DELAY, ignore=ignored_columns)
    for start, stop in [(0, pq.read_metadata(stream_path).num_rows), (LABEL_DELAY + 1, river_event_count)]:
        if start >= stop:
            continue
        scores = stream_scores.select_range(start, stop)
        river_accuracy = river_log_loss = "-"
        if stop <= river_event_count:
            outcomes = pq.read_table(trial.compute_cache_path(".parquet"), filters=pc.field("t") >= start)
            river_accuracy = format_percent(outcomes["correct"].to_numpy().mean())
            river_log_loss = f"{compute_log_loss(outcomes['probability'].to_numpy()):.3f}"
        yield {
            "stream": stream_path.stem,
            "events": f"{start:,} to {stop - 1:,}",
            "auto %": format_percent(scores.accuracy),
            "constant guess %": format_percent(scores.majority_accuracy),
            "River %": river_accuracy,
            "log loss: auto": f"{scores.log_loss:.3f}",
            "River": river_log_loss,
        }


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("streams", nargs="?", choices=["real", *GENERATORS_BY_GROUP, "delayed"], default="real")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA_DIRECTORY, help="default: ../shared/data")
    parser.add_argument("--plot", type=Path, default=REPOSITORY_ROOT / "docs" / "accuracy.png", help="the plot file")
    parser.add_argument("--limit", type=float, default=900, help="River's timeout in seconds (default: %(default)s)")
    cache_mode = parser.add_mutually_exclusive_group()
    cache_mode.add_argument("--again", action="store_true", help="ignore the cache, and run the peers again")
    cache_mode.add_argument("--cached", action="store_true", help="use only cached peer results")
    arguments = parser.parse_args()
    load_peer_result = partial(
        load_or_run_peer, ignore_cache=arguments.again, cache_only=arguments.cached, timeout_seconds=arguments.limit
    )

    if arguments.streams in GENERATORS_BY_GROUP:
        stream_paths = sorted((WORK_DIRECTORY / arguments.streams).glob("*.parquet"))
        if not stream_paths:
            parser.error("the generated streams are missing: run benchmarks/generated.py first")
        published_by_stream = {}
    else:
        stream_paths = sorted((arguments.data / "streams").glob("*.parquet"))
        if not stream_paths:
            parser.error(f"{arguments.data} has no streams: pass the directory of the real data as --data")
        published_by_stream = read_published_results(arguments.data / "peers.csv")

    if arguments.streams == "delayed":
        rows = []
        for relative_path, ignored_columns in IGNORED_COLUMNS_BY_DELAYED_STREAM.items():
            rows += generate_delayed_rows(arguments.data / relative_path, ignored_columns, load_peer_result)
        print_markdown_table(rows)
        return

    comparisons = [
        compare_on_stream(path, published_by_stream.get(path.stem, {}), load_peer_result) for path in stream_paths
    ]
    print_markdown_table([build_table_row(comparison) for comparison in comparisons])
    print_accuracy_summary(comparisons)
    print_probability_summary(comparisons)
    print_cpu_summary(comparisons)
    print_incomplete_streams(comparisons)
    if arguments.streams == "real":
        plot_accuracy_against_cpu_time(comparisons, arguments.plot)


if __name__ == "__main__":
    main()
