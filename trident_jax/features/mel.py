"""Log-mel filter banks, and the paper's 6D tensor of them: (x, y, z, axis, frame, filter).

The filters are librosa's. Each value is the natural logarithm of a filter's mean power spectral density, in
(m/s²)²/Hz, plus a floor.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field
from scipy.fft import next_fast_len

from sim.errors import InputError
from sim.model import Model
from sim.schema import Schema
from trident_jax.datasets.recipe import Recipe
from trident_jax.features.grid import grid_of
from trident_jax.records.record import Record
from trident_jax.user_cache import cached_arrays


class MelSettings(Schema):
    """By default, 3,500 samples give 15 frames (window 512, hop 200), and other lengths keep those proportions."""

    window: int | None = Field(default=None, ge=8)  # samples
    hop: int | None = Field(default=None, ge=1)  # samples
    filters: int = Field(default=16, ge=1, le=512)
    fmin: float = Field(default=0.0, ge=0)  # Hz
    fmax: float | None = Field(default=None, gt=0)  # Hz; half the rate by default
    floor: float = Field(default=1e-10, gt=0)  # (m/s²)²/Hz

    def bank(self, samples: int, rate: float) -> "MelBank":
        """The settings made definite for records of this length and rate, and checked."""
        window = self.window or next_fast_len(max(64, samples * 512 // 3500), real=True)
        hop = self.hop or max(1, min(samples * 200 // 3500, (samples - window) // 14))
        fmax = self.fmax or rate / 2
        if window > samples:
            raise InputError(f"mel window: {window} samples, but a record has only {samples}. Shorten the window.")
        if not self.fmin < fmax <= rate / 2:
            raise InputError(
                f"mel filters: {self.fmin:g} to {fmax:g} Hz does not fit data at {rate:g} Hz, which holds nothing "
                f"above {rate / 2:g} Hz. Keep fmin < fmax <= {rate / 2:g}."
            )

        def works(filters: int) -> bool:
            return bool(_filters(rate, window, filters, self.fmin, fmax).any(axis=1).all())

        if not works(self.filters):
            most = next(filter(works, range(self.filters - 1, 0, -1)), None)
            raise InputError(
                f"mel filters: some of the {self.filters} would be empty, with a window of {window} samples at "
                f"{rate:g} Hz. Use {f'{most} filters, or ' if most else ''}a longer window."
            )
        return MelBank(rate, window, hop, 1 + (samples - window) // hop, self.filters, self.fmin, fmax, self.floor)


@dataclass(frozen=True)
class MelBank:
    rate: float
    window: int
    hop: int
    frames: int
    filters: int
    fmin: float
    fmax: float
    floor: float

    @jax.default_matmul_precision("highest")
    def __call__(self, values: Float[Array, "time channel"]) -> Float[Array, "channel frame filter"]:
        """Each channel's mean is removed first, since a real sensor has an offset."""
        taper = np.hanning(self.window + 1)[:-1]
        weights = _filters(self.rate, self.window, self.filters, self.fmin, self.fmax) * 2 / (self.rate * taper @ taper)
        signal = (values - values.mean(axis=0)).T
        frames = jnp.stack([signal[:, i * self.hop : i * self.hop + self.window] for i in range(self.frames)], axis=1)
        spectrum = jnp.fft.rfft(frames * taper.astype(np.float32))
        return jnp.log((spectrum.real**2 + spectrum.imag**2) @ weights.T.astype(np.float32) + self.floor)


@dataclass(frozen=True)
class MelTensor:
    """The one feature function, for simulated and measured records alike. Cells without a signal hold the floor."""

    model: Model
    bank: MelBank

    @classmethod
    def of(cls, recipe: Recipe, settings: MelSettings) -> "MelTensor":
        return cls(recipe.model, settings.bank(recipe.samples, recipe.rate))

    @property
    def shape(self) -> tuple[int, ...]:
        return (*grid_of(self.model).shape, 3, self.bank.frames, self.bank.filters)

    def __call__(self, values: Float[Array, "time channel"]) -> Float[Array, "x y z axis frame filter"]:
        sensors = self.model.accelerometers
        node, axis = np.divmod(sensors.dofs[:, 0], 6)
        source = np.full(math.prod(self.shape[:4]), -1)
        source[3 * grid_of(self.model).flat[node] + axis] = np.where(sensors.restrained, -1, np.arange(len(node)))
        cells = jnp.where(source[:, None, None] < 0, math.log(self.bank.floor), self.bank(values)[source])
        return cells.reshape(self.shape).astype(jnp.float16)


def mel_features(
    recipe: Recipe, records: Sequence[Record], settings: MelSettings
) -> Float[np.ndarray, "record x y z axis frame filter"]:
    """The tensors of records at the recipe's rate, from their first `recipe.samples` samples."""
    tensor = MelTensor.of(recipe, settings)
    return np.stack([_apply(tensor, _fitted(recipe, record)) for record in records]).astype(np.float32)


@jax.jit(static_argnums=0)
def _apply(tensor: MelTensor, values: Float[Array, "time channel"]) -> Array:
    return tensor(values)


def _fitted(recipe: Recipe, record: Record) -> Float[np.ndarray, "time channel"]:
    sensors = recipe.model.accelerometers
    values, present = record.arranged(sensors.names)
    if not math.isclose(record.rate, recipe.rate, rel_tol=1e-3):
        raise InputError(f"{record.name}: sampled at {record.rate:g} Hz; resample it to the run's {recipe.rate:g} Hz.")
    if len(values) < recipe.samples:
        raise InputError(
            f"{record.name}: lasts {len(values) / record.rate:g} s, but the run needs {recipe.duration:g} s. "
            "Export a longer record."
        )
    if (lacking := np.flatnonzero(~present & ~sensors.restrained)).size:
        raise InputError(
            f"{record.name}: lacks {len(lacking)} of the run's channels, {sensors.names[lacking[0]]} first. The "
            "paper's network needs them all: add them, or use a run of --model plus."
        )
    values = values[: recipe.samples]
    offset = values.mean(axis=0, dtype=np.float64)  # float32 would keep some of a 1 g offset
    return (values - offset).astype(np.float32)


@lru_cache(maxsize=64)
def _filters(rate: float, window: int, count: int, fmin: float, fmax: float) -> Float[np.ndarray, "filter bin"]:
    """Kept on disk, because importing librosa takes longer than a diagnosis."""

    def compute() -> dict[str, np.ndarray]:
        import librosa

        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of empty filters, which are refused
            return {"bank": librosa.filters.mel(sr=rate, n_fft=window, n_mels=count, fmin=fmin, fmax=fmax, norm=1)}

    key = version("librosa"), float(rate), window, count, float(fmin), float(fmax)
    return cached_arrays("filters", repr(key), compute)["bank"]
