"""The bridge as the fit sees it: its parameters, its bands, and the matrices that no parameter changes.

The parameters are, in order: the logarithm of each member's stiffness factor and of each node's mass factor; three
overall ones (`TEMPERATURE`, `DAMPING`, `STEP`); and the logarithm of each channel's gain.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from sim.errors import InputError
from sim.host import lowest_modes
from sim.model import Model
from sim.units import GRAVITY
from trident_jax.fitting.loads import load_shapes
from trident_jax.fitting.spectra import TOP, Bands, Spectra, Transforms, summarise
from trident_jax.records.record import Record

TEMPERATURE = 0  # log of a factor on all stiffness
DAMPING = 1  # log of a factor on the damping ratio
STEP = 2  # 0 for a real bridge; 1 for plain Newmark at the records' own step, which lowers the high frequencies
OVERALL = 3
LEAST_DAMPING = 0.002  # a bridge file may say 0, which no record shows
_FEWEST_BANDS, _USUAL_BANDS = 8, 140
_FEWEST_UNSTEADY, _UNSTEADY_SHARE = 4, 0.043
_MOST_BYTES = 12e9


def fit_bytes(model: Model) -> int:
    """Roughly the peak memory of one pooled fit: the transfer functions, the spectra, and the curvature's copies."""
    channels, modes = len(model.accelerometers.names), len(model.dynamic)
    loads, parameters = len(model.lanes.nodes) + unsteady_modes(modes), len(model.members) + len(model.nodes) + channels
    per_band = (channels + modes) * (3 * loads + 100) + 14 * loads**2
    return 8 * (_USUAL_BANDS * per_band + 12 * parameters**2)


def unsteady_modes(modes: int) -> int:
    """So many get a load of their own in each band: those whose response changes most across it."""
    return min(modes, max(_FEWEST_UNSTEADY, round(_UNSTEADY_SHARE * modes)))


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
        self.strain, self.member_of_row = _strain_rows(model)
        self.by_member = _summing(self.member_of_row, self.members)
        self.by_node = _summing(model.dynamic // 6, self.nodes)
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
        self.mass_root = _mass_root(model)

    def split(self, parameters: Float[np.ndarray, " parameter"]) -> list[np.ndarray]:
        """Views of the members', the nodes', the overall and the channels' parameters."""
        return np.split(parameters, np.cumsum([self.members, self.nodes, OVERALL]))

    def places(self, channels: Int[np.ndarray, " channel"]) -> Float[np.ndarray, "parameter 3"]:
        """Where on the bridge each parameter acts, in m. The overall ones stand at its centre."""
        nodes = np.array(list(self.model.bridge.nodes.values()))
        sensors = nodes[self.model.accelerometers.dofs[channels, 0] // 6]
        return np.concatenate([nodes[self.model.ends].mean(axis=1), nodes, [nodes.mean(axis=0)] * OVERALL, sensors])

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
        """Of records at this structure's rate and length, with their temperatures not yet undone."""
        names = [self.model.accelerometers.names[i] for i in channels]
        return summarise(self.bands, Transforms(self.bands, records, names), channels)


def _strain_rows(model: Model) -> tuple[sparse.csr_array, Int[np.ndarray, " row"]]:
    """The members' deformations on the free degrees of freedom, stretches first, and each row's member."""
    patterns = model.deformations.swapaxes(0, 1)
    kind, member = np.nonzero(patterns.any(axis=2) | (np.arange(len(patterns)) == 0)[:, None])
    row, end = np.nonzero(patterns[kind, member])
    entries = patterns[kind, member][row, end], (row, model.member_dofs[member[row], end])
    return sparse.csr_array(entries, (len(member), model.node_dofs.size))[:, model.free], member


def _mass_root(model: Model) -> sparse.csr_array:
    """The symmetric root, whose rows each belong to a node, with zero columns for the massless degrees of freedom."""
    size = len(model.dynamic)
    values, vectors = np.linalg.eigh(model.assemble(model.member_mass, model.node_mass)[:size, :size].toarray())
    root = (vectors * np.sqrt(np.abs(values))) @ vectors.T
    root[np.abs(root) < 1e-7 * np.sqrt(np.outer(np.diag(root), np.diag(root)))] = 0
    return sparse.csr_array(np.pad(root, ((0, 0), (0, len(model.massless)))))


def _summing(owner: Int[np.ndarray, " row"], count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(owner), np.float32), (owner, np.arange(len(owner)))), (count, len(owner)))


structure_of = lru_cache(maxsize=4)(Structure)
