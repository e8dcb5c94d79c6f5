"""Any bridge file as an OpenSeesPy model: the independent reference for tests and benchmarks.

It shares only the parsed file with `sim`. Axes, masses, damping constants and moving loads are worked out again here,
and OpenSees makes every matrix.

With consistent mass, two things have no exact counterpart in OpenSees. It keeps the rigid-ended mass matrix for a
released member, and it scales a member's mass as a whole, here by the mean of its two nodes' factors.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openseespy.opensees as ops
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from sim.bridge import DIRECTIONS, Bridge, Gauge, Member, Vehicle

History = Float[np.ndarray, " time"]


@dataclass(frozen=True)
class OpenSeesBridge:
    """One state of a bridge. Factors are by name, and 1 where none is given."""

    bridge: Bridge
    stiffness: Mapping[str, float] = field(default_factory=dict)  # on a member's E and G
    mass: Mapping[str, float] = field(default_factory=dict)  # on a node's mass
    damping: float | None = None  # the file's ratio by default
    system: str = "ProfileSPD"  # OpenSees's linear solver

    def frequencies(self, count: int) -> Float[np.ndarray, " mode"]:
        """The lowest natural frequencies, in Hz."""
        self._build()
        return np.sqrt(ops.eigen(count)) / (2 * np.pi)

    def accelerations(self, loads: Mapping[str, History], dt: float) -> Float[np.ndarray, "time accelerometer"]:
        """`respond`'s accelerations alone, as one array in the order of `bridge.accelerometers`."""
        return np.stack(list(self.respond(loads, dt, accelerations_only=True).values()), axis=1)

    def respond(self, loads: Mapping[str, History], dt: float, accelerations_only: bool = False) -> dict[str, History]:
        """Each sensor's history (m/s², m, m/m) by name, under downward `loads` (N) by node, sampled every `dt` s."""
        if any(history[0] for history in loads.values()):
            raise ValueError("OpenSees starts with no acceleration, so every load must start at zero")
        tags = self._build()
        for tag, (node, history) in enumerate(loads.items(), 1):
            ops.timeSeries("Path", tag, "-dt", dt, "-values", *np.asarray(history, float).tolist(), "-useLast")
            ops.pattern("Plain", tag, tag)
            ops.load(tags[node], 0.0, 0.0, -1.0, 0.0, 0.0, 0.0)
        moved = [] if accelerations_only else self.bridge.displacement_sensors
        gauges = {} if accelerations_only else self.bridge.sensors.gauges
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for quantity in ("accel", "disp") if moved else ("accel",):
                ops.recorder(
                    "Node", "-binary", str(folder / quantity), "-node", *tags.values(), "-dof", 1, 2, 3, quantity
                )
            for i, gauge in enumerate(gauges.values()):
                element = list(self.bridge.members).index(gauge.member) + 1
                quantity = "localForce" if self.bridge.members[gauge.member].type == "frame" else "axialForce"
                ops.recorder("Element", "-binary", str(folder / str(i)), "-ele", element, quantity)
            steps = len(next(iter(loads.values()))) - 1
            self._integrate(steps, dt)
            read = {file.name: _read_recorder(file, steps) for file in folder.iterdir()}
        column = {(node, axis): 3 * (tag - 1) + i for node, tag in tags.items() for i, axis in enumerate("xyz")}
        return (
            {f"{node}.{axis}": read["accel"][:, column[node, axis]] for node, axis in self.bridge.accelerometers}
            | {f"{node}.u{axis}": read["disp"][:, column[node, axis]] for node, axis in moved}
            | {name: self._strain(gauge, read[str(i)]) for i, (name, gauge) in enumerate(gauges.items())}
        )

    def _integrate(self, steps: int, dt: float) -> None:
        ratio = self.bridge.damping.ratio if self.damping is None else float(self.damping)
        omega = 2 * np.pi * np.array(self.bridge.damping.frequencies)
        ops.rayleigh(2 * ratio * omega.prod() / omega.sum(), 0.0, 2 * ratio / omega.sum(), 0.0)
        ops.constraints("Plain")
        ops.numberer("RCM")
        ops.system(self.system)
        ops.algorithm("Linear", "-factorOnce")
        ops.integrator("Newmark", 0.5, 0.25)
        ops.analysis("Transient")
        failed = ops.analyze(steps, dt)
        ops.wipe()  # closes the recorders' files
        if failed:
            raise ArithmeticError(f"OpenSees could not solve {self.bridge.name}")

    def _build(self) -> dict[str, int]:
        """Fill OpenSees's one global domain, and return each node's tag."""
        bridge = self.bridge
        ops.wipe()
        ops.model("basic", "-ndm", 3, "-ndf", 6)
        tags = {node: tag for tag, node in enumerate(bridge.nodes, 1)}
        turning = {node for member in bridge.members.values() if member.type == "frame" for node in member.nodes}
        for node, kg in self._node_masses().items():
            ops.node(tags[node], *bridge.nodes[node], "-mass", kg, kg, kg, 0.0, 0.0, 0.0)
            held = {*bridge.supports.get(node, ()), *(() if node in turning else DIRECTIONS[3:])}
            if held:
                ops.fix(tags[node], *(int(direction in held) for direction in DIRECTIONS))
        for tag, (name, member) in enumerate(bridge.members.items(), 1):
            self._add_member(tag, name, [tags[node] for node in member.nodes])
        springs = [(node, *spring) for node, springs in bridge.springs.items() for spring in springs.items()]
        for tag, (node, direction, stiffness) in enumerate(springs, len(tags) + len(bridge.members) + 1):
            ops.node(tag, *bridge.nodes[node])
            ops.fix(tag, *[1] * 6)
            ops.uniaxialMaterial("Elastic", tag, stiffness)
            axis = DIRECTIONS.index(direction) + 1
            ops.element("zeroLength", tag, tag, tags[node], "-mat", tag, "-dir", axis, "-doRayleigh", 1)
        return tags

    def _node_masses(self) -> dict[str, float]:
        masses = {node: self.bridge.masses.get(node, 0.0) for node in self.bridge.nodes}
        if self.bridge.mass == "lumped":
            for member in self.bridge.members.values():
                length = math.dist(*(self.bridge.nodes[node] for node in member.nodes))
                for node in member.nodes:
                    masses[node] += self._mass_per_metre(member) * length / 2
        return {node: kg * float(self.mass.get(node, 1.0)) for node, kg in masses.items()}

    def _mass_per_metre(self, member: Member) -> float:
        section = self.bridge.sections[member.section]
        return section.A * self.bridge.materials[section.material].density

    def _modulus(self, name: str) -> float:
        section = self.bridge.sections[self.bridge.members[name].section]
        return self.bridge.materials[section.material].E * float(self.stiffness.get(name, 1.0))

    def _add_member(self, tag: int, name: str, ends: list[int]) -> None:
        member = self.bridge.members[name]
        section, E = self.bridge.sections[member.section], self._modulus(name)
        consistent = self.bridge.mass == "consistent"
        rho = consistent * self._mass_per_metre(member) * sum(float(self.mass.get(n, 1.0)) for n in member.nodes) / 2
        if member.type == "truss":
            ops.uniaxialMaterial("Elastic", tag, E)
            ops.element("Truss", tag, *ends, section.A, tag, "-rho", rho, "-cMass", int(consistent), "-doRayleigh", 1)
            return
        start, end = member.releases.start, member.releases.end
        G = 0.0 if "rx" in start + end else E / (2 * (1 + self.bridge.materials[section.material].nu))
        options = [
            *("-releasey", ("ry" in start) + 2 * ("ry" in end), "-releasez", ("rz" in start) + 2 * ("rz" in end)),
            *(("-mass", rho, "-cMass") if consistent else ()),
        ]
        ops.geomTransf("Linear", tag, *self._xz_plane(member))
        ops.element("elasticBeamColumn", tag, *ends, section.A, E, G, section.J, section.Iy, section.Iz, tag, *options)

    def _xz_plane(self, member: Member) -> list[float]:
        """A vector in the member's local x-z plane."""
        along = np.subtract(self.bridge.nodes[member.nodes[1]], self.bridge.nodes[member.nodes[0]])
        vertical = math.degrees(math.atan2(math.hypot(*along[:2]), abs(along[2]))) <= 1
        roll = Rotation.from_rotvec(member.roll * along / np.linalg.norm(along), degrees=True)
        return roll.apply([1.0, 0.0, 0.0] if vertical else [0.0, 0.0, 1.0]).tolist()

    def _strain(self, gauge: Gauge, forces: Float[np.ndarray, "time force"]) -> History:
        """From the forces on the member's ends: N/EA + M·c/EI."""
        member = self.bridge.members[gauge.member]
        section = self.bridge.sections[member.section]
        if member.type == "truss":
            return forces[:, 0] / section.A / self._modulus(gauge.member)
        N, _, _, _, My, Mz = (gauge.position * forces[:, 6:] - (1 - gauge.position) * forces[:, :6]).T
        return (N / section.A + My * gauge.z / section.Iy - Mz * gauge.y / section.Iz) / self._modulus(gauge.member)


def moving_loads(
    bridge: Bridge, vehicle: Vehicle, speed: float, time: History, lane: str | None = None
) -> dict[str, History]:
    """The downward force (N) on each node of `lane` (the first by default) as `vehicle` crosses at `speed` m/s."""
    chosen = bridge.lanes[lane or next(iter(bridge.lanes))]
    weights = chosen.weights or [1.0] * len(chosen.lines)
    stations = [_with_ramps([bridge.nodes[node][0] for node in line]) for line in chosen.lines]
    axles_x = min(x[0] for x in stations) + speed * time[:, None] - np.cumsum([0.0, *vehicle.spacings])
    return {
        node: np.interp(axles_x, x[i : i + 3], [0.0, weight / sum(weights), 0.0]) @ vehicle.axles
        for line, x, weight in zip(chosen.lines, stations, weights, strict=True)
        for i, node in enumerate(line)
    }


def _with_ramps(x: Sequence[float]) -> list[float]:
    return [x[0] - (x[1] - x[0]), *x, x[-1] + (x[-1] - x[-2])]


def _read_recorder(file: Path, steps: int) -> Float[np.ndarray, "time column"]:
    """A binary recorder's rows of doubles, each ended by a newline, after a first row of rest."""
    rows = np.fromfile(file, np.uint8).reshape(steps, -1)[:, :-1]
    return np.pad(rows.copy().view(np.float64), ((1, 0), (0, 0)))
