"""A generated bridge of any size, for benchmarks."""

from itertools import product

from sim.bridge import Bridge
from trident_jax.mechanics.files import REFERENCE_TRUSS

_PANEL, _WIDTH, _DEPTH = 1.2, 1.2, 1.5  # m
_SPAN = 15  # panels between bearings


def continuous_truss(stations: int = 60, girders: int = 3) -> Bridge:
    """Parallel deck trusses of the reference truss's sections, continuous over piers: 360 nodes by default."""
    places = list(product(range(stations), range(girders), range(2)))
    name = {(i, j, k): f"{'BT'[k]}{j}_{i}" for i, j, k in places}
    members = {}
    for i, j, k in places:
        neighbours = [
            ((i + 1, j, k), "chord", "frame"),
            ((i, j + 1, k), "post", "frame"),
            ((i, j, k + 1), "post", "frame"),
            ((i + 1, j + (-1) ** (i + j), k), "brace", "truss"),
            ((i + 1, j, 1 - k) if (i + k) % 2 else None, "diagonal", "truss"),
            ((i, j + 1, k + 1), "brace", "truss"),
        ]
        for other, section, kind in neighbours:
            if other in name:
                ends = name[i, j, k], name[other]
                members["-".join(ends)] = {"nodes": ends, "section": section, "type": kind}
    piers = [*range(0, stations - 1, _SPAN), stations - 1]
    content = Bridge.read(REFERENCE_TRUSS).model_dump(include={"damping", "materials", "sections"}) | {
        "name": f"Continuous truss of {len(places)} nodes",
        "nodes": {name[i, j, k]: (i * _PANEL, j * _WIDTH, k * _DEPTH) for i, j, k in places},
        "members": members,
        "supports": {name[i, j, 0]: ("y", "z") if i else ("x", "y", "z") for i in piers for j in range(girders)},
        "masses": dict.fromkeys(name.values(), 170.0),
        "lanes": {"road": {"lines": [[name[i, j, 1] for i in range(stations)] for j in range(2)]}},
        "traffic": {"speed": (22.0, 30.0)},
    }
    return Bridge.parse(content, content["name"])
