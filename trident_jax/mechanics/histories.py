"""What a bridge's sensors read during one passage: plain Newmark in float64, with no noise."""

import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sim.assembly import as_designed, rayleigh
from sim.bridge import Bridge
from sim.errors import InputError, SolverError
from sim.host import mode_solver
from sim.loads import vehicle_loads
from sim.model import Model
from sim.newmark import Predictors, advance
from trident_jax.mechanics.files import open_model
from trident_jax.mechanics.passage import Passage
from trident_jax.progress import progress
from trident_jax.storage import replacing, require_new
from trident_jax.tables.writing import write_table

Histories = dict[str, Float[np.ndarray, " time"]]

_BLOCK = 1024  # steps at a time, so that only the record itself grows with the duration
_MICRO = 1e6


def respond(
    bridge: Bridge | str | Path | None,
    passage: Passage | str | Path,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Histories:
    """The record's columns by name, also written to `out` (.csv or .npz) if given.

    They are `time` (s), accelerations `NODE.z` (m/s²), displacements `NODE.uz` (m), and gauges (µε, tension positive).
    """
    if out is not None:
        if Path(out).suffix.lower() not in (".csv", ".npz"):
            raise InputError(f"{out}: not the name of a record. End it in .csv or .npz.")
        require_new(out, overwrite)
    source = "the passage" if isinstance(passage, Passage) else passage
    passage = passage if isinstance(passage, Passage) else Passage.read(passage)
    model = open_model(bridge)
    if not model.lanes.names:
        named = bridge.name if isinstance(bridge, Bridge) else bridge
        raise InputError(f"{named}: has no lane for a vehicle to cross. Add one under [lanes].")
    passage.check_against(model, source)
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        values = _integrate(model, passage)
    if not np.isfinite(values).all():
        raise SolverError(f"{source}: the response is not finite. Leave more stiffness in the damaged members.")
    names = [name for probes in model.probes for name in probes.names]
    histories = {"time": np.round(np.arange(passage.rows) * passage.dt, 14), **dict(zip(names, values, strict=True))}
    if out is not None:
        with replacing(out, overwrite) as scratch:
            (_write_csv if scratch.suffix.lower() == ".csv" else _write_npz)(scratch, histories)
    return histories


def _integrate(model: Model, passage: Passage) -> Float[np.ndarray, "channel time"]:
    properties = as_designed(model, passage.damage)
    stiffness, solver = np.asarray(properties.stiffness), mode_solver(model)
    eigenvalues, shapes = solver.solve(stiffness, np.asarray(properties.mass))
    shapes = solver.expand(stiffness, shapes)
    alpha, beta = rayleigh(model, properties.damping)
    accelerometers, displacement_sensors, gauges = (probes.read(shapes) for probes in model.probes)
    matrices = -shapes[model.lanes.dofs], accelerometers, np.concatenate([displacement_sensors, _MICRO * gauges])
    eigenvalues, damping = jax.device_put((eigenvalues, alpha + beta * eigenvalues))
    offsets = np.cumsum([0.0, *passage.spacings])

    @jax.jit
    def block(
        state: Predictors, time: Array, inputs: Array, moving: Array, deforming: Array
    ) -> tuple[Predictors, Array]:
        loads = vehicle_loads(
            model.lanes, passage.lane_on(model), np.array(passage.axles), offsets, passage.speed * time
        )
        state, motion = advance(eigenvalues, damping, state, loads @ inputs, passage.dt)
        return state, jnp.concatenate([moving @ motion.acceleration.T, deforming @ motion.displacement.T])

    values = np.empty((sum(len(probes.names) for probes in model.probes), passage.rows))
    state = Predictors.at_rest(jnp.zeros(len(eigenvalues)), passage.dt)  # the lane's ramp starts at no load
    on_device = jax.device_put(matrices)
    with progress("Time steps", passage.rows) as done:
        for start in range(0, passage.rows, _BLOCK):
            state, readings = block(state, (start + np.arange(_BLOCK)) * passage.dt, *on_device)
            count = min(_BLOCK, passage.rows - start)
            values[:, start : start + count] = np.asarray(readings)[:, :count] + 0.0  # no negative zeros
            done(count)
    return values


def _write_csv(path: Path, histories: Histories) -> None:
    import pyarrow.csv

    write_table(path, dict.fromkeys(histories, ()))  # the header, with names that stay text in a spreadsheet
    with path.open("ab") as file:
        pyarrow.csv.write_csv(pyarrow.table(histories), file, pyarrow.csv.WriteOptions(include_header=False))


def _write_npz(path: Path, histories: Histories) -> None:
    # np.savez takes names as keywords, and so cannot store a gauge called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in histories.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, values)
