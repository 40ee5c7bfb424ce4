"""The batch-means confidence interval, checked against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import signal, stats

from postprob.metrics.batch_means import BatchMeans


def compute_interval(*chunks):
    batch_means = BatchMeans()
    for chunk in chunks:
        batch_means.add_values(chunk)
    return batch_means.compute_interval()


def test_interval_equals_student_t_interval_of_batch_means():
    values = np.random.default_rng(0).normal(size=20 * 64)
    expected = stats.ttest_1samp(values.reshape(20, 64).mean(axis=1), 0).confidence_interval()
    assert compute_interval(*np.split(values, [3, 3, 70, 500])) == pytest.approx(tuple(expected), abs=1e-5)


def test_interval_is_none_with_fewer_than_16_values():
    assert compute_interval(np.arange(15.0)) is None


def test_interval_has_95_percent_coverage_on_autocorrelated_series():
    """An interval that assumed independent values would have a coverage of about one third on these AR(1) series."""
    series = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(400, 5000)))
    covers_mean = [low < 0 < high for low, high in map(compute_interval, series)]
    assert np.mean(covers_mean) == pytest.approx(0.95, abs=0.03)
