"""The limit of Newmark as its step goes to zero, as a logger with an anti-alias filter would sample it.

At 1 ms Newmark moves a 100 Hz mode by 3%, which a network would learn and a real bridge does not do. The limit costs
less than sub-steps: each mode's exact transfer function s² / (s² + c s + λ) acts on the loads' Laplace transform along
s = σ + iω, which is an FFT of the loads times exp(−σt). That decay keeps the ringing at the record's end from wrapping
round to its start.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact
from scipy.fft import next_fast_len

from sim.passages import ModalSystem

OVERSAMPLING = 4  # load samples for each record sample
PASS_BAND = 0.3  # of the sample rate: the filter is flat to 0.3% up to here
_CORNER = 0.42  # of the sample rate
_ORDER = 18
_GUARD = 96  # samples past the record's end, in which the filter's precursor dies away
_WRAP = 1e-3  # what is left of undamped ringing after one turn


def low_pass(frequency: Inexact[np.ndarray, " frequency"], rate: float) -> Inexact[np.ndarray, " frequency"]:
    """The anti-alias filter's gain at `frequency` (Hz): zero phase, and under 1e-10 at half the sample `rate`."""
    return np.exp(-((frequency / (_CORNER * rate)) ** _ORDER))


def load_times(samples: int, rate: float) -> Float[np.ndarray, " fine"]:
    """The instants (s) at which `converged_accelerations` needs the loads, for a record of `samples` at `rate` Hz."""
    return np.arange(OVERSAMPLING * 2 * next_fast_len((samples + _GUARD + 1) // 2, real=True)) / (OVERSAMPLING * rate)


@jax.default_matmul_precision("highest")
def converged_accelerations(
    system: ModalSystem, loads: Float[Array, "fine deck"], samples: int, rate: float
) -> Float[Array, "samples accelerometer"]:
    """Low-passed accelerations (m/s²) from rest, under downward `loads` (N) given at `load_times(samples, rate)`."""
    real = loads.dtype
    time = load_times(samples, rate)
    size = len(time) // OVERSAMPLING
    sigma = -np.log(_WRAP) * rate / size
    s = sigma + 2j * np.pi * np.fft.rfftfreq(size, 1 / rate)
    # The loads fade out over the guard, since a sudden end would ring far into the record.
    past_end = np.clip((time * rate - samples) / (size - samples), 0, 1)
    weight = np.exp(-sigma * time) * np.cos(np.pi / 2 * past_end**2) ** 2 / OVERSAMPLING
    # Transform second differences: a slow vehicle's weight is so much larger than the inertia forces that its
    # rounding error would swamp them in float32.
    bends = jnp.diff(jnp.pad(loads, ((2, 0), (0, 0))), n=2, axis=0)
    spectrum = jnp.fft.rfft(bends.T * weight.astype(real))[:, : len(s)]
    second_derivative = (s / np.expm1(-s * time[1])) ** 2
    spectrum *= (second_derivative * low_pass(s / (2j * np.pi), rate)).astype(spectrum.dtype)

    force_re, force_im = system.inputs.T @ spectrum.real, system.inputs.T @ spectrum.imag
    damping = system.damping[:, None]
    re = system.eigenvalues[:, None] + damping * sigma + (s**2).real.astype(real)
    im = damping * s.imag.astype(real) + (s**2).imag.astype(real)
    square = re * re + im * im
    motion_re, motion_im = (force_re * re + force_im * im) / square, (force_im * re - force_re * im) / square
    readings = jax.lax.complex(system.outputs.T @ motion_re, system.outputs.T @ motion_im)
    growth = np.exp(sigma * np.arange(samples) / rate).astype(real)
    return (jnp.fft.irfft(readings, size)[:, :samples] * growth).T
