"""Compute a fixed number of features from a waveform of any length: energy, zero-crossing rate and spectral bands.

The waveform is split into frames that overlap by half. The frames are grouped into time slices of equal total loudness,
so that leading and trailing silence has no effect. Energies are logarithmic: that of a slice is relative to the
waveform's loudest frame, and that of a band is relative to the mean of the slice's bands.
"""

from functools import cache

import numpy as np

from postprob_primitives.jit import Array, Floats, Indices, Matrix, Out, inline, kernel
from postprob_primitives.numerics import exp, log

# The features of a frame or a slice.
_ENERGY, _ZERO_CROSSING_RATE, _FIRST_BAND = range(3)
# The rows of the twiddle factors, and of a complex signal.
_COSINE, _SINE = range(2)
_REAL, _IMAGINARY = range(2)

_BAND_ENERGY_FLOOR = 1e-4
"""The fraction of a slice's energy that is added to each band before the logarithm."""


def fill_waveform_features(
    samples: Array, offsets: Array, slice_count: int, band_count: int, frame_size: int, out: Array
) -> None:
    """Fill `out[:, row]` with the features of the waveform samples[offsets[row] : offsets[row + 1]].

    For each slice in order, the features are its energy, its zero-crossing rate, and the energy of each band.
    """
    max_frame_count = 2 * int(np.diff(offsets).max(initial=0)) // frame_size + 1
    spectrum = np.empty((2, frame_size))
    frame_features = np.empty((max_frame_count, _FIRST_BAND + band_count))
    slice_features = np.empty((slice_count, _FIRST_BAND + band_count))
    twiddles = _compute_twiddle_factors(frame_size)
    _fill_waveform_features(samples, offsets, twiddles, spectrum, frame_features, slice_features, out)


@cache
def _compute_twiddle_factors(size: int) -> Array:
    """Return cos and sin of 2 pi k / size for each k, by Taylor series, because libm's differ between machines."""
    angles = (np.arange(size) / size - 0.5) * 2 * np.pi  # Subtracting pi speeds up convergence, and negates both.
    twiddles = np.zeros((2, size))
    term = np.ones(size)
    for power in range(40):
        twiddles[power % 2] += term if power % 4 > 1 else -term
        term = term * angles / (power + 1)
    return twiddles


@inline
def _apply_fft(real: Floats, imaginary: Floats, twiddles: Matrix) -> None:
    """Compute the discrete Fourier transform in place, by decimation in frequency, in bit-reversed order."""
    size = len(real)
    half = size // 2
    while half:
        stride = size // (2 * half)
        for start in range(0, size, 2 * half):
            for k in range(half):
                lower, upper = start + k, start + k + half
                real_difference = real[lower] - real[upper]
                imaginary_difference = imaginary[lower] - imaginary[upper]
                real[lower] += real[upper]
                imaginary[lower] += imaginary[upper]
                cosine, sine = twiddles[_COSINE, k * stride], twiddles[_SINE, k * stride]
                real[upper] = real_difference * cosine + imaginary_difference * sine
                imaginary[upper] = imaginary_difference * cosine - real_difference * sine
        half //= 2


@inline
def _fill_frame_features(samples: Floats, mean: float, twiddles: Matrix, spectrum: Matrix, out: Floats) -> None:
    """Fill `out` with the features of the frame at the start of `samples`. A sample that is not finite counts as 0.

    Frequency bin k belongs to band floor(band_count * log_7(1 + 12 k / frame_size)), so that the bands widen with
    frequency, as those of human hearing do.
    """
    frame_size = spectrum.shape[1]
    band_count = len(out) - _FIRST_BAND
    real, imaginary = spectrum[_REAL], spectrum[_IMAGINARY]
    out[:] = 0.0
    spectrum[:] = 0.0
    for k in range(min(frame_size, len(samples))):
        centered = samples[k] - mean if np.isfinite(samples[k]) else 0.0
        real[k] = centered * (1.0 - twiddles[_COSINE, k])  # The Hann window.
        out[_ENERGY] += real[k] * real[k]
        is_crossing = k > 0 and (samples[k] > mean) != (samples[k - 1] > mean)
        out[_ZERO_CROSSING_RATE] += is_crossing / frame_size
    _apply_fft(real, imaginary, twiddles)
    reversed_k = 0
    for k in range(1, frame_size // 2):
        bit = frame_size // 2  # Increment `reversed_k` in bit-reversed order.
        while reversed_k & bit:
            reversed_k ^= bit
            bit //= 2
        reversed_k |= bit
        band = int(band_count * log(1.0 + 12.0 * k / frame_size) / log(7.0))
        power = real[reversed_k] * real[reversed_k] + imaginary[reversed_k] * imaginary[reversed_k]
        out[_FIRST_BAND + band] += power / frame_size


@inline
def _compute_loudness(energy: float, peak_energy: float) -> float:
    """Return r^(1/4) * r / (r + 0.002) for r = energy / peak_energy. The second factor suppresses near-silence."""
    relative_energy = energy / peak_energy
    return float(exp(0.25 * log(relative_energy)) * relative_energy / (relative_energy + 0.002))


@inline
def _pool_frames(frames: Matrix, peak_energy: float, slices: Matrix) -> None:
    """Fill `slices` with weighted means of the features of `frames`, with energies relative to `peak_energy`.

    Each frame covers an interval of [0, len(slices)) in proportion to its loudness. Its weight in slice s is the
    length of that interval's overlap with [s, s + 1).
    """
    total_loudness = 0.0
    for frame in range(len(frames)):
        total_loudness += _compute_loudness(frames[frame, _ENERGY], peak_energy)
    slices[:] = 0.0
    end = 0.0
    for frame in range(len(frames)):
        start = end
        end = start + _compute_loudness(frames[frame, _ENERGY], peak_energy) / total_loudness * len(slices)
        for s in range(int(start), min(int(end) + 1, len(slices))):
            overlap = min(end, s + 1.0) - max(start, float(s))
            for k in range(frames.shape[1]):
                feature = frames[frame, k] if k == _ZERO_CROSSING_RATE else frames[frame, k] / peak_energy
                slices[s, k] += overlap * feature


@kernel
def _fill_waveform_features(
    samples: Floats,
    offsets: Indices,
    twiddles: Matrix,
    spectrum: Out[Matrix],
    frames: Out[Matrix],
    slices: Out[Matrix],
    out: Out[Matrix],
) -> None:
    """Fill `out[:, row]` with a waveform's features, or NaN if it is silent. The other outputs are scratch space."""
    hop_size = spectrum.shape[1] // 2
    feature_count = frames.shape[1]
    for row in range(out.shape[1]):
        waveform = samples[offsets[row] : offsets[row + 1]]
        mean = 0.0
        for k in range(len(waveform)):
            mean += waveform[k] / len(waveform) if np.isfinite(waveform[k]) else 0.0
        frame_count = max(len(waveform) // hop_size, 1)
        peak_energy = 0.0
        for frame in range(frame_count):
            _fill_frame_features(waveform[frame * hop_size :], mean, twiddles, spectrum, frames[frame])
            peak_energy = max(peak_energy, frames[frame, _ENERGY])
        if not 0.0 < peak_energy < np.inf:
            out[:, row] = np.nan
            continue

        _pool_frames(frames[:frame_count], peak_energy, slices)
        for s in range(len(slices)):
            mean_log_energy = 0.0
            for k in range(_FIRST_BAND, feature_count):
                slices[s, k] = log(slices[s, k] + _BAND_ENERGY_FLOOR * slices[s, _ENERGY] + 1e-300)
                mean_log_energy += slices[s, k] / (feature_count - _FIRST_BAND)
            first_value = s * feature_count
            out[first_value + _ENERGY, row] = log(slices[s, _ENERGY] + 1e-300)
            out[first_value + _ZERO_CROSSING_RATE, row] = slices[s, _ZERO_CROSSING_RATE]
            for k in range(_FIRST_BAND, feature_count):
                out[first_value + k, row] = slices[s, k] - mean_log_energy
