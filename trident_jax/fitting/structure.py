"""The bridge as the fit sees it: its parameters, and its modes at one value of them.

The parameters are, in order: the logarithm of each member's stiffness factor and of each node's mass factor; three
overall ones (`TEMPERATURE`, `DAMPING`, `STEP`); and the logarithm of each channel's gain.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from jaxtyping import Complex, Float, Int

from sim.assembly import rayleigh
from sim.errors import InputError
from sim.host import lowest_modes, mode_solver
from sim.model import Model
from sim.units import GRAVITY
from trident_jax.fitting.layout import rotate
from trident_jax.fitting.loads import load_shapes
from trident_jax.fitting.spectra import TOP, Bands, Spectra, summarise
from trident_jax.records.record import Record

TEMPERATURE = 0  # log of a factor on all stiffness
DAMPING = 1  # log of a factor on the damping ratio
STEP = 2  # 0 for a real bridge; 1 for plain Newmark at the records' own step, which lowers the high frequencies
OVERALL = 3
LEAST_DAMPING = 0.002  # a bridge file may say 0, which no record shows
_FEWEST_BANDS, _USUAL_BANDS = 8, 140
_MOST_BYTES = 12e9
_NODES = np.sqrt(3) * np.array([[-1], [0], [1]])  # Gauss-Hermite, over a band's smear
_WEIGHTS = np.array([1, 4, 1], np.float32) / 6


@dataclass(frozen=True)
class Linearised:
    """The modes, and the derivatives of their dynamic stiffness Z: a factor times Σ rowᵀ row over an item's rows."""

    structure: "Structure"
    inputs: Float[np.ndarray, "mode deck"]
    outputs: Float[np.ndarray, "channel mode"]
    unmix: Float[np.ndarray, "mode channel"]  # the motion of least strain energy that gives a set of readings
    acceleration: Complex[np.ndarray, "mode band"]  # ω² / Z, averaged over the band's smear
    unsteady: Float[np.ndarray, "mode band"]  # and its variance there
    adjoint_flexibility: Complex[np.ndarray, "mode band"]  # −1 / conj(Z)
    member_rows: Float[np.ndarray, "row mode"]  # every member's stretch, then the frames' five other patterns
    mass_rows: Float[np.ndarray, "dynamic mode"]
    stiffness_factor: Complex[np.ndarray, " band"]
    mass_factor: Complex[np.ndarray, " band"]
    overall: Complex[np.ndarray, "3 mode band"]  # dZ is diagonal for these
    leverage: Float[np.ndarray, " member"]  # the member's share of the stiffness between its ends; 1 if it is alone
    seen_leverage: Float[np.ndarray, " member"]  # the part of that in motion that the channels read
    stretch_frequency: Float[np.ndarray, " member"]  # Hz at which its two ends alone would vibrate on it

    def by_member(self, rows: np.ndarray) -> np.ndarray:
        members, frames = self.structure.members, self.structure.frames
        summed = rows[:members].copy()
        summed[frames] += rows[members:].reshape(5, len(frames), *rows.shape[1:]).sum(axis=0)
        return summed

    def by_node(self, rows: np.ndarray) -> np.ndarray:
        return rotate(self.structure.node_of_row, rows) if np.iscomplexobj(rows) else self.structure.node_of_row @ rows

    def adjoint(self, readings: Complex[np.ndarray, "channel band column"], bands: np.ndarray | slice) -> np.ndarray:
        return rotate(self.outputs.T, readings) * self.adjoint_flexibility[:, bands, None]


def fit_bytes(model: Model) -> int:
    """Roughly the peak memory of one fit: the cross-spectra, the transfer functions, and the curvature's copies."""
    channels, modes, loads = len(model.accelerometers.names), len(model.dynamic), len(model.lanes.nodes) + 4
    parameters = len(model.members) + len(model.nodes) + channels
    return 8 * (_USUAL_BANDS * (channels**2 + 7 * (modes + channels) * loads) + 12 * parameters**2)


class Structure:
    """What stays fixed while a bridge's records of one length and rate are fitted."""

    def __init__(self, model: Model, samples: int, rate: float) -> None:
        if (needed := fit_bytes(model)) > _MOST_BYTES:
            raise InputError(
                f"{model.bridge.name}: fitting it needs about {needed / 1e9:.0f} GB, and the limit is "
                f"{_MOST_BYTES / 1e9:.0f} GB. List fewer sensors.accelerometers, or model fewer nodes or lane nodes."
            )
        self.model = model
        self.members, self.nodes = len(model.members), len(model.nodes)
        self.frames = np.flatnonzero(model.deformations[:, 1:].any(axis=(1, 2)))
        self.node_of_row = (np.arange(self.nodes)[:, None] == model.dynamic // 6).astype(np.float32)
        self.sensor_noise = (model.bridge.sensors.noise * 1e-6 * GRAVITY) ** 2  # (m/s²)²/Hz
        self.moving = np.flatnonzero(~model.accelerometers.restrained)
        frequencies, _ = lowest_modes(model, len(model.dynamic))
        self.bands = Bands.spanning(frequencies[0] / 3, 1.2 * frequencies[-1], samples, rate)
        if frequencies[0] > TOP * rate or len(self.bands.edges) <= _FEWEST_BANDS:
            raise InputError(
                f"{model.bridge.name}: records of {samples / rate:g} s at {rate:g} Hz do not resolve its first mode, "
                f"at {frequencies[0]:.3g} Hz. Simulate with a higher --rate or a longer --duration."
            )
        self.load_shapes = load_shapes(model, self.bands.centres)
        size = len(model.dynamic)
        values, vectors = np.linalg.eigh(model.assemble(model.member_mass, model.node_mass)[:size, :size].toarray())
        self._mass_root = (vectors * np.sqrt(np.abs(values))) @ vectors.T

    def split(self, parameters: Float[np.ndarray, " parameter"]) -> list[np.ndarray]:
        """Views of the members', the nodes', the overall and the channels' parameters."""
        return np.split(parameters, np.cumsum([self.members, self.nodes, OVERALL]))

    def overall_stiffness(self, parameters: Float[np.ndarray, " parameter"]) -> float:
        """The logarithm of the whole bridge's stiffness over its mass, against the model's."""
        stiffness, mass, overall, _ = self.split(parameters)
        return float(overall[TEMPERATURE] + stiffness.mean() - mass.mean())

    def channels_of(self, records: Iterable[Record]) -> Int[np.ndarray, " channel"]:
        """The accelerometers that can move and that every record has."""
        names, shared = self.model.accelerometers.names, None
        for record in records:
            shared = set(record.channels) if shared is None else shared & set(record.channels)
        channels = np.array([i for i in self.moving if names[i] in (shared or ())], int)
        if not len(channels):
            raise InputError("The records share none of the bridge's accelerometers. Diagnose them apart, with --each.")
        return channels

    def spectra_of(self, records: Sequence[Record], channels: Int[np.ndarray, " channel"]) -> Spectra:
        """Of records at this structure's rate and length."""
        names = [self.model.accelerometers.names[i] for i in channels]
        return summarise(self.bands, (self.bands.transform(record.arranged(names)[0]) for record in records), channels)

    def linearise(self, parameters: Float[np.ndarray, " parameter"], spectra: Spectra) -> Linearised:
        model, solver = self.model, mode_solver(self.model)
        stiffness, mass, overall, gains = self.split(parameters)
        eigenvalues, moving = solver.solve(np.exp(stiffness), np.exp(mass))
        eigenvalues = eigenvalues[:, None] * np.exp(overall[TEMPERATURE])
        shapes = solver.expand(np.exp(stiffness), moving)

        half_step = np.pi * spectra.frequency / self.bands.rate
        warp = np.log(np.tan(half_step) / half_step)
        omega = 2 * np.pi * (spectra.frequency + _NODES * spectra.smear) * np.exp(overall[STEP] * warp)
        alpha, beta = rayleigh(model, max(model.bridge.damping.ratio, LEAST_DAMPING) * np.exp(overall[DAMPING]))
        elastic, inertial = 1 + 1j * omega * beta, 1j * omega * alpha - omega**2
        dynamic = (eigenvalues * elastic[:, None] + inertial[:, None]).astype(np.complex64)
        accelerations = (omega[:, None] ** 2).astype(np.float32) / dynamic
        acceleration = (_WEIGHTS[:, None, None] * accelerations).sum(axis=0)
        viscous = 1j * dynamic[1].imag

        scale = np.exp((stiffness + overall[TEMPERATURE]) / 2)[:, None, None]
        rows = scale * model.deformations @ shapes[model.member_dofs]
        stretch, bending = rows[:, 0], rows[self.frames, 1:].swapaxes(0, 1).reshape(-1, len(eigenvalues))
        outputs = np.exp(gains)[:, None] * shapes[model.accelerometers.dofs[spectra.channels, 0]]
        yielding = outputs.T / eigenvalues
        flexibility = outputs @ yielding
        unmix = np.linalg.solve(flexibility + 1e-9 * np.diag(np.diag(flexibility)), yielding.T).T
        return Linearised(
            structure=self,
            inputs=shapes[model.lanes.dofs].T.astype(np.float32),
            outputs=outputs.astype(np.float32),
            unmix=unmix.astype(np.float32),
            acceleration=acceleration,
            unsteady=(_WEIGHTS[:, None, None] * np.abs(accelerations - acceleration) ** 2).sum(axis=0),
            adjoint_flexibility=(-acceleration.conj() / omega[1] ** 2).astype(np.complex64),
            member_rows=np.concatenate([stretch, bending], dtype=np.float32),
            mass_rows=(self._mass_root @ (np.exp(mass / 2)[model.dynamic // 6, None] * moving)).astype(np.float32),
            stiffness_factor=elastic[1].astype(np.complex64),
            mass_factor=inertial[1].astype(np.complex64),
            overall=np.stack([eigenvalues * elastic[1], viscous, -warp * (2 * eigenvalues + viscous)], dtype="c8"),
            leverage=(stretch**2 / eigenvalues.T).sum(axis=1),
            stretch_frequency=np.sqrt((stretch**2).sum(axis=1)) / (2 * np.pi),
            seen_leverage=((stretch @ unmix) * (stretch @ yielding)).sum(axis=1),
        )


structure_of = lru_cache(maxsize=4)(Structure)
