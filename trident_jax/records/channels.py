"""Which of a logger's columns is which accelerometer, and in what unit."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, field_validator, model_validator

from sim.bridge import Bridge, require_known
from sim.errors import InputError
from sim.schema import Schema, plausible
from sim.units import GRAVITY
from trident_jax.records.loggers.source import split_unit
from trident_jax.tables import DateOrder
from trident_jax.wording import listed

_ACCELERATIONS = {"m/s2": 1.0, "cm/s2": 1e-2, "gal": 1e-2, "mm/s2": 1e-3, "um/s2": 1e-6, "in/s2": 0.0254}
_ACCELERATIONS |= {"ft/s2": 0.3048, "g": GRAVITY, "mg": 1e-3 * GRAVITY, "ug": 1e-6 * GRAVITY}
_VOLTS = {"v": 1.0, "volt": 1.0, "volts": 1.0, "mv": 1e-3}
_NAME = re.compile(r"(?P<node>.+?)(?P<mark>[._/ -])(?P<axis>[xyz])(?:[._ ]+(?P<unit>\S+))?", re.IGNORECASE)


def _plain(unit: str) -> str:
    """One spelling of m/s², m/s^2, m/s/s, m s-2 and m_s2."""
    unit = re.sub(r"[\s^*·]", "", unicodedata.normalize("NFKC", unit).lower()).replace("μ", "u").replace("−", "-")
    return re.sub(r"(?<=[mnt])[/_.]?(s|sec)(-?2|/s|s)$", "/s2", unit)


def _known_unit(unit: str) -> str:
    if _plain(unit) not in _ACCELERATIONS | _VOLTS:
        raise ValueError(f"unknown unit {unit!r}; use one of {', '.join(_ACCELERATIONS)}, V or mV")
    return unit


Unit = Annotated[str, AfterValidator(_known_unit)]
Sensitivity = Annotated[float, plausible(1e-6, 1e4, "in V/g")]


class Channel(Schema):
    """Where a logger's channel sits. `sign` is -1 for a sensor that points against the axis."""

    node: str
    direction: Literal["x", "y", "z"]
    sign: Literal[1, -1] = 1
    unit: Unit | None = None
    sensitivity: Sensitivity | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, content: Any) -> Any:
        if not isinstance(content, str):
            return content
        node, _, direction = content.removeprefix("-").rpartition(".")
        return {"node": node, "direction": direction, "sign": -1 if content.startswith("-") else 1}


class ChannelMap(Schema):
    """A channel map file. `unit` and `sensitivity` serve the channels that give none of their own."""

    channels: dict[str, Channel] = Field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    unit: Unit | None = None
    sensitivity: Sensitivity | None = None
    rate: Annotated[float, plausible(1, 1e6, "in Hz")] | None = None  # for files without usable times
    dates: DateOrder | None = None
    time: str | None = None  # the column of times, if it has another name

    @field_validator("channels", mode="before")
    @classmethod
    def _dotted_names(cls, channels: Any) -> Any:
        """TOML reads an unquoted `TR3.z = …` as a table TR3 that holds z."""
        if not isinstance(channels, dict):
            return channels
        flat: dict[str, Any] = {}
        for name, entry in channels.items():
            nested = isinstance(entry, dict) and entry and entry.keys() <= set("xyzXYZ")
            flat |= {f"{name}.{axis}": inner for axis, inner in entry.items()} if nested else {name: entry}
        return flat

    def check_against(self, bridge: Bridge, source: object) -> None:
        for name, channel in self.channels.items():
            _require_node(channel.node, bridge, f"{source}: channels.{name}")


class Wire(NamedTuple):
    column: str  # the logger's name for it
    scale: float  # to m/s² along the axis


def wire_up(
    source: object, columns: Sequence[str], units: Sequence[str], bridge: Bridge, channel_map: ChannelMap
) -> dict[str, Wire]:
    """The columns that are accelerations, by `NODE.x`. Any other column is passed over."""
    wires: dict[str, Wire] = {}
    mapped, nodes = _Names(channel_map.channels), _Names(bridge.nodes)
    passed_over = _Names([*channel_map.ignore, *bridge.sensors.gauges])
    for column, unit in zip(columns, units, strict=True):
        if passed_over.find(column):
            continue
        entry = mapped.find(column) or mapped.find(f"{column} ({unit})")
        channel, suffix = (channel_map.channels[entry], "") if entry else _named_channel(source, column, nodes, bridge)
        if channel:
            name = f"{channel.node}.{channel.direction}"
            if name in wires:
                raise InputError(
                    f"{source}: the channel {name} is given twice, as {wires[name].column!r} and {column!r}. "
                    "Remove one, or list it under `ignore` in a channel map."
                )
            wires[name] = Wire(column, _scale(f"{source}: {column!r}", channel, suffix or unit, channel_map))
    if not wires:
        raise InputError(
            f"{source}: none of its channels ({listed(columns)}) is named as an "
            f"accelerometer, like {'.'.join(bridge.accelerometers[-1])}. Rename them, or map them with --channels."
        )
    return wires


def loose_ends(columns: Sequence[str], wires: dict[str, Wire], bridge: Bridge, channel_map: ChannelMap) -> list[str]:
    """Notes on what a misspelling would leave unused: columns, and a channel map's entries."""
    entries = [*channel_map.channels, *channel_map.ignore]
    displacements = [f"{node}.u{axis}" for node, axis in bridge.displacement_sensors]
    known = _Names([*channel_map.ignore, *bridge.sensors.gauges, *displacements, *(w.column for w in wires.values())])
    present = _Names(columns)
    ends = {
        "these columns are not named as accelerometers, and are not used": [c for c in columns if not known.find(c)],
        "these channels of the channel map are not in it": [n for n in entries if not present.find(split_unit(n)[0])],
    }
    return [f"{note}: {listed(names)}" for note, names in ends.items() if names]


class _Names:
    """Names looked up as written, or else in any letter case that leaves no doubt."""

    def __init__(self, names: Iterable[str]) -> None:
        self._folded = defaultdict(list)
        for name in dict.fromkeys(names):
            self._folded[name.strip().casefold()].append(name)

    def find(self, name: str) -> str | None:
        alike = self._folded.get(name.casefold(), [])
        return name if name in alike else alike[0] if len(alike) == 1 else None


def _named_channel(source: object, column: str, nodes: _Names, bridge: Bridge) -> tuple[Channel | None, str]:
    """The channel that a column's own name gives, and a unit that follows it without brackets."""
    column = re.sub(r"^'(?=[-=+@])", "", column)  # as `write_table` guards a name
    if not (match := _NAME.fullmatch(column)):
        return None, ""
    if node := nodes.find(match["node"]):
        return Channel.model_validate({"node": node, "direction": match["axis"].lower()}), match["unit"] or ""
    if match["mark"] == ".":
        _require_node(match["node"], bridge, f"{source}: the channel {column!r} is not on the run's bridge")
    return None, ""


def _require_node(node: str, bridge: Bridge, item: str) -> None:
    try:
        require_known(node, bridge.nodes, "node", item)
    except ValueError as error:
        raise InputError(f"{str(error).replace('define it or ', '')} (see --channels)") from None


def _scale(item: str, channel: Channel, written: str, channel_map: ChannelMap) -> float:
    written = "" if written == "-" else written
    unit = channel.unit or written or channel_map.unit or "m/s2"
    sensitivity = channel.sensitivity or channel_map.sensitivity
    if channel.sensitivity and not (channel.unit or written or channel_map.unit):
        unit = "V"
    if _plain(unit) in _ACCELERATIONS:
        return channel.sign * _ACCELERATIONS[_plain(unit)]
    if _plain(unit) in _VOLTS and sensitivity:
        return channel.sign * _VOLTS[_plain(unit)] * GRAVITY / sensitivity
    raise InputError(
        f"{item} is in {unit!r}, which is not an acceleration. Use g, mg, m/s2 or mm/s2, or give its `unit` "
        "(and for volts its `sensitivity` in V/g) in a channel map."
    )
