"""The method of batch means: a confidence interval for the mean of an autocorrelated series."""

import math

import numpy as np

from postprob.metrics.arrays import FloatArray, divide_or_none

MAX_BATCH_COUNT = 32

# The 0.975 quantile of Student's t distribution for 1 to 12 degrees of freedom.
_T_QUANTILES_975 = (12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060, 2.2622, 2.2281, 2.2010, 2.1788)


class BatchMeans:
    """The sums of 16 to 32 consecutive batches of a series. The batch size doubles as the series grows.

    The means of long batches are nearly independent even if single values are not, so their variance gives the
    interval.
    """

    def __init__(self) -> None:
        self.count = 0
        self._batch_size = 1
        self._batch_sums = np.zeros(MAX_BATCH_COUNT)

    def add_values(self, values: FloatArray) -> None:
        """Append `values` to the series."""
        if not len(values):
            return
        while self.count + len(values) > MAX_BATCH_COUNT * self._batch_size:
            pair_sums = self._batch_sums[::2] + self._batch_sums[1::2]
            self._batch_sums = np.pad(pair_sums, (0, MAX_BATCH_COUNT // 2))
            self._batch_size *= 2
        batch_index, offset_in_batch = divmod(self.count, self._batch_size)
        batch_starts = np.maximum(np.arange(-offset_in_batch, len(values), self._batch_size), 0)
        self._batch_sums[batch_index : batch_index + len(batch_starts)] += np.add.reduceat(values, batch_starts)
        self.count += len(values)

    @property
    def total(self) -> float:
        """The sum of the series."""
        return float(self._batch_sums.sum())

    @property
    def mean(self) -> float | None:
        """The mean of the series, or None if it is empty."""
        return divide_or_none(self.total, self.count)

    def compute_interval(self) -> tuple[float, float] | None:
        """Return the 95% confidence interval of the mean, or None if the series has fewer than 16 values."""
        full_batch_sums = self._batch_sums[: self.count // self._batch_size]
        if len(full_batch_sums) < MAX_BATCH_COUNT // 2:
            return None
        mean = self.total / self.count
        standard_error = math.sqrt(full_batch_sums.var(ddof=1) / self._batch_size / self.count)
        half_width = compute_t_quantile_975(len(full_batch_sums) - 1) * standard_error
        return mean - half_width, mean + half_width


def compute_t_quantile_975(degrees_of_freedom: int) -> float:
    """Return the 0.975 quantile of Student's t within 1e-4, from a table or, beyond it, by Fisher's expansion."""
    if degrees_of_freedom <= len(_T_QUANTILES_975):
        return _T_QUANTILES_975[degrees_of_freedom - 1]
    return (
        1.959964 + 2.372272 / degrees_of_freedom + 2.822499 / degrees_of_freedom**2 + 2.555850 / degrees_of_freedom**3
    )
