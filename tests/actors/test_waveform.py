"""The features of synthetic waveforms."""

import numpy as np
import pytest

from postprob_actors.extractor.waveform import fill_waveform_features

SLICE_COUNT = 2
BAND_COUNT = 8
FRAME_SIZE = 256
ZERO_CROSSING_RATE = 1
BANDS = slice(2, None)


def compute_features(*waveforms):
    """Return an array of shape (waveforms, slices, features): energy, zero-crossing rate, and then each band."""
    features = np.empty((SLICE_COUNT * (BAND_COUNT + 2), len(waveforms)))
    offsets = np.cumsum([0, *map(len, waveforms)], dtype=np.int32)
    samples = np.concatenate(waveforms, dtype=float)
    fill_waveform_features(samples, offsets, SLICE_COUNT, BAND_COUNT, FRAME_SIZE, features)
    return features.T.reshape(len(waveforms), SLICE_COUNT, BAND_COUNT + 2)


def generate_sine(cycles_per_sample, sample_count=8192):
    return np.sin(2 * np.pi * cycles_per_sample * np.arange(sample_count) + 0.1)


@pytest.mark.parametrize("band", range(BAND_COUNT))
def test_sine_peaks_in_its_band_and_crosses_zero_twice_per_cycle(band):
    center_frequency = (7 ** ((band + 0.5) / BAND_COUNT) - 1) / 12
    [features] = compute_features(generate_sine(center_frequency))
    assert features[:, BANDS].argmax(axis=1).tolist() == [band] * SLICE_COUNT
    assert features[:, ZERO_CROSSING_RATE] == pytest.approx(2 * center_frequency, rel=0.03)


def test_slices_are_in_time_order():
    [features] = compute_features(np.append(generate_sine(0.01), generate_sine(0.45)))
    assert features[:, BANDS].argmax(axis=1).tolist() == [0, BAND_COUNT - 1]


def test_features_are_invariant_to_gain_and_offset():
    noise = np.random.default_rng(0).normal(size=4096)
    original, amplified = compute_features(noise, 1000 * noise + 50)
    assert amplified == pytest.approx(original, abs=1e-6)


def test_features_are_invariant_to_leading_and_trailing_silence():
    noise = np.random.default_rng(0).normal(size=4096)
    noise -= noise.mean()
    short_padding, long_padding = compute_features(np.pad(noise, FRAME_SIZE), np.pad(noise, 5 * FRAME_SIZE))
    assert long_padding == pytest.approx(short_padding, abs=1e-3)


def test_only_silent_and_empty_waveforms_have_missing_features():
    corrupted_sine = generate_sine(0.1)
    corrupted_sine[[5, 500]] = np.nan, np.inf
    silent, empty, short, corrupted = compute_features(np.zeros(999), [], [1, -1, 1], corrupted_sine)
    assert np.isnan([silent, empty]).all()
    assert np.isfinite([short, corrupted]).all()
