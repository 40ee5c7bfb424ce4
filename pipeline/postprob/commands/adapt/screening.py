"""Rank joins by how much of a model's residuals they explain, without running them.

The residual of an input is r_i = [label is i] - P(i). For each code of a join and each pattern, let G = sum r,
S = sum r^2 and H = sum P(i)(1 - P(i)). Summing over all codes and patterns,

    signal = sum (G^2 - S) / (H + 1)        noise = sum S / (H + 1)        score = signal^2 / (signal + noise)

For an uninformative join the signal has mean 0, whatever the number of codes, and the score stays near 2. As a
correction for multiple comparisons, log(number of candidate features) is subtracted for each feature of the join.
"""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Annotated

import numpy as np

from postprob.commands.adapt.candidate_features import CandidateFeature
from postprob.commands.adapt.evaluation import Experiment
from postprob_primitives.jit import Array, Floats, Indices, IntegerMatrix, Matrix, Out, kernel

LevelMatrix = Annotated[Array, np.int16, 2]
Join = tuple[int, ...]
"""Indices of candidate features, in ascending order."""

_MAX_JOIN_SIZE = 8
_COARSE_RESIDUAL_COUNT = 1 << 14
"""Inputs times patterns in the coarse pass, which scores many joins."""
_MIN_COARSE_ROW_COUNT = 1024
_FINE_RESIDUAL_COUNT = 1 << 20
"""Inputs times patterns in the fine pass, which scores the shortlist."""
_SHORTLIST_SIZE = 96
_BEAM_WIDTH = 6
_BEAM_DEPTH = 3
_MAX_EXHAUSTIVE_JOIN_COUNT = 8192
"""If the primary features have more pairs than this, or more triples, half this many are sampled instead."""
_MAX_NEIGHBOUR_COUNT = 768


class JoinScreener:
    def __init__(self, features: Sequence[CandidateFeature], rng: random.Random) -> None:
        self._features = features
        self._rng = rng
        self._levels = np.array([feature.levels for feature in features], np.int16)
        self._primary_indices = [index for index, feature in enumerate(features) if feature.is_primary]
        self._single_feature_joins: list[Join] = [(index,) for index in range(len(features))]

    def rank_joins(
        self, experiment: Experiment, current_joins: Iterable[Join], include_combinations: bool
    ) -> list[Join]:
        """Return joins with a positive score, best first, by beam search from single features and `current_joins`.

        `include_combinations` adds the pairs and triples of primary features. Only that finds a parity, in which no
        subset of the features is informative.
        """
        coarse_row_count = max(_COARSE_RESIDUAL_COUNT // experiment.posteriors.shape[1], _MIN_COARSE_ROW_COUNT)
        coarse_scorer = _JoinScorer(self._levels, experiment, coarse_row_count)
        initial_joins = [*self._single_feature_joins, *self._sample_neighbours(current_joins)]
        if include_combinations:
            initial_joins += self._generate_pairs_and_triples()
        scores = coarse_scorer.score_joins(initial_joins)
        for _ in range(_BEAM_DEPTH):
            neighbours = self._sample_neighbours(_sort_by_score(scores)[:_BEAM_WIDTH])
            scores |= coarse_scorer.score_joins([join for join in neighbours if join not in scores])
        fine_scores = self._compute_fine_scores(experiment, _sort_by_score(scores)[:_SHORTLIST_SIZE])
        return [join for join in _sort_by_score(fine_scores) if fine_scores[join] > 0]

    def rank_sources(self, experiment: Experiment) -> list[str]:
        """Return the sources of the features, in descending order of the score of their best single feature."""
        scores = self._compute_fine_scores(experiment, self._single_feature_joins)
        return list(dict.fromkeys(self._features[index].source for (index,) in _sort_by_score(scores)))

    def _compute_fine_scores(self, experiment: Experiment, joins: Sequence[Join]) -> dict[Join, float]:
        max_row_count = _FINE_RESIDUAL_COUNT // experiment.posteriors.shape[1]
        return _JoinScorer(self._levels, experiment, max_row_count).score_joins(joins)

    def _generate_pairs_and_triples(self) -> Iterator[Join]:
        for size in (2, 3):
            if math.comb(len(self._primary_indices), size) <= _MAX_EXHAUSTIVE_JOIN_COUNT:
                yield from combinations(self._primary_indices, size)
            else:
                for _ in range(_MAX_EXHAUSTIVE_JOIN_COUNT // 2):
                    yield tuple(sorted(self._rng.sample(self._primary_indices, size)))

    def _sample_neighbours(self, joins: Iterable[Join]) -> list[Join]:
        """Return all joins with one feature removed, and a sample of those with one added or replaced."""
        joins = list(joins)
        reduced = [join[:k] + join[k + 1 :] for join in joins if len(join) > 1 for k in range(len(join))]
        extended = self._sample_extensions([join for join in joins if len(join) < _MAX_JOIN_SIZE])
        replaced = self._sample_extensions(reduced)
        return list(dict.fromkeys([*reduced, *extended, *replaced]))

    def _sample_extensions(self, joins: Sequence[Join]) -> list[Join]:
        """Return a sample of the joins that add, to one of `joins`, a feature of a source that it does not have."""
        pair_count = len(joins) * len(self._features)
        extensions = []
        for pair_index in self._rng.sample(range(pair_count), min(pair_count, _MAX_NEIGHBOUR_COUNT // 2)):
            feature_index, join_index = divmod(pair_index, len(joins))
            join = joins[join_index]
            if all(self._features[index].source != self._features[feature_index].source for index in join):
                extensions.append(tuple(sorted((*join, feature_index))))
        return extensions


def _sort_by_score(scores: dict[Join, float]) -> list[Join]:
    """Return the joins best first. Ties go to the smaller join."""
    return sorted(scores, key=lambda join: (-scores[join], len(join), join))


class _JoinScorer:
    """Scores joins on the residuals of the last `max_row_count` labelled inputs."""

    def __init__(self, levels: Array, experiment: Experiment, max_row_count: int) -> None:
        labelled_rows = np.flatnonzero(experiment.label_indices >= 0)
        warmup_count = len(labelled_rows) // 16  # The residuals of an untrained model are uninformative.
        rows = labelled_rows[max(warmup_count, len(labelled_rows) - max_row_count) :]
        posteriors = experiment.posteriors[rows]
        residuals = -posteriors
        residuals[np.arange(len(rows)), experiment.label_indices[rows]] += 1
        self._statistics = np.hstack([residuals, residuals**2, posteriors * (1 - posteriors)])
        recent_levels = levels[:, -len(rows) :]
        self._levels = recent_levels - recent_levels.min(axis=1, keepdims=True)
        self._level_counts = self._levels.max(axis=1) + 1.0

    def score_joins(self, joins: Sequence[Join]) -> dict[Join, float]:
        padded = [join + (-1,) * (_MAX_JOIN_SIZE - len(join)) for join in joins]
        join_matrix = np.array(padded, np.int64).reshape(-1, _MAX_JOIN_SIZE)
        row_count, statistic_count = self._statistics.shape
        codes = np.empty(row_count, np.int32)
        bucket_sums = np.zeros((1 << (row_count - 1).bit_length(), statistic_count))
        scores = np.empty(len(joins))
        _compute_join_scores(
            self._levels, self._level_counts, join_matrix, self._statistics, codes, bucket_sums, scores
        )
        corrections = math.log(len(self._level_counts)) * (join_matrix >= 0).sum(axis=1)
        return dict(zip(joins, (scores - corrections).tolist(), strict=True))


@kernel
def _compute_join_scores(
    levels: LevelMatrix,
    level_counts: Floats,
    joins: IntegerMatrix,
    statistics: Matrix,
    codes: Out[Indices],
    bucket_sums: Out[Matrix],
    out: Out[Floats],
) -> None:
    """Fill `out[j]` with the uncorrected score of `joins[j]`, which is padded with -1.

    A row of `statistics` has an input's terms of G, then of S, then of H. `codes` and `bucket_sums` are scratch space.
    `bucket_sums` is all 0 on entry and on exit, and its length is a power of two. If a join has more codes than that,
    some share a bucket.
    """
    pattern_count = statistics.shape[1] // 3
    bucket_count = len(bucket_sums)
    for j in range(len(joins)):
        codes[:] = 0
        code_count = 1.0
        for feature in joins[j]:
            if feature >= 0:
                code_count *= level_counts[feature]
                # Once codes wrap around, the stride must be odd, or it would shift out the earlier features.
                stride = int(level_counts[feature]) | (code_count > bucket_count)
                feature_levels = levels[feature]
                for row in range(len(codes)):
                    codes[row] = (codes[row] * stride + feature_levels[row]) & (bucket_count - 1)
        for row in range(len(codes)):
            code = np.uint32(codes[row])
            for k in range(statistics.shape[1]):
                bucket_sums[code, np.uint32(k)] += statistics[row, np.uint32(k)]
        signal = noise = 0.0
        for sums in bucket_sums[: int(min(code_count, bucket_count))]:
            for i in range(pattern_count):
                scale = 1.0 / (sums[2 * pattern_count + i] + 1.0)
                signal += (sums[i] * sums[i] - sums[pattern_count + i]) * scale
                noise += sums[pattern_count + i] * scale
            sums[:] = 0.0
        out[j] = signal * signal / (signal + noise) if signal > 0 else 0.0
