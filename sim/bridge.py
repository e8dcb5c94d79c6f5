"""The bridge file: what a user writes, validated. SI units, x along the span, z up."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sim.schema import Schema, plausible
from sim.units import MPH

AXES = ("x", "y", "z")
DIRECTIONS = (*AXES, "rx", "ry", "rz")  # the order of a node's six degrees of freedom, everywhere
MAX_NODES = 1500
SHORTEST_MEMBER = 1e-3  # m
LONGEST_MEMBER = 1e3  # m
_LARGEST_STEEL_AREA = 4.0  # m², more than any box girder has
_LARGEST_GYRATION = 50.0  # m

Direction = Literal["x", "y", "z", "rx", "ry", "rz"]
Rotation = Literal["rx", "ry", "rz"]
Positive = Annotated[float, Field(gt=0)]
Inertia = Annotated[float, plausible(1e-16, 1e4, "in m⁴")]
Speed = Annotated[float, plausible(0.01, 150, "in m/s")]
Offset = Annotated[float, plausible(-10, 10, "in m")]


class Material(Schema):
    E: Annotated[float, plausible(5e8, 2e12, "in Pa (steel is 200e9)")]
    nu: Annotated[float, plausible(0, 0.5, "as Poisson's ratio")] = 0.3
    density: Annotated[float, plausible(100, 1e5, "in kg/m³ (steel is 7850)", or_zero=True)]


class Section(Schema):
    material: str
    A: Annotated[float, plausible(1e-8, 100, "in m²")]
    Iy: Inertia | None = None
    Iz: Inertia | None = None
    J: Inertia | None = None


class Releases(Schema):
    """The local rotations in which each end of a frame member carries no moment."""

    start: tuple[Rotation, ...] = ()
    end: tuple[Rotation, ...] = ()


class Member(Schema):
    nodes: tuple[str, str]
    section: str
    type: Literal["frame", "truss"]
    roll: Annotated[float, plausible(-360, 360, "in degrees")] = 0.0
    releases: Releases = Releases()


class Damping(Schema):
    """Rayleigh damping, with `ratio` of critical at both `frequencies` (Hz)."""

    ratio: Annotated[float, plausible(0, 0.3, "as a fraction of critical (2% is 0.02)")]
    frequencies: tuple[Positive, Positive]


class Lane(Schema):
    """Lines of nodes, each ascending in x, that share an axle's load equally or by `weights`."""

    lines: tuple[Annotated[tuple[str, ...], Field(min_length=2)], ...] = Field(min_length=1)
    weights: tuple[Annotated[float, Field(ge=0)], ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weights is not None and (len(self.weights) != len(self.lines) or not any(self.weights)):
            raise ValueError(f"weights needs one number for each of the {len(self.lines)} lines, not all zero")
        if repeated := _repeated(node for line in self.lines for node in line):
            raise ValueError(f"node {repeated[0]!r} is listed twice; a lane passes each node once")
        return self


class Vehicle(Schema):
    """Axle loads (N, downward, front first) and the spacings between them (m)."""

    axles: tuple[Annotated[float, plausible(100, 1e7, "in N")], ...] = Field(min_length=1, max_length=1000)
    spacings: tuple[Annotated[float, plausible(0.01, 100, "in m")], ...] = ()

    @model_validator(mode="after")
    def _check_spacings(self) -> Self:
        if len(self.spacings) != len(self.axles) - 1:
            raise ValueError(f"{len(self.axles)} axles need {len(self.axles) - 1} spacings, not {len(self.spacings)}")
        return self


class Traffic(Schema):
    """What crosses the bridge in a simulated data set."""

    speed: tuple[Speed, Speed] = (10 * MPH, 50 * MPH)
    scale: Annotated[float, plausible(0.01, 100, "as a factor on axle loads and wheelbase")] = 1.0
    vehicles: str | tuple[Vehicle, ...] | None = None  # a table's path, relative to the bridge file, or a list

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.speed[0] > self.speed[1]:
            raise ValueError(f"speed is {list(self.speed)}; give it as [min, max]")
        return self


class Gauge(Schema):
    """A strain gauge at `position` (0 at the member's first node, 1 at its second), offset along local y and z."""

    member: str
    position: Annotated[float, plausible(0, 1, "as a fraction of the member's length")] = 0.5
    y: Offset = 0.0
    z: Offset = 0.0


class Sensors(Schema):
    """An accelerometer or displacement sensor is `NODE` for all three axes, or `NODE.z` for one."""

    accelerometers: tuple[str, ...] | None = None  # every node by default
    displacements: tuple[str, ...] = ()
    gauges: dict[str, Gauge] = Field(default_factory=dict)
    noise: Annotated[float, plausible(0.01, 1e4, "in µg/√Hz")] = 25.0


class Bridge(Schema):
    """A whole bridge file. `Bridge.read(path)` opens one."""

    name: str = "Bridge"
    mass: Literal["lumped", "consistent"] = "lumped"
    damping: Damping
    materials: dict[str, Material]
    sections: dict[str, Section]
    nodes: dict[str, tuple[float, float, float]] = Field(min_length=2, max_length=MAX_NODES)
    members: dict[str, Member] = Field(min_length=1, max_length=10 * MAX_NODES)
    supports: dict[str, tuple[Direction, ...]] = Field(default_factory=dict)
    springs: dict[str, dict[Direction, Annotated[float, plausible(1, 1e15, "in N/m or N·m/rad")]]] = Field(
        default_factory=dict
    )
    masses: dict[str, Annotated[float, plausible(0, 1e8, "in kg")]] = Field(default_factory=dict)
    lanes: dict[str, Lane] = Field(default_factory=dict)
    traffic: Traffic = Traffic()
    sensors: Sensors = Sensors()

    @property
    def accelerometers(self) -> list[tuple[str, str]]:
        """Every acceleration channel as (node, axis), restrained ones included."""
        listed = self.sensors.accelerometers
        return self._channels(self.nodes if listed is None else listed, "sensors.accelerometers")

    @property
    def displacement_sensors(self) -> list[tuple[str, str]]:
        """Every displacement channel as (node, axis)."""
        return self._channels(self.sensors.displacements, "sensors.displacements")

    def _channels(self, sensors: Collection[str], item: str) -> list[tuple[str, str]]:
        channels: list[tuple[str, str]] = []
        for sensor in sensors:
            node, _, axis = sensor.rpartition(".")
            if sensor not in self.nodes and node in self.nodes and axis in AXES:
                channels.append((node, axis))
            else:
                require_known(sensor, self.nodes, "node", item)
                channels.extend((sensor, axis) for axis in AXES)
        if repeated := _repeated(map(".".join, channels)):
            raise ValueError(f"{item}: {repeated[0]} is listed twice; list each channel once")
        return channels

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, section in self.sections.items():
            self._check_section(f"sections.{name}", section)
        for name, member in self.members.items():
            self._check_member(f"members.{name}", member)
        for table in ("supports", "springs", "masses"):
            for node in getattr(self, table):
                require_known(node, self.nodes, "node", table)
        for node, springs in self.springs.items():
            if both := [direction for direction in springs if direction in self.supports.get(node, ())]:
                raise ValueError(f"springs.{node}: supports.{node} already holds {both[0]} rigidly; remove one of them")
        for name, lane in self.lanes.items():
            for line in lane.lines:
                self._check_line(f"lanes.{name}", line)
        for name, gauge in self.sensors.gauges.items():
            require_known(gauge.member, self.members, "member", f"sensors.gauges.{name}")
        channels = {f"{node}.{axis}" for node, axis in self.accelerometers}
        channels |= {f"{node}.u{axis}" for node, axis in self.displacement_sensors}
        if taken := sorted(self.sensors.gauges.keys() & {"time", *channels}):
            raise ValueError(f"sensors.gauges.{taken[0]}: a record already has a column of that name; rename the gauge")
        joined = {node for member in self.members.values() for node in member.nodes}
        if loose := [node for node in self.nodes if node not in joined]:
            raise ValueError(f"nodes.{loose[0]}: no member touches this node; connect it or remove it")
        return self

    def _check_section(self, item: str, section: Section) -> None:
        require_known(section.material, self.materials, "material", item)
        material = self.materials[section.material]
        if material.E > 1e11 and material.density and section.A > _LARGEST_STEEL_AREA:
            raise ValueError(f"{item}.A: {section.A:g} is not plausible for steel; give it in m²")
        for key in ("Iy", "Iz", "J"):
            if (inertia := getattr(section, key) or 0) > section.A * _LARGEST_GYRATION**2:
                raise ValueError(f"{item}.{key}: {inertia:g} is not plausible with A = {section.A:g}; give it in m⁴")

    def _check_member(self, item: str, member: Member) -> None:
        for node in member.nodes:
            require_known(node, self.nodes, "node", item)
        require_known(member.section, self.sections, "section", item)
        first, second = member.nodes
        length = math.dist(self.nodes[first], self.nodes[second])
        if length < SHORTEST_MEMBER:
            raise ValueError(f"{item}: zero length, as {first} and {second} coincide; move a node or remove the member")
        if length > LONGEST_MEMBER:
            raise ValueError(f"{item}: {length:g} m long; give the coordinates of {first} and {second} in m")
        section = self.sections[member.section]
        missing = [key for key in ("Iy", "Iz", "J") if getattr(section, key) is None]
        if member.type == "frame" and missing:
            raise ValueError(f"{item}: a frame member needs {', '.join(missing)}; add to sections.{member.section}")
        if member.type == "truss" and member.releases != Releases():
            raise ValueError(f"{item}: a truss member is already pinned; remove its releases or make it a frame")

    def _check_line(self, item: str, line: tuple[str, ...]) -> None:
        for node in line:
            require_known(node, self.nodes, "node", item)
        for before, after in pairwise(line):
            if self.nodes[after][0] <= self.nodes[before][0]:
                raise ValueError(f"{item}: {after} does not lie beyond {before}; list each line in ascending x")


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def require_known(name: str, known: Collection[str], kind: str, item: str) -> None:
    """Raise a ValueError that suggests the nearest name, unless `name` is among `known`."""
    if name not in known:
        close = get_close_matches(name, known, n=1)
        remedy = f"did you mean {close[0]!r}?" if close else "define it or correct the name"
        raise ValueError(f"{item}: unknown {kind} {name!r}; {remedy}")
