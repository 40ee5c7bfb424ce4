"""Generate seeded streams with a known structure: twelve for development, and twelve that are held out.

    python benchmarks/generated.py

The `unseen` group has different seeds and parameters, and generators that the `development` group lacks. It is an
unbiased test only as long as nothing is tuned on it.
"""

import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from common import WORK_DIRECTORY

EVENT_COUNT = 10_000

Stream = tuple[list[np.ndarray], np.ndarray]  # The input columns, and the integer label of each event.
StreamGenerator = Callable[[Generator, int], Stream]  # Takes the random generator and the event count.


def convert_to_categories(codes: np.ndarray) -> list[np.ndarray]:
    """Convert a matrix of small integers or booleans to text columns."""
    return list(np.char.add("v", codes.astype(int).astype(str)).T)


def add_label_noise(rng: Generator, labels: np.ndarray, noise_rate: float) -> np.ndarray:
    """Replace each label with a different one with probability `noise_rate`."""
    labels = labels.astype(int)
    pattern_count = labels.max() + 1
    wrong_labels = (labels + rng.integers(1, pattern_count, len(labels))) % pattern_count
    return np.where(rng.random(len(labels)) < noise_rate, wrong_labels, labels)


def assign_quantile_bins(scores: np.ndarray, bin_count: int) -> np.ndarray:
    return np.searchsorted(np.quantile(scores, np.arange(1, bin_count) / bin_count), scores)


def assign_periods(event_count: int, period_count: int) -> np.ndarray:
    """Return the period index of each event, for `period_count` consecutive periods of equal length."""
    return np.arange(event_count) * period_count // event_count


def label_with_random_tree(rng: Generator, features: np.ndarray, depth: int, pattern_count: int) -> np.ndarray:
    """Label the rows of the boolean matrix `features` by a random full tree that tests no column twice on a path."""
    if depth == 0:
        return np.full(len(features), rng.integers(pattern_count))
    split_column = rng.integers(features.shape[1])
    remaining_features = np.delete(features, split_column, axis=1)
    labels = np.empty(len(features), int)
    for branch_mask in (features[:, split_column], ~features[:, split_column]):
        labels[branch_mask] = label_with_random_tree(rng, remaining_features[branch_mask], depth - 1, pattern_count)
    return labels


def generate_decision_tree(
    rng: Generator, event_count: int, column_count: int, depth: int, pattern_count: int, noise_rate: float
) -> Stream:
    """Label binary columns by a random decision tree."""
    bits = rng.random((event_count, column_count)) < 0.5
    labels = label_with_random_tree(rng, bits, depth, pattern_count)
    return convert_to_categories(bits), add_label_noise(rng, labels, noise_rate)


def generate_disjunction(
    rng: Generator, event_count: int, column_count: int, rule_count: int, rule_length: int, noise_rate: float
) -> Stream:
    """Label binary columns by a disjunction of `rule_count` random conjunctions."""
    bits = rng.random((event_count, column_count)) < 0.5
    rule_matches = []
    for _ in range(rule_count):
        column_indices = rng.choice(column_count, rule_length, replace=False)
        required_values = rng.random(rule_length) < 0.5
        rule_matches.append((bits[:, column_indices] == required_values).all(axis=1))
    return convert_to_categories(bits), add_label_noise(rng, np.any(rule_matches, axis=0), noise_rate)


def generate_multiplexer(
    rng: Generator, event_count: int, address_bit_count: int, irrelevant_count: int, noise_rate: float
) -> Stream:
    """Generate binary columns of which the first `address_bit_count` encode the index of the label's column."""
    bits = rng.random((event_count, address_bit_count + 2**address_bit_count + irrelevant_count)) < 0.5
    label_columns = address_bit_count + bits[:, :address_bit_count] @ 2 ** np.arange(address_bit_count)
    return convert_to_categories(bits), add_label_noise(rng, bits[np.arange(event_count), label_columns], noise_rate)


def generate_smooth_boundary(
    rng: Generator, event_count: int, column_count: int, frequency: float, pattern_count: int
) -> Stream:
    """Label points by the level sets of a sum of eight random sinusoids."""
    points = rng.random((event_count, column_count))
    phases = points @ rng.normal(0, frequency, (column_count, 8)) + rng.uniform(0, 2 * np.pi, 8)
    return list(points.T), assign_quantile_bins(np.sin(phases).sum(axis=1), pattern_count)


def generate_oblique_parity(
    rng: Generator, event_count: int, column_count: int, plane_count: int, noise_rate: float
) -> Stream:
    """Label each point by the parity of the number of random hyperplanes that it lies above."""
    points = rng.uniform(-1, 1, (event_count, column_count))
    is_above = points @ rng.normal(size=(column_count, plane_count)) > rng.normal(0, 0.4, plane_count)
    return list(points.T), add_label_noise(rng, is_above.sum(axis=1) % 2, noise_rate)


def generate_shells(
    rng: Generator, event_count: int, column_count: int, irrelevant_count: int, shell_count: int
) -> Stream:
    """Label points by nested ellipsoidal shells with alternating patterns."""
    points = rng.normal(size=(event_count, column_count + irrelevant_count))
    radii = np.linalg.norm(points[:, :column_count] @ rng.normal(size=(column_count, 2 * column_count)), axis=1)
    return list(points.T), assign_quantile_bins(radii, shell_count) % 2


def generate_threshold_drift(
    rng: Generator,
    event_count: int,
    column_count: int,
    irrelevant_count: int,
    thresholds: tuple[float, ...],
    noise_rate: float,
) -> Stream:
    """Compare a sum of columns with a threshold that changes abruptly, after Street and Kim's SEA concepts."""
    points = rng.uniform(0, 10, (event_count, column_count + irrelevant_count))
    event_thresholds = np.array(thresholds)[assign_periods(event_count, len(thresholds))]
    return list(points.T), add_label_noise(rng, points[:, :column_count].sum(axis=1) > event_thresholds, noise_rate)


def generate_rotating_plane(
    rng: Generator, event_count: int, column_count: int, revolutions: float, noise_rate: float
) -> Stream:
    """Label points by a hyperplane that rotates at a constant rate, after Hulten, Spencer and Domingos."""
    points = rng.uniform(-1, 1, (event_count, column_count))
    rotation_basis = np.linalg.qr(rng.normal(size=(column_count, 2))).Q
    angles = np.linspace(0, 2 * np.pi * revolutions, event_count)
    normals = np.column_stack([np.cos(angles), np.sin(angles)]) @ rotation_basis.T
    return list(points.T), add_label_noise(rng, (points * normals).sum(axis=1) > 0, noise_rate)


def generate_moving_clusters(
    rng: Generator,
    event_count: int,
    column_count: int,
    cluster_count: int,
    pattern_count: int,
    standard_deviation: float,
    drift_distance: float,
) -> Stream:
    """Sample Gaussian clusters, several per pattern, whose centres move `drift_distance` along straight lines."""
    cluster_indices = rng.integers(cluster_count, size=event_count)
    initial_centres = rng.random((cluster_count, column_count))
    displacements = rng.normal(size=(cluster_count, column_count))
    displacements *= drift_distance / np.linalg.norm(displacements, axis=1, keepdims=True)
    elapsed_fractions = np.linspace(0, 1, event_count)[:, None]
    centres = initial_centres[cluster_indices] + displacements[cluster_indices] * elapsed_fractions
    return list(rng.normal(centres, standard_deviation).T), cluster_indices % pattern_count


def generate_recurring_concepts(
    rng: Generator,
    event_count: int,
    column_count: int,
    concept_count: int,
    period_count: int,
    pattern_count: int,
    noise_rate: float,
) -> Stream:
    """Label numeric columns by `concept_count` trees of depth 4, which are active in rotation."""
    points = rng.random((event_count, column_count))
    labels_by_concept = []
    for _ in range(concept_count):
        thresholds = rng.uniform(0.3, 0.7, column_count)
        labels_by_concept.append(label_with_random_tree(rng, points > thresholds, 4, pattern_count))
    active_concepts = assign_periods(event_count, period_count) % concept_count
    labels = np.array(labels_by_concept)[active_concepts, np.arange(event_count)]
    return list(points.T), add_label_noise(rng, labels, noise_rate)


def generate_rare_patterns(
    rng: Generator, event_count: int, column_count: int, pattern_count: int, decay: float
) -> Stream:
    """Sample two log-normal clusters per pattern. Each pattern is `decay` times as frequent as the previous one."""
    frequencies = decay ** np.arange(pattern_count)
    labels = rng.choice(pattern_count, event_count, p=frequencies / frequencies.sum())
    cluster_centres = rng.normal(0, 1.3, (pattern_count, 2, column_count))
    centres = cluster_centres[labels, rng.integers(2, size=event_count)]
    return list(np.exp(rng.normal(centres) / 2).T), labels


def generate_loans(rng: Generator, event_count: int, rule_indices: tuple[int, ...], noise_rate: float) -> Stream:
    """Label categories and numbers by the rules `rule_indices` in sequence, in the manner of Agrawal's generator."""
    age = rng.integers(20, 81, event_count)
    salary = rng.uniform(20, 150, event_count)
    bonus = np.where(salary < 75, rng.uniform(10, 75, event_count), 0)
    category_codes = rng.integers(0, (5, 20, 9), (event_count, 3))
    education, car, region = category_codes.T
    house_value = (region + 1) * rng.uniform(50, 150, event_count)
    debt = rng.uniform(0, 500, event_count)
    age_group = age // 21
    labels_by_rule = np.array(
        [
            abs(salary - rng.uniform(45, 125, (4, 2))[age_group, education // 3]) < 28,
            np.where(car % 3 == 0, salary + bonus > debt / 2.5, (education + age_group) % 3 == 0),
            salary + bonus - 12 * education + house_value / 12 - debt / 4 > 55,
            np.where(region < 4, (age > 45) ^ (debt > 250), car < salary / 8),
        ]
    )
    active_rules = np.array(rule_indices)[assign_periods(event_count, len(rule_indices))]
    labels = labels_by_rule[active_rules, np.arange(event_count)]
    columns = [age, salary, bonus, house_value, debt, *convert_to_categories(category_codes)]
    return columns, add_label_noise(rng, labels, noise_rate)


def generate_led_display(
    rng: Generator, event_count: int, irrelevant_count: int, noise_rate: float, drift_count: int
) -> Stream:
    """Generate Breiman's noisy seven-segment display. Each drift swaps three segments with irrelevant columns."""
    segment_masks = np.array([0x3F, 0x06, 0x5B, 0x4F, 0x66, 0x6D, 0x7D, 0x07, 0x7F, 0x6F])
    digits = rng.integers(10, size=event_count)
    segments = (segment_masks[digits, None] >> np.arange(7) & 1) ^ (rng.random((event_count, 7)) < noise_rate)
    bits = np.hstack([segments, rng.integers(2, size=(event_count, irrelevant_count))])
    for drift_start in np.linspace(0, event_count, drift_count + 2, dtype=int)[1:-1]:
        segment_columns = rng.choice(7, 3, replace=False)
        irrelevant_columns = 7 + rng.choice(irrelevant_count, 3, replace=False)
        swapped_columns = np.append(segment_columns, irrelevant_columns)
        bits[drift_start:, swapped_columns] = bits[drift_start:, swapped_columns[::-1]]
    return convert_to_categories(bits), digits


def generate_paired_categories(
    rng: Generator, event_count: int, cardinalities: tuple[int, ...], pattern_count: int
) -> Stream:
    """Label skewed categories by a softmax whose logits depend on pairs of adjacent columns."""
    codes = (np.array(cardinalities) * rng.random((event_count, len(cardinalities))) ** 2).astype(int)
    logits = sum(
        rng.normal(0, 1.5, (cardinalities[j], cardinalities[j + 1], pattern_count))[codes[:, j], codes[:, j + 1]]
        for j in range(0, len(cardinalities) - 1, 2)
    )
    return convert_to_categories(codes), (logits + rng.gumbel(size=(event_count, pattern_count))).argmax(axis=1)


def generate_with_irrelevant_columns(
    rng: Generator, event_count: int, base_generator: StreamGenerator, numeric_count: int, binary_count: int
) -> Stream:
    """Generate half of `event_count` events with `base_generator`, add random columns, and shuffle the columns."""
    event_count //= 2
    columns, labels = base_generator(rng, event_count)
    columns += list(rng.random((numeric_count, event_count)))
    columns += convert_to_categories(rng.random((event_count, binary_count)) < 0.5)
    return [columns[j] for j in rng.permutation(len(columns))], labels


# The group name and the stream name determine a stream's seed.
DEVELOPMENT_GENERATORS: dict[str, StreamGenerator] = {
    "deep_tree": partial(generate_decision_tree, column_count=30, depth=6, pattern_count=2, noise_rate=0.02),
    "any_rule": partial(generate_disjunction, column_count=40, rule_count=10, rule_length=4, noise_rate=0.02),
    "smooth": partial(generate_smooth_boundary, column_count=3, frequency=5, pattern_count=2),
    "oblique": partial(generate_oblique_parity, column_count=4, plane_count=3, noise_rate=0.02),
    "jumping_threshold": partial(
        generate_threshold_drift, column_count=2, irrelevant_count=1, thresholds=(8, 9, 7, 9.5), noise_rate=0.1
    ),
    "rotating_plane": partial(generate_rotating_plane, column_count=10, revolutions=0.5, noise_rate=0.05),
    "moving_blobs": partial(
        generate_moving_clusters,
        column_count=8,
        cluster_count=40,
        pattern_count=4,
        standard_deviation=0.15,
        drift_distance=1,
    ),
    "recurring": partial(
        generate_recurring_concepts, column_count=6, concept_count=3, period_count=9, pattern_count=2, noise_rate=0.05
    ),
    "rare_patterns": partial(generate_rare_patterns, column_count=8, pattern_count=10, decay=0.5),
    "useless_columns": partial(
        generate_with_irrelevant_columns,
        base_generator=partial(generate_smooth_boundary, column_count=4, frequency=2, pattern_count=2),
        numeric_count=150,
        binary_count=50,
    ),
    "loans": partial(generate_loans, rule_indices=(0, 1), noise_rate=0.05),
    "led": partial(generate_led_display, irrelevant_count=17, noise_rate=0.1, drift_count=0),
}
UNSEEN_GENERATORS: dict[str, StreamGenerator] = {
    "u01": partial(generate_decision_tree, column_count=22, depth=7, pattern_count=3, noise_rate=0.04),
    "u02": partial(generate_multiplexer, address_bit_count=3, irrelevant_count=9, noise_rate=0.03),
    "u03": partial(generate_smooth_boundary, column_count=2, frequency=8, pattern_count=3),
    "u04": partial(generate_shells, column_count=3, irrelevant_count=2, shell_count=4),
    "u05": partial(
        generate_threshold_drift, column_count=3, irrelevant_count=2, thresholds=(13, 16, 12, 17, 14), noise_rate=0.15
    ),
    "u06": partial(generate_rotating_plane, column_count=5, revolutions=1.25, noise_rate=0.08),
    "u07": partial(
        generate_recurring_concepts, column_count=9, concept_count=2, period_count=7, pattern_count=4, noise_rate=0.08
    ),
    "u08": partial(
        generate_moving_clusters,
        column_count=5,
        cluster_count=24,
        pattern_count=6,
        standard_deviation=0.09,
        drift_distance=1.6,
    ),
    "u09": partial(generate_paired_categories, cardinalities=(4, 12, 6, 6, 3, 25, 60), pattern_count=3),
    "u10": partial(
        generate_with_irrelevant_columns,
        base_generator=partial(generate_rare_patterns, column_count=6, pattern_count=6, decay=0.45),
        numeric_count=60,
        binary_count=190,
    ),
    "u11": partial(generate_loans, rule_indices=(3, 2, 3), noise_rate=0.03),
    "u12": partial(generate_led_display, irrelevant_count=12, noise_rate=0.07, drift_count=3),
}
GENERATORS_BY_GROUP = {"development": DEVELOPMENT_GENERATORS, "unseen": UNSEEN_GENERATORS}


def generate_table(group: str, stream_name: str) -> pa.Table:
    rng = np.random.default_rng(zlib.crc32(f"{group}/{stream_name}".encode()))
    columns, labels = GENERATORS_BY_GROUP[group][stream_name](rng, EVENT_COUNT)
    inputs = {f"x{j}": column for j, column in enumerate(columns)}
    return pa.table(inputs | {"label": np.char.add("c", labels.astype(int).astype(str))})


def main() -> None:
    for group, generators in GENERATORS_BY_GROUP.items():
        output_directory = WORK_DIRECTORY / group
        output_directory.mkdir(parents=True, exist_ok=True)
        for stream_name in generators:
            pq.write_table(generate_table(group, stream_name), output_directory / f"{stream_name}.parquet")
        print(f"{len(generators)} streams in {output_directory}")


if __name__ == "__main__":
    main()
