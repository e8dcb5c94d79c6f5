"""A passage's channels in a dozen wide bands of frequency: all that the checks on levels and wiring look at."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import scipy.fft
from jaxtyping import Float, Int

TOP = 0.2  # of the recipe's rate
_HIGHEST = 0.45  # of the logger's rate, below which it passes its sensors' noise
_BANDS = 12
_FADE = 0.02  # of the window, at each end


def band_edges(samples: int, first_mode: float) -> Int[np.ndarray, " edge"]:
    """Bins of the transform, from a third of the `first_mode` (cycles a sample), below which sensors drift."""
    top = int(TOP * samples)
    return np.unique(np.geomspace(np.clip(samples * first_mode / 3, 2, top / 8), top, _BANDS + 1).round().astype(int))


class Spectrum(NamedTuple):
    """Powers are in m²/s⁴ a bin."""

    covariance: Float[np.ndarray, "band channel channel"]  # the real part, so traffic may run either way
    bins: Int[np.ndarray, " band"]
    noise: float  # of the median channel in these bands, or a little more
    floor: Float[np.ndarray, " channel"]  # each channel's lowest power at any frequency, over the median channel's

    @classmethod
    def of(cls, values: Float[np.ndarray, "channel time"], edges: Int[np.ndarray, " edge"], rate: float = 1) -> Self:
        """`rate` is the logger's, as a share of the recipe's."""
        samples = values.shape[1]
        taper = np.sin(np.pi / 2 * np.minimum(1, (1 - np.abs(np.linspace(-1, 1, samples))) / (2 * _FADE))) ** 2
        waves = scipy.fft.rfft(values * (taper * np.sqrt(2) / samples).astype(np.float32))
        bands = (waves[:, low:high].astype(complex).view(float) for low, high in pairwise(edges))
        covariance = np.stack([parts @ parts.T / (parts.shape[1] / 2) for parts in bands])
        sizes = np.abs(waves[:, edges[0] : int(_HIGHEST * min(1, rate) * samples)])
        noise, floor = (_between_peaks(part) for part in (sizes[:, : edges[-1] - edges[0]], sizes))
        return cls(covariance, np.diff(edges), max(np.median(noise), 1e-9 * noise.max()), floor / np.median(floor))

    @property
    def power(self) -> Float[np.ndarray, " channel"]:
        """In all bands together (m²/s⁴)."""
        return self.bins @ np.einsum("bii->bi", self.covariance)

    def keeping(self, channels: Int[np.ndarray, " kept"]) -> Self:
        return self._replace(covariance=among(self.covariance, channels), floor=self.floor[channels])


def among(matrices: Float[np.ndarray, "band all all"], channels: Int[np.ndarray, " kept"]) -> np.ndarray:
    """The rows and columns of some channels, given in ascending order."""
    return matrices if len(channels) == matrices.shape[1] else matrices[:, channels[:, None], channels]


def _between_peaks(sizes: Float[np.ndarray, "channel bin"]) -> Float[np.ndarray, " channel"]:
    """The power of white noise is exponential, so its lowest tenth tells its mean, whatever the peaks above."""
    tenth = sizes.shape[1] // 10
    return np.partition(sizes, tenth)[:, tenth].astype(float) ** 2 / -np.log(0.9) + 1e-60
