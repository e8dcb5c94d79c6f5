"""A data set's recipe: all that is needed to make any of its passages again."""

import hashlib
import math
import threading
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sim.bridge import Bridge
from sim.errors import InputError
from sim.model import Model, build_model
from sim.schema import Schema, plausible
from trident_jax.datasets.fleet import SPLITS, FleetVehicle, deal, synthetic_fleet
from trident_jax.mechanics.files import REFERENCE_TRUSS

PAPER_PASSAGES = 52_800
MAX_PASSAGES = 10_000_000
MIN_SAMPLES = 128
MAX_VALUES = 50_000_000  # samples times degrees of freedom, in one passage

Conditions = Literal["paper", "field"]

_building = threading.Lock()


class Recipe(Schema):
    """Passage i takes vehicle i modulo the length of `fleet`, and belongs to that vehicle's split."""

    bridge: Bridge
    conditions: Conditions
    seed: int = Field(ge=0, lt=2**63)
    passages: int = Field(ge=len(SPLITS), le=MAX_PASSAGES)
    duration: Annotated[float, plausible(0.1, 3600, "in s")]
    rate: Annotated[float, plausible(10, 20_000, "in Hz")]
    synthetic_fleet: bool
    fleet: tuple[FleetVehicle, ...]

    @property
    def samples(self) -> int:
        return round(self.duration * self.rate)

    @property
    def model(self) -> Model:
        """Equal bridges give the same object, so a jitted function that takes it compiles once."""
        with _building:
            return _model(self.bridge.model_dump_json())

    @property
    def digest(self) -> str:
        """Differs between any two recipes. It keys cached features, so that none serves another data set."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.samples < MIN_SAMPLES:
            raise ValueError(
                f"{self.duration:g} s at {self.rate:g} Hz is only {self.samples} samples, and a record needs "
                f"{MIN_SAMPLES}. Raise --duration or --rate."
            )
        if self.samples > (most := MAX_VALUES // (3 * len(self.bridge.nodes))):
            raise ValueError(
                f"{self.duration:g} s at {self.rate:g} Hz is {self.samples:,} samples, and the limit for "
                f"{len(self.bridge.nodes)} nodes is {most:,}. Lower --rate or --duration, or raise traffic.speed."
            )
        if {vehicle.split for vehicle in self.fleet} != set(SPLITS):
            raise ValueError("fleet: each split needs a vehicle")
        return self


@lru_cache(maxsize=16)
def _model(bridge: str) -> Model:
    return build_model(Bridge.model_validate_json(bridge))


def make_recipe(
    bridge_path: str | Path | None = None,
    conditions: str = "field",
    passages: int = PAPER_PASSAGES,
    duration: float | None = None,
    seed: int = 0,
    vehicles: str | Path | None = None,
    rate: float = 1000,
) -> Recipe:
    """The recipe for a bridge file, by default the reference truss. `vehicles` is a table that replaces its fleet."""
    path = Path(bridge_path or REFERENCE_TRUSS)
    bridge = Bridge.read(path)
    model = build_model(bridge, path)
    if not bridge.lanes:
        raise InputError(f"{path}: has no [lanes], so no vehicle can cross. Add a lane.")
    if model.accelerometers.restrained.all():
        raise InputError(f"{path}: sensors.accelerometers: none of them can move. List a node that is not supported.")
    own = _own_vehicles(path, bridge, vehicles)
    fleet = deal(own or synthetic_fleet(), abs(seed) % 2**63)
    crossing, slowest = _slowest_crossing(model, fleet)
    needed = math.ceil(2 * crossing - 1e-9) / 2
    if duration is not None and 0 < duration < crossing - 1e-9:
        raise InputError(
            f"{path}: {slowest} takes {crossing:.2f} s, so it cannot cross in a duration of {duration:g} s. "
            f"Use --duration {needed:g}, or raise the lowest traffic.speed."
        )
    content = {
        "bridge": bridge,
        "conditions": conditions,
        "seed": seed,
        "passages": passages,
        "duration": needed if duration is None else duration,
        "rate": rate,
        "synthetic_fleet": not own,
        "fleet": fleet,
    }
    return Recipe.parse(content, f"a data set of {path}")


def _own_vehicles(path: Path, bridge: Bridge, table: str | Path | None) -> list[FleetVehicle]:
    listed = bridge.traffic.vehicles
    if table is None and not isinstance(listed, str):
        if listed == ():
            raise InputError(f"{path}: traffic.vehicles is empty. List a vehicle, or remove the key.")
        return [FleetVehicle(**vehicle.model_dump()) for vehicle in listed or ()]
    from trident_jax.datasets.vehicle_table import read_vehicles  # pandas is slow to import

    return read_vehicles(Path(table) if table is not None else path.parent / str(listed))


def _slowest_crossing(model: Model, fleet: tuple[FleetVehicle, ...]) -> tuple[float, str]:
    """Its time (s), and its description."""
    traffic = model.bridge.traffic
    longest = max(fleet, key=lambda vehicle: sum(vehicle.spacings))
    wheelbase, lane = traffic.scale * sum(longest.spacings), int(model.lanes.length.argmax())
    description = (
        f"the longest vehicle ({longest.make or f'{len(longest.axles)} axles'}, wheelbase {wheelbase:.2f} m) "
        f"at {traffic.speed[0]:.3g} m/s in lane {model.lanes.names[lane]}"
    )
    return model.lanes.crossing_time(lane, wheelbase, traffic.speed[0]), description
