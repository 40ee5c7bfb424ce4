"""Richards' recognizer in exact fractions, one event at a time, in a form that can be compared with his paper.

The symbols are the paper's: i is a pattern, j a characteristic, and k a code.
"""

from collections import Counter, defaultdict
from fractions import Fraction
from math import floor, inf, prod

LEVEL_COUNT = 16
SMOOTHING = 2


class Reference:
    """A recognizer with one characteristic for each column.

    `combiner` is "homogeneity" or "product". `kinds` maps each column to "category" or "number", and the caller may add
    columns to it between events.
    """

    def __init__(self, combiner, kinds, priors=None):
        self.combiner = combiner
        self.kinds = kinds
        self.priors = priors
        self.label_counts = Counter(dict.fromkeys(priors or (), 0))
        self.code_counts = defaultdict(Counter)  # code_counts[j, k][i] is #(c_jk, X_i).
        self.earlier_values = defaultdict(list)

    def decide(self, row):
        """Return the input's codes, which `learn` takes, and its posterior."""
        codes = {column: self._compute_code(column, row.get(column)) for column in self.kinds}
        for column in self.kinds:
            self.earlier_values[column].append(row.get(column))
        return codes, self._compute_posterior(codes)

    def learn(self, codes, pattern):
        self.label_counts[pattern] += 1
        for column in self.kinds:
            self.code_counts[column, codes.get(column)][pattern] += 1

    def _compute_code(self, column, value):
        """Return a category unchanged, and for a number the level of its midrank among the earlier finite numbers."""
        if value is None or self.kinds[column] == "category":
            return value
        if abs(value) == inf:
            return 0 if value < 0 else LEVEL_COUNT - 1
        numbers = [number for number in self.earlier_values[column] if number is not None and abs(number) < inf]
        midrank = sum(number < value for number in numbers) + Fraction(numbers.count(value) + 1, 2)
        return floor(LEVEL_COUNT * midrank / (len(numbers) + 1))

    def _compute_posterior(self, codes):
        """Return f_i / sum_i f_i, where the combiner f is over the characteristics whose code has counts.

        homogeneity:  f_i = sum_j V_j a_ji
        product:      f_i = P(i) prod_j a_ji / frequency_i, with a_ji smoothed
        """
        label_count = self.label_counts.total()
        if not label_count and not self.priors:
            return {}
        pseudocount = Fraction(1, len(self.label_counts))
        frequency = {i: (count + pseudocount) / (label_count + 1) for i, count in self.label_counts.items()}
        prior = self.priors or frequency
        counts = {j: self.code_counts[j, k] for j, k in codes.items() if self.code_counts[j, k]}

        def estimate_probability(j, i, smoothing=0):
            """Return a_ji."""
            return (counts[j][i] + smoothing * frequency[i]) / (counts[j].total() + smoothing)

        if self.combiner == "homogeneity" and counts:
            f = {i: sum(self._count_variety(j) * estimate_probability(j, i) for j in counts) for i in prior}
        else:
            f = {
                i: prior[i] * prod(estimate_probability(j, i, SMOOTHING) / frequency[i] for j in counts) for i in prior
            }
        return {i: f[i] / sum(f.values()) for i in f}

    def _count_variety(self, column):
        """Return V_j, the number of distinct codes."""
        return LEVEL_COUNT if self.kinds[column] == "number" else len(set(self.earlier_values[column]))
