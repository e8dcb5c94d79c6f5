"""Euler-Bernoulli frame members and axial truss members, in NumPy.

A member's twelve degrees of freedom are x y z rx ry rz at its first node, then at its second. Its stiffness is kept
as six deformation patterns D (stretch, twist, and two of bending in each plane), each scaled by the root of its
stiffness, so that K = DᵀD. Patterns that a truss member or a released end does not resist are zero.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from sim.bridge import Bridge, Gauge, Material, Member, Section

_VERTICAL = np.cos(np.radians(1.0))
# Each plane of bending: the end rotation that bends it, its (deflection, rotation) at both ends, and the signs that
# turn those into deflections and slopes.
_PLANES = (
    ("rz", [1, 5, 7, 11], np.array([1.0, 1.0, 1.0, 1.0])),
    ("ry", [2, 4, 8, 10], np.array([1.0, -1.0, 1.0, -1.0])),
)
_BAR_MASS = np.array([[2.0, 1.0], [1.0, 2.0]]) / 6
_BEAM_MASS = np.array([[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]) / 420


@dataclass(frozen=True)
class Element:
    """One member, placed in space."""

    member: Member
    section: Section
    material: Material
    length: float  # m
    axes: Float[np.ndarray, "3 3"]  # rows are local x, y and z

    @classmethod
    def of(cls, bridge: Bridge, name: str) -> Self:
        member = bridge.members[name]
        section = bridge.sections[member.section]
        span = np.subtract(bridge.nodes[member.nodes[1]], bridge.nodes[member.nodes[0]])
        length = float(np.linalg.norm(span))
        return cls(member, section, bridge.materials[section.material], length, local_axes(span / length, member.roll))

    @property
    def mass(self) -> float:
        """kg"""
        return self.material.density * self.section.A * self.length

    def deformations(self) -> Float[np.ndarray, "6 12"]:
        """D in global axes, with K = DᵀD."""
        E, section, L = self.material.E, self.section, self.length
        rows = np.zeros((6, 12))
        rows[0, [0, 6]] = np.sqrt(E * section.A / L) * np.array([-1, 1])
        if self.member.type == "frame":
            assert section.Iy and section.Iz and section.J
            if not any(self._released("rx")):
                rows[1, [3, 9]] = np.sqrt(E / (2 + 2 * self.material.nu) * section.J / L) * np.array([-1, 1])
            for row, inertia, (rotation, dofs, signs) in zip((2, 4), (section.Iz, section.Iy), _PLANES, strict=True):
                first, second = np.array([[1 / L, 1, -1 / L, 0], [1 / L, 0, -1 / L, 1]]) * signs  # against the chord
                patterns = {
                    (False, False): [np.sqrt(3) * (first + second), first - second],
                    (True, False): [np.sqrt(3) * second],
                    (False, True): [np.sqrt(3) * first],
                    (True, True): [],
                }[self._released(rotation)]
                for offset, pattern in enumerate(patterns):
                    rows[row + offset, dofs] = np.sqrt(E * inertia / L) * pattern
        return rows @ self._to_local()

    def lumped_mass(self) -> Float[np.ndarray, "12 12"]:
        return np.diag(self.mass / 2 * np.tile([1.0, 1.0, 1.0, 0.0, 0.0, 0.0], 2))

    def consistent_mass(self) -> Float[np.ndarray, "12 12"]:
        """In global axes. The torsional inertia is ρJ per metre, as in OpenSees."""
        matrix = np.zeros((12, 12))
        for axis in range(3):
            matrix[axis::6, axis::6] = self.mass * _BAR_MASS
        if self.member.type == "frame":
            assert self.section.J
            if not any(self._released("rx")):
                matrix[3::6, 3::6] = self.mass * self.section.J / self.section.A * _BAR_MASS
            for rotation, dofs, signs in _PLANES:
                shape = self._hermite(rotation) * signs
                matrix[np.ix_(dofs, dofs)] = self.mass * shape.T @ _BEAM_MASS @ shape
        return self._to_local().T @ matrix @ self._to_local()

    def strain(self, gauge: Gauge) -> Float[np.ndarray, "12"]:
        """The row that turns global displacements into the gauge's strain, tension positive: u' − y v'' − z w''."""
        L, s = self.length, gauge.position
        row = np.zeros(12)
        row[[0, 6]] = -1 / L, 1 / L
        if self.member.type == "frame":
            curvature = np.array([12 * s - 6, 6 * s - 4, 6 - 12 * s, 6 * s - 2]) / L**2
            for offset, (rotation, dofs, signs) in zip((gauge.y, gauge.z), _PLANES, strict=True):
                row[dofs] = -offset * curvature @ self._hermite(rotation) * signs
        return row @ self._to_local()

    def _hermite(self, rotation: str) -> Float[np.ndarray, "4 4"]:
        """From the nodes' deflections and slopes to the member's own deflections and slopes times length."""
        shape = np.diag([1.0, self.length, 1.0, self.length])
        chord = shape[2] - shape[0]
        match self._released(rotation):
            case True, True:
                shape[1] = shape[3] = chord
            case True, False:
                shape[1] = (3 * chord - shape[3]) / 2
            case False, True:
                shape[3] = (3 * chord - shape[1]) / 2
        return shape

    def _released(self, rotation: str) -> tuple[bool, bool]:
        return rotation in self.member.releases.start, rotation in self.member.releases.end

    def _to_local(self) -> Float[np.ndarray, "12 12"]:
        return np.kron(np.eye(4), self.axes)


def local_axes(x: Float[np.ndarray, "3"], roll: float) -> Float[np.ndarray, "3 3"]:
    """Local z is global z made perpendicular to x (global x for a vertical member); `roll` (degrees) turns y and z."""
    up = np.array([1.0, 0.0, 0.0] if abs(x[2]) >= _VERTICAL else [0.0, 0.0, 1.0])
    z = up - (up @ x) * x
    z /= np.linalg.norm(z)
    y = np.cross(z, x)
    cos, sin = np.cos(np.radians(roll)), np.sin(np.radians(roll))
    return np.stack([x, cos * y + sin * z, cos * z - sin * y])
