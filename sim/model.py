"""A bridge as arrays: numbering, element matrices and sensors, settled once in NumPy.

Degree of freedom 6·node + direction follows `DIRECTIONS`. Arrays with a `dof` axis hold all of them, restrained ones
as zeros. The free ones are `dynamic` (with mass) or `massless` (rotations under lumped mass).
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.linalg import splu

from sim.bridge import DIRECTIONS, Bridge
from sim.elements import Element
from sim.errors import InputError
from sim.lanes import Lanes, lay_lanes
from sim.sensors import Probes, place_accelerometers, place_displacement_sensors, place_gauges

_MECHANISM = 1e-14  # an eigenvalue of the unit-diagonal stiffness below this is rounding error
IDLE_FREQUENCY = 1e5  # rad/s, given to rotations that nothing resists and nothing excites


@dataclass(frozen=True, eq=False)
class Model:
    """Hashed by identity, so a jitted function takes it as a static argument and compiles once per bridge."""

    bridge: Bridge
    ends: Int[np.ndarray, "member 2"]  # node indices
    member_dofs: Int[np.ndarray, "member 12"]
    deformations: Float[np.ndarray, "member 6 12"]  # D, with K = DᵀD
    member_mass: Float[np.ndarray, "member 12 12"]  # kg
    node_stiffness: Float[np.ndarray, "node 6 6"]  # springs to the ground
    node_mass: Float[np.ndarray, "node 6 6"]  # added masses
    dynamic: Int[np.ndarray, " dynamic"]
    massless: Int[np.ndarray, " massless"]
    mass_kg: float
    lanes: Lanes
    accelerometers: Probes
    displacement_sensors: Probes
    gauges: Probes

    @property
    def nodes(self) -> list[str]:
        return list(self.bridge.nodes)

    @property
    def members(self) -> list[str]:
        return list(self.bridge.members)

    @property
    def probes(self) -> tuple[Probes, Probes, Probes]:
        return self.accelerometers, self.displacement_sensors, self.gauges

    @property
    def free(self) -> Int[np.ndarray, " free"]:
        """The unknowns, in the order of the assembled matrices."""
        return np.concatenate([self.dynamic, self.massless])

    @property
    def node_dofs(self) -> Int[np.ndarray, "node 6"]:
        return np.arange(6 * len(self.bridge.nodes)).reshape(-1, 6)

    @property
    def member_stiffness(self) -> Float[np.ndarray, "member 12 12"]:
        return self.deformations.mT @ self.deformations

    def slots(self, dofs: Int[np.ndarray, "..."]) -> Int[np.ndarray, "..."]:
        """Each degree of freedom's row in the assembled matrices; one past the last row for a restrained one."""
        slots = np.full(self.node_dofs.size, len(self.free))
        slots[self.free] = np.arange(len(self.free))
        return slots[dofs]

    def entries(
        self, members: Float[np.ndarray, "member 12 12"], nodes: Float[np.ndarray, "node 6 6"]
    ) -> tuple[Int[np.ndarray, " entry"], Int[np.ndarray, " entry"], Float[np.ndarray, " entry"], np.ndarray]:
        """The blocks' non-zero entries: two degrees of freedom, a value, and its member (one past the last if none)."""
        member, i, j = np.nonzero(members)
        node, k, m = np.nonzero(nodes)
        return (
            np.concatenate([self.member_dofs[member, i], 6 * node + k]),
            np.concatenate([self.member_dofs[member, j], 6 * node + m]),
            np.concatenate([members[member, i, j], nodes[node, k, m]]),
            np.concatenate([member, np.full(len(node), len(members))]),
        )

    def assemble(
        self, members: Float[np.ndarray, "member 12 12"], nodes: Float[np.ndarray, "node 6 6"]
    ) -> sparse.csr_array:
        """The sum of the members' and the nodes' blocks, on the free degrees of freedom."""
        rows, columns, values, _ = self.entries(members, nodes)
        return sparse.csr_array((values, (rows, columns)), (self.node_dofs.size,) * 2)[self.free][:, self.free]


def build_model(bridge: Bridge, source: object = None) -> Model:
    """Number and check a bridge. A mechanism is refused, with `source` (its file) named in the message."""
    source = source or bridge.name
    index = {node: i for i, node in enumerate(bridge.nodes)}
    elements = {name: Element.of(bridge, name) for name in bridge.members}
    ends = np.array([[index[node] for node in member.nodes] for member in bridge.members.values()])
    member_dofs = (6 * ends[:, :, None] + np.arange(6)).reshape(-1, 12)
    deformations = np.stack([element.deformations() for element in elements.values()])
    mass_of = Element.lumped_mass if bridge.mass == "lumped" else Element.consistent_mass
    member_mass = np.stack([mass_of(element) for element in elements.values()])

    restrained = np.zeros((len(index), 6), dtype=bool)
    node_stiffness, node_mass = np.zeros((2, len(index), 6, 6))
    for node, directions in bridge.supports.items():
        restrained[index[node], [DIRECTIONS.index(direction) for direction in directions]] = True
    for node, springs in bridge.springs.items():
        node_stiffness[index[node]] = np.diag([springs.get(direction, 0.0) for direction in DIRECTIONS])  # type: ignore[call-overload]
    for node, kg in bridge.masses.items():
        node_mass[index[node], :3, :3] = kg * np.eye(3)

    stiffness_at = node_stiffness + _node_blocks(deformations.mT @ deformations, ends, len(index))
    mass_at = node_mass + _node_blocks(member_mass, ends, len(index))
    free = ~restrained
    free[:, 3:] &= _resisted_rotations(stiffness_at)
    has_mass = np.einsum("nii->ni", mass_at) > 0
    idle = _idle_rotations(stiffness_at, free)
    node_stiffness[:, 3:, 3:] += idle
    if bridge.mass == "consistent":
        node_mass[:, 3:, 3:] += idle / IDLE_FREQUENCY**2
    if (light := np.argwhere((free & ~has_mass)[:, :3])).size:
        node = list(index)[light[0, 0]]
        raise InputError(f"{source}: node {node} can move but has no mass; give it some in [masses], or a density")
    if (skew := np.flatnonzero(_lacks_inertia(mass_at + node_mass, free & has_mass))).size:
        raise InputError(
            f"{source}: node {list(index)[skew[0]]} can turn about a skew axis that has no inertia. "
            'Give all its members a density, remove a release there, or use mass = "lumped".'
        )
    if not (free & has_mass).any():
        raise InputError(f"{source}: every node is fully restrained, so nothing can move; remove some supports")

    model = Model(
        bridge=bridge,
        ends=ends,
        member_dofs=member_dofs,
        deformations=deformations,
        member_mass=member_mass,
        node_stiffness=node_stiffness,
        node_mass=node_mass,
        dynamic=np.flatnonzero(free & has_mass),
        massless=np.flatnonzero(free & ~has_mass),
        mass_kg=sum(element.mass for element in elements.values()) + sum(bridge.masses.values()),
        lanes=lay_lanes(bridge),
        accelerometers=place_accelerometers(bridge, restrained),
        displacement_sensors=place_displacement_sensors(bridge, restrained),
        gauges=place_gauges(bridge, elements, member_dofs),
    )
    _refuse_mechanism(model, source)
    return model


def _node_blocks(matrices: Float[np.ndarray, "member 12 12"], ends: np.ndarray, nodes: int) -> np.ndarray:
    """The assembled matrix's 6 x 6 diagonal blocks."""
    blocks = np.zeros((nodes, 6, 6))
    np.add.at(blocks, ends[:, 0], matrices[:, :6, :6])
    np.add.at(blocks, ends[:, 1], matrices[:, 6:, 6:])
    return blocks


def _resisted_rotations(stiffness_at: Float[np.ndarray, "node 6 6"]) -> np.ndarray:
    diagonal = np.einsum("nii->ni", stiffness_at)[:, 3:]
    return diagonal > 1e-20 * diagonal.max(axis=1, keepdims=True)


def _idle_rotations(stiffness_at: Float[np.ndarray, "node 6 6"], free: np.ndarray) -> Float[np.ndarray, "node 3 3"]:
    """Stiffness for the skew rotations that end releases leave unresisted. They couple to nothing, so any will do."""
    kept = free[:, 3:, None] & free[:, None, 3:]
    values, vectors = np.linalg.eigh(stiffness_at[:, 3:, 3:] * kept)
    largest = values[:, -1:]
    return (vectors * (largest * (values < 1e-12 * largest))[:, None, :]) @ vectors.mT * kept


def _lacks_inertia(mass_at: Float[np.ndarray, "node 6 6"], dynamic: np.ndarray) -> np.ndarray:
    """Nodes whose mass is singular although each of their `dynamic` directions has some."""
    scale = dynamic / np.sqrt(np.where(dynamic, np.einsum("nii->ni", mass_at), 1.0))
    unit = mass_at * scale[:, :, None] * scale[:, None, :] + np.eye(6) * ~dynamic[:, None]
    return np.linalg.eigvalsh(unit)[:, 0] < 1e-12


def _refuse_mechanism(model: Model, source: object) -> None:
    """Find the softest motion by inverse iteration, and refuse the bridge if it takes no force."""
    stiffness = model.assemble(model.member_stiffness, model.node_stiffness)
    diagonal = stiffness.diagonal()
    scale = 1 / np.sqrt(np.maximum(diagonal, 1e-14 * diagonal.max() or 1.0))
    stiffness = stiffness * scale * scale[:, None]
    shifted = splu((stiffness + _MECHANISM * sparse.eye_array(len(scale))).tocsc())
    motion = np.random.default_rng(0).normal(size=len(scale))
    for _ in range(6):
        motion = shifted.solve(motion)
        motion /= np.linalg.norm(motion)
    if motion @ (stiffness @ motion) > _MECHANISM:
        return
    scale[model.free % 6 >= 3] *= 1e-3  # name a translation where there is one
    node, direction = divmod(int(model.free[np.argmax(np.abs(motion * scale))]), 6)
    raise InputError(
        f"{source}: the bridge is unstable: node {model.nodes[node]} is free to move in {DIRECTIONS[direction]}. "
        "Add a support or a member that holds it."
    )
