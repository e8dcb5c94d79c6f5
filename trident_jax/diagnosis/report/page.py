"""The page of a diagnosis: the verdict, the bridge, the ranked members, the blind spots, the omissions, the trend."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from importlib.resources import files
from pathlib import Path

import numpy as np

from trident_jax.datasets.recipe import Recipe
from trident_jax.diagnosis.report.view import Point, View, draw
from trident_jax.diagnosis.result import Diagnosis, Member, Node, chance
from trident_jax.pages import render
from trident_jax.screening.omissions import Omission
from trident_jax.storage import replacing
from trident_jax.wording import counted

_RUNNERS_UP = 5  # listed below the damaged ones
_WORTH_LISTING = 0.01  # probability
_FAINT = 0.25  # a member whose smallest visible loss is greater is listed among the blind spots
_SHOWN = 12  # labels on the drawing, and omissions of one kind and reason
_LISTED = 40  # names in a paragraph; the rest are folded away
_SHADES = {0.0: (157, 178, 196), 0.2: (242, 201, 76), 0.6: (235, 120, 40), 1.0: (176, 16, 32)}  # by probability


def write_report(diagnosis: Diagnosis, recipe: Recipe, path: str | Path, overwrite: bool = True) -> None:
    """Every name passes through Jinja's escaping, and the page's policy allows no script but its own."""
    script = (files(__package__) / "turn.js").read_text(encoding="utf-8")
    items: Mapping[str, Member | Node] = diagnosis.members or diagnosis.nodes
    view = draw(recipe.bridge, {channel[:-2] for channel in diagnosis.channels})
    ends = {name: _ends(name, diagnosis, recipe, view) for name in _ranked(items)}
    damaged = [name for name in ends if items[name].status == "damaged"][:_SHOWN]
    page = render(
        "diagnosis/report/page.html",
        {"chance": chance, "counted": counted, "colour": colour, "percent": _percent},
        diagnosis=diagnosis,
        recipe=recipe,
        network="The paper's network" if diagnosis.members is None else "Trident+",
        ranked=list(ends),
        ends=ends,
        labelled=sorted(damaged, key=lambda name: ends[name][0].x),
        faint=_faint(diagnosis.members or {}),
        followed=_followed(diagnosis, items),
        omissions=_grouped(diagnosis.left_out),
        shown=_SHOWN,
        listed_in_full=_LISTED,
        view=view,
        shades=_SHADES,
        today=date.today(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path, overwrite) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace", newline="\n")


def colour(probability: float) -> str:
    channels = (np.interp(probability, list(_SHADES), values) for values in zip(*_SHADES.values(), strict=True))
    return "#" + "".join(f"{round(value):02x}" for value in channels)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "<1%"


def _ranked(items: Mapping[str, Member | Node]) -> list[str]:
    """The damaged, then the likeliest of the rest."""
    names = sorted(items, key=lambda name: -items[name].probability)
    others = [n for n in names if items[n].status == "no damage found" and items[n].probability >= _WORTH_LISTING]
    return [name for name in names if items[name].status in ("damaged", "in doubt")] + others[:_RUNNERS_UP]


def _ends(name: str, diagnosis: Diagnosis, recipe: Recipe, view: View) -> list[Point]:
    """Of a member, or a node twice."""
    return [view.points[node] for node in (recipe.bridge.members[name].nodes if diagnosis.members else (name, name))]


def _faint(members: Mapping[str, Member]) -> list[str]:
    seen = [name for name, m in members.items() if m.status == "no damage found" and m.smallest_visible_loss > _FAINT]
    seen.sort(key=lambda name: -members[name].smallest_visible_loss)
    return [f"{name} ({_percent(members[name].smallest_visible_loss)})" for name in seen]


def _followed(diagnosis: Diagnosis, items: Mapping[str, Member | Node]) -> list[str]:
    """What was found damaged in any period, or in all of them pooled."""
    findings = [items, *(period.members or period.nodes for period in diagnosis.trend)]
    found = [name for name in items if any(finding[name].status == "damaged" for finding in findings)]
    return sorted(found, key=lambda name: -items[name].probability)


def _grouped(omissions: tuple[Omission, ...]) -> list[list[Omission]]:
    """What was left out for one reason goes together, since a long recording has hundreds of passages."""
    groups, many = defaultdict(list), sum(omission.kind == "channel" for omission in omissions) > _SHOWN
    for omission in omissions:
        figureless = "".join(filter(str.isalpha, omission.reason))
        alike = omission.kind == "passage" or (omission.kind == "channel" and many)
        groups[omission.kind, figureless if alike else omission.reason].append(omission)
    return sorted(groups.values(), key=lambda group: ("channel", "record", "passage", "note").index(group[0].kind))
