"""A window as the logger gave it becomes one as the run was trained on: no offset, and its rate and length."""

import numpy as np
import scipy.fft
from jaxtyping import Float

from trident_jax.screening.finding import frame_power

_FADE = 0.02  # of the window, over which a short one fades out


def offsets(values: Float[np.ndarray, "channel time"], size: int) -> Float[np.ndarray, " channel"]:
    """Gravity and bias. Quiet frames count most, since a passage's own mean is not quite zero."""
    means = values[:, : values.shape[1] // size * size].reshape(len(values), -1, size).mean(axis=2, dtype=float)
    power = frame_power(values, size) + (means - np.median(means, axis=1, keepdims=True)) ** 2
    level = np.median(power, axis=0)
    return np.average(means, axis=1, weights=1 / (level + 1e-9 * level.max() + 1e-60))


def resampled(
    values: Float[np.ndarray, "channel time"], rate: float, wanted: float
) -> Float[np.ndarray, "channel new"]:
    """Through the spectrum, which keeps the whole band. The padding makes both lengths whole numbers."""
    rows = values.shape[1]
    if abs(wanted / rate - 1) * rows < 0.1:
        return values
    lengths = np.arange(rows + 32, 2 * rows + 64)
    slip = np.abs(lengths * wanted / rate - np.rint(lengths * wanted / rate))
    length = int(lengths[np.argmin(np.maximum(slip, 1e-3))])
    new = round(length * wanted / rate)
    ramp = np.linspace(0, 1, length - rows + 2, dtype=values.dtype)[1:-1]  # back to the first sample, with no jump
    closed = np.concatenate([values, values[:, -1:] * (1 - ramp) + values[:, :1] * ramp], axis=1)
    return scipy.fft.irfft(scipy.fft.rfft(closed), new)[:, : round(rows * wanted / rate)] * (new / length)


def to_length(values: Float[np.ndarray, "channel time"], samples: int, noise: float) -> np.ndarray:
    """A short window goes on as a bridge at rest does: with the sensors' `noise` (RMS) and nothing else."""
    rows = values.shape[1]
    if rows >= samples:
        return values[:, :samples]
    fading = np.sin(np.pi / 2 * np.clip((rows - np.arange(samples)) / (_FADE * samples), 0, 1))
    rest = noise * np.sqrt(1 - fading**2) * np.random.default_rng(rows).standard_normal((len(values), samples))
    rest[:, :rows] += fading[:rows] * values
    return rest.astype(np.float32)
