"""The passage file: one vehicle crossing one state of a bridge."""

import math
from typing import Annotated

from pydantic import Field

from sim.bridge import Speed, Vehicle, require_known
from sim.errors import InputError
from sim.model import Model
from sim.schema import plausible

MAX_VALUES = 100_000_000  # in one record: 800 MB
MAX_MODAL_STEPS = 1_000_000_000  # rows times modes


class Passage(Vehicle):
    """A whole passage file. `Passage.read(path)` opens one."""

    speed: Speed
    dt: Annotated[float, plausible(1e-8, 100, "in s")]
    duration: Annotated[float, plausible(1e-6, 1e6, "in s")]
    lane: str | None = None
    partial: bool = False  # whether the record may end with the vehicle still on the bridge
    damage: dict[str, Annotated[float, plausible(1e-9, 1, "as the share of stiffness left (40% is 0.4)")]] = Field(
        default_factory=dict
    )

    @property
    def rows(self) -> int:
        """From t = 0 to `duration`, both included."""
        return math.floor(self.duration / self.dt + 1e-6) + 1

    def lane_on(self, model: Model) -> int:
        return 0 if self.lane is None else model.lanes.names.index(self.lane)

    def check_against(self, model: Model, source: object) -> None:
        """Refuse a passage that this bridge cannot have, naming its file `source`."""
        try:
            self._check_names(model)
            self._check_size(model)
            self._check_crossing(model)
        except ValueError as error:
            raise InputError(f"{source}: {error}") from None

    def _check_names(self, model: Model) -> None:
        lanes = model.lanes.names
        if self.lane is None and len(lanes) > 1:
            raise ValueError(f"lane: missing, and the bridge has several; name one of {', '.join(lanes)}")
        if self.lane is not None:
            require_known(self.lane, lanes, "lane", "lane")
        for member in self.damage:
            require_known(member, model.bridge.members, "member", "damage")

    def _check_size(self, model: Model) -> None:
        columns = 1 + sum(len(probes.names) for probes in model.probes)
        most = min(MAX_VALUES // columns, MAX_MODAL_STEPS // len(model.dynamic))
        if self.rows > most:
            raise ValueError(
                f"duration = {self.duration:g} s at dt = {self.dt:g} s makes {self.rows:,} rows, and the limit for "
                f"this bridge and its sensors is {most:,}; shorten the duration or lengthen dt"
            )

    def _check_crossing(self, model: Model) -> None:
        crossing = model.lanes.crossing_time(self.lane_on(model), sum(self.spacings), self.speed)
        if self.dt > min(self.duration, crossing / 2):
            raise ValueError(f"dt: a step of {self.dt:g} s skips the passage; give it in s (1 ms is 0.001)")
        if crossing > self.duration * (1 + 1e-9) and not self.partial:
            raise ValueError(
                f"duration: at speed {self.speed:g} m/s the vehicle needs {math.ceil(crossing * 1000) / 1000:g} s to "
                f"cross, but the duration is {self.duration:g} s; lengthen it, or set partial = true"
            )
