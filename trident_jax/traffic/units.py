"""The units of WIM tables. Inside `traffic`, forces are in kN, lengths in m and speeds in m/s."""

from typing import NamedTuple

from sim.units import GRAVITY, MPH

KIP = 4.4482216152605  # kN
FOOT = 0.3048  # m

FORCES = {"kip": KIP, "lb": KIP / 1000, "kN": 1.0, "kg": GRAVITY / 1000, "t": GRAVITY}
LENGTHS = {"ft": FOOT, "m": 1.0}
SPEEDS = {"mph": MPH, "kmh": 1 / 3.6, "m_s": 1.0}
_SPELLED = {"kmh": "km/h", "m_s": "m/s"}


def choices(quantity: str) -> dict[str, float]:
    """The units in which `quantity` (`gvw`, `axle_3`, `speed` …) may be given; none for a count or a label."""
    kinds = {"gvw": FORCES, "axle": FORCES, "length": LENGTHS, "spacing": LENGTHS, "speed": SPEEDS}
    return kinds.get(quantity.split("_")[0], {})


class Units(NamedTuple):
    """The units that a site's own table uses, in which its rules and its report are written."""

    force: str = "kN"
    length: str = "m"
    speed: str = "kmh"

    def of(self, quantity: str) -> tuple[str, float]:
        """The name and size of the unit for `quantity`."""
        sizes = choices(quantity)
        return next(((_SPELLED.get(unit, unit), sizes[unit]) for unit in self if unit in sizes), ("", 1.0))

    def show(self, quantity: str, value: float) -> str:
        name, size = self.of(quantity)
        return f"{value / size:,.{0 if value / size >= 1000 else 1}f} {name}".strip()
