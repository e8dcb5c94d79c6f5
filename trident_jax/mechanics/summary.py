"""What a bridge file amounts to: its mass, its frequencies and a picture."""

from dataclasses import dataclass
from pathlib import Path

from sim.bridge import Bridge
from sim.errors import InputError
from sim.host import lowest_modes
from trident_jax.mechanics.files import open_model
from trident_jax.storage import replacing, require_new


@dataclass(frozen=True)
class BridgeSummary:
    name: str
    nodes: int
    members: int
    mass_kg: float
    frequencies_hz: list[float]  # ascending


def describe_bridge(
    bridge: Bridge | str | Path | None = None, plot: str | Path | None = None, modes: int = 12, overwrite: bool = False
) -> BridgeSummary:
    """Check a bridge (the reference truss by default), find its lowest `modes`, and draw it to `plot` if given."""
    if modes < 1:
        raise InputError(f"modes: {modes} is too few. Ask for 1 or more.")
    if plot is not None:
        from trident_jax.mechanics import drawing  # matplotlib takes longer to import than the rest takes to run

        drawing.require_picture(Path(plot))
        require_new(plot, overwrite)
    model = open_model(bridge)
    frequencies, shapes = lowest_modes(model, modes)
    if plot is not None:
        with replacing(plot, overwrite) as scratch:
            drawing.plot_modes(model.bridge, frequencies, shapes).savefig(scratch)
    return BridgeSummary(model.bridge.name, len(model.nodes), len(model.members), model.mass_kg, frequencies.tolist())
