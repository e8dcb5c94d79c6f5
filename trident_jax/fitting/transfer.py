"""Each band's transfer function H, from loads of unit variance to the channels, as a sum over the modes."""

import numpy as np
from jaxtyping import Complex, Float

from trident_jax.fitting.columns import Columns, rotate
from trident_jax.fitting.linearised import Linearised
from trident_jax.fitting.structure import unsteady_modes

_GROUP = 64  # neighbouring modes, whose curves over the bands are few
_TOLERANCE = 1e-4  # of those curves, far under the model's own error
_CACHE_VALUES = 200_000  # of H, worked on at once


class Transfer:
    """The first loads are mixed into deck forces by `roots`. The last few each drive one mode."""

    def __init__(self, at: Linearised, roots: Float[np.ndarray, "band deck deck"]) -> None:
        self._at, self._roots = at, roots.astype(np.float32)
        (bands, deck, _), (channels, modes) = roots.shape, at.outputs.shape
        unsteady = at.unsteady * modal_forces(at, self._roots)
        extra = unsteady_modes(modes)
        self._worst = np.argpartition(-unsteady * (at.outputs**2).sum(axis=0)[:, None], extra - 1, axis=0)[:extra]
        self._sway = np.sqrt(np.take_along_axis(unsteady, self._worst, axis=0))

        rows = np.empty((bands, deck + extra, channels), np.complex64)
        rows[:, deck:] = self._sway.T[..., None] * at.outputs.T[self._worst.T]
        self.matrices: Complex[np.ndarray, "band channel load"] = rows.mT
        self.gram = np.empty((bands, deck + extra, deck + extra), complex)  # HᴴH: a resonance is 1e6 times the noise
        responses = _deck_responses(at)
        for part in _parts(bands, rows[0].size):
            rows[part, :deck].real, rows[part, :deck].imag = self._roots[part].mT @ responses[:, part]
            self.gram[part] = _gram(rows[part])

    def motion(self, columns: Columns, loads: Complex[np.ndarray, "load column"]) -> Complex[np.ndarray, "mode column"]:
        """The modes' accelerations under these loads."""
        deck, band = self._roots.shape[1], columns.band
        forces = Columns(2 * columns.counts).times(self._roots, loads[:deck].astype(np.complex64).view(np.float32))
        motion = rotate(self._at.inputs, forces.view(np.complex64))
        motion *= self._at.acceleration[:, band]
        motion[self._worst[:, band], np.arange(len(band))] += self._sway[:, band] * loads[deck:]
        return motion

    def energy(self, moment: Complex[np.ndarray, "band load load"]) -> Float[np.ndarray, "mode band"]:
        """Nearly the mean square of `motion`, under loads of this covariance."""
        deck, moment = self._roots.shape[1], moment.real
        mixed = self._roots @ np.linalg.cholesky(moment[:, :deck, :deck]).astype(np.float32)
        energy = np.abs(self._at.acceleration) ** 2 * modal_forces(self._at, mixed)
        energy[self._worst, np.arange(len(moment))] += self._sway**2 * np.einsum("bii->ib", moment)[deck:]
        return energy


def modal_forces(at: Linearised, roots: Float[np.ndarray, "band deck deck"]) -> Float[np.ndarray, "mode band"]:
    """The mean square force on each mode."""
    forces = (at.inputs @ roots[part] for part in _parts(len(roots), at.inputs.size))
    return np.concatenate([np.vecdot(force, force) for force in forces]).T


def _parts(bands: int, values: int) -> list[slice]:
    size = max(1, _CACHE_VALUES // values)
    return [slice(start, start + size) for start in range(0, bands, size)]


def _gram(rows: Complex[np.ndarray, "band load channel"]) -> Complex[np.ndarray, "band load load"]:
    """In real arithmetic, where NumPy knows that half of the product is enough."""
    loads, parts = rows.shape[1], np.concatenate([rows.real, rows.imag], axis=1, dtype=float)
    upper, lower = np.split(parts @ parts.mT, 2, axis=1)
    return upper[..., :loads] + lower[..., loads:] + 1j * (upper[..., loads:] - lower[..., :loads])


def _deck_responses(at: Linearised) -> Float[np.ndarray, "2 band deck channel"]:
    """The real and imaginary accelerations under a unit force: Σ curve · input · output over the modes.

    Where modes far outnumber bands, neighbours have nearly the same curves, and a few mixtures stand for them all.
    """
    curves = np.concatenate([at.acceleration.real, at.acceleration.imag], axis=1)
    (modes, deck), channels = at.inputs.shape, len(at.outputs)
    if modes <= curves.shape[1]:
        terms = at.inputs[:, :, None] * at.outputs.T[:, None]
    else:
        groups = [slice(start, start + _GROUP) for start in range(0, modes, _GROUP)]
        mixtures = [_mixtures(at.acceleration[group]) for group in groups]
        curves = np.concatenate([mix @ curves[group] for mix, group in zip(mixtures, groups, strict=True)])
        terms, done = np.empty((len(curves) * deck, channels), np.float32), 0
        for mix, group in zip(mixtures, groups, strict=True):
            inputs = (mix[:, None] * at.inputs[group].T).reshape(-1, mix.shape[1])
            np.matmul(inputs, at.outputs[:, group].T, out=terms[done : (done := done + len(inputs))])
    return (curves.T @ terms.reshape(len(curves), -1)).reshape(2, -1, deck, channels)


def _mixtures(curves: Complex[np.ndarray, "mode band"]) -> Float[np.ndarray, "mixture mode"]:
    """Orthonormal rows that span every band's column."""
    curves = curves / np.linalg.norm(curves, axis=0).astype(float)
    values, vectors = np.linalg.eigh((curves @ curves.conj().T).real)
    return vectors.T[values > _TOLERANCE**2].astype(np.float32)
