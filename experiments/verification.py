"""The solver's errors against OpenSeesPy and its order of convergence: `python -m experiments.verification`.

Every error is the norm of the difference over all channels and times, relative to the reference's norm.
"""

import time
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, DTypeLike, Float

from experiments.opensees import History, OpenSeesBridge, moving_loads
from experiments.results import save_figures
from sim.assembly import as_designed
from sim.converged import converged_accelerations, load_times, low_pass
from sim.model import Model
from sim.passages import ModalSystem, modal_systems, newmark_accelerations
from sim.response import respond
from trident_jax.mechanics import histories
from trident_jax.mechanics.files import REFERENCE_TRUSS, open_model
from trident_jax.mechanics.passage import Passage

EXAMPLES = Path(__file__).parents[1] / "examples"
RATE = 1000.0  # Hz

_newmark = jax.jit(newmark_accelerations, static_argnums=2)
_converged = jax.jit(converged_accelerations, static_argnums=(2, 3))


def passage_on(model: Model, speed: float = 14.0) -> Passage:
    """Three axles on the last lane, with five members left with 1-70% of their stiffness."""
    members = np.random.default_rng(0).choice(model.members, 5, replace=False).tolist()
    return Passage(
        axles=(2e4, 3e4, 3e4),
        spacings=(3.1, 1.3),
        speed=speed,
        dt=1 / RATE,
        duration=max(3.5, round(model.lanes.crossing_time(-1, 4.4, speed) + 0.1, 1)),
        lane=model.lanes.names[-1],
        damage=dict(zip(members, (0.01, 0.01, 0.1, 0.4, 0.7), strict=True)),
    )


def errors_against_opensees(model: Model) -> dict[str, float]:
    """Of the fast path in float32, and in float64 of the differentiable path and of each kind of sensor in a record."""
    passage = passage_on(model)
    record = histories.respond(model.bridge, passage)
    reference = OpenSeesBridge(model.bridge, passage.damage).respond(
        _by_node(model, passage, record["time"]), passage.dt
    )
    errors = {}
    for kind, probes, unit in zip(
        ("accelerations", "displacements", "strains"), model.probes, (1, 1, 1e-6), strict=True
    ):
        if probes.names:
            errors[kind] = _error(unit * _columns(record, probes.names), _columns(reference, probes.names))
    loads, theirs = _loads(model, passage, record["time"]), _columns(reference, model.accelerometers.names)
    errors["float32"] = _error(_newmark(_system(model, passage, np.float32), loads, passage.dt), theirs)
    with jax.enable_x64(True):
        differentiable = respond(model, as_designed(model, passage.damage), loads, passage.dt)
    return errors | {"differentiable": _error(differentiable.accelerations, theirs)}


def refinement(model: Model, samples: int = 600) -> dict[str, Any]:
    """Newmark's low-passed records as the step halves: their order of convergence, and errors against the limit.

    The order is fitted to the changes from one step to the next, so that it owes nothing to the converged solver.
    """
    passage, substeps = passage_on(model), (1, 2, 4, 8, 16)
    with jax.enable_x64(True):
        system = _system(model, passage, np.float64)
        limit = _converged(system, _loads(model, passage, load_times(samples, RATE)), samples, RATE)
        records = [
            _logged(_newmark(system, _loads(model, passage, _fine(samples, n)), 1 / RATE / n), samples, n)
            for n in substeps
        ]
    changes = [_error(coarse, fine) for coarse, fine in pairwise(records[1:])]
    return {
        "order": float(-np.polyfit(np.log(substeps[2:]), np.log(changes), 1)[0]),
        "against_converged": {n: _error(record, limit) for n, record in zip(substeps, records, strict=True)},
    }


def converged_error(model: Model, substeps: int, samples: int = 600) -> float:
    """The converged solver in float32, against OpenSeesPy at `substeps` steps a sample and then low-passed."""
    passage = passage_on(model)
    loads = _by_node(model, passage, _fine(samples, substeps))
    fine = OpenSeesBridge(model.bridge, passage.damage).accelerations(loads, 1 / RATE / substeps)
    ours = _converged(
        _system(model, passage, np.float32), _loads(model, passage, load_times(samples, RATE)), samples, RATE
    )
    return _error(ours, _logged(fine, samples, substeps))


def float32_errors(model: Model, speed: float) -> dict[str, float]:
    """Both integrators in float32 against themselves in float64, over a whole crossing."""
    passage = passage_on(model, speed)
    coarse, fine = (_loads(model, passage, t) for t in (np.arange(passage.rows) / RATE, load_times(passage.rows, RATE)))

    def solve(dtype: DTypeLike) -> list[np.ndarray]:
        system = _system(model, passage, dtype)
        return [_newmark(system, coarse, passage.dt), _converged(system, fine, passage.rows, RATE)]

    with jax.enable_x64(True):
        exact = solve(np.float64)
    return dict(zip(("newmark", "converged"), map(_error, solve(np.float32), exact), strict=True))


def _system(model: Model, passage: Passage, dtype: DTypeLike) -> ModalSystem:
    batch = jax.tree.map(lambda leaf: np.asarray(leaf)[None], as_designed(model, passage.damage))
    return jax.tree.map(lambda leaf: leaf[0], modal_systems(model, batch, dtype))


def _by_node(model: Model, passage: Passage, instants: History) -> dict[str, History]:
    return moving_loads(model.bridge, passage, passage.speed, instants, passage.lane)


def _loads(model: Model, passage: Passage, instants: History) -> Float[np.ndarray, "time deck"]:
    loads = _by_node(model, passage, instants)
    return np.stack([loads.get(model.nodes[node], 0 * instants) for node in model.lanes.nodes], axis=1)


def _fine(samples: int, substeps: int) -> History:
    """Instants that run on past the record, as far as the filter looks ahead."""
    return np.arange((samples + 100) * substeps) / (RATE * substeps)


def _logged(fine: Float[ArrayLike, "fine channel"], samples: int, substeps: int) -> Float[np.ndarray, "time channel"]:
    size = (samples + 200) * substeps
    gain = low_pass(np.fft.rfftfreq(size, 1 / (RATE * substeps)), RATE)[:, None]
    return np.fft.irfft(np.fft.rfft(fine, size, axis=0) * gain, size, axis=0)[::substeps][:samples]


def _columns(record: Mapping[str, History], names: tuple[str, ...]) -> Float[np.ndarray, "time channel"]:
    return np.stack([record[name] for name in names], axis=1)


def _error(ours: ArrayLike, reference: ArrayLike) -> float:
    return float(np.linalg.norm(np.asarray(ours) - np.asarray(reference)) / np.linalg.norm(np.asarray(reference)))


def main() -> None:
    start = time.perf_counter()
    figures: dict[str, Any] = {}
    for path in (REFERENCE_TRUSS, EXAMPLES / "pony.toml", EXAMPLES / "frame.toml"):
        model = open_model(path)
        figures[path.stem] = {
            "against_opensees": errors_against_opensees(model),
            "refinement": refinement(model),
            "converged_against_opensees_at_32_substeps": converged_error(model, 32),
            "float32_at_2_m_per_s": float32_errors(model, 2.0),
        }
    save_figures("verification", figures | {"seconds": time.perf_counter() - start})


if __name__ == "__main__":
    main()
