"""The report's pictures, each as a `data:` address."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from trident_jax.traffic.checks.drift import ALL_GAUGES, LEAST_CHANGE
from trident_jax.traffic.crossings.waveforms import windows
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.twostep.clusters import LETTERS
from trident_jax.traffic.twostep.framework import Framework
from trident_jax.traffic.twostep.tree import Condition, Node
from trident_jax.traffic.units import Units

_COLOURS = "#56b4e9 #009e73 #e69f00 #d55e00 #cc79a7 #0072b2 #999933 #882255 #44aa99 #aa4499 #777777 #bbaa00".split()  # noqa: SIM905
_STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "trident",
    "font.family": "sans-serif",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_TIME = "time from the middle of the crossing (s)"
_THUMBNAIL = (320, 200)  # pixels
_MOST_LINES = 12  # gauges named in a legend
_DEEPEST = 5  # levels of a tree that are drawn


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        yield


def cluster_waveforms(site: Site, framework: Framework) -> str:
    axes = _axes()
    gauge = int(framework.means.max(axis=(0, 2)).argmax())
    for index, (letter, profile) in enumerate(zip(framework.letters, framework.profiles, strict=True)):
        label = f"{letter}: {profile['share']:.0%} of trucks"
        axes.plot(site.layout.time, framework.means[index, gauge], color=_COLOURS[index], linewidth=2, label=label)
    axes.set(xlabel=_TIME, ylabel=f"{site.layout.gauges[gauge]} ({site.layout.unit})")
    axes.legend()
    return _address(axes)


def own_waveform(site: Site, truck: pd.DataFrame) -> str:
    """One truck's predicted waveform at its most strained gauge, over the paper's answer for it."""
    axes, layout, row = _axes(2.8), site.layout, truck.iloc[0]
    strain = windows(site.scale.strain(truck, layout.time), layout.rate, layout)[0][0]
    gauge = int(strain.max(axis=1).argmax())
    axes.plot(
        layout.time,
        strain[gauge],
        color="#1d2733",
        label=f"truck {row['id'][:24]}, {site.units.show('gvw', row['gvw'])}",
    )
    if site.framework:
        index = LETTERS.index(row["cluster"])
        mean = site.framework.means[index, gauge]
        axes.plot(layout.time, mean, "--", color=_COLOURS[index], label=f"the mean of cluster {row['cluster']}")
    axes.set(xlabel=_TIME, ylabel=f"{layout.gauges[gauge]} ({layout.unit})")
    axes.legend()
    return _address(axes)


def influence_lines(site: Site) -> str:
    (lane, fit), (force, kN) = next(iter(site.scale.lanes.items())), site.units.of("gvw")
    (length, metres), loaded = site.units.of("length"), fit.lines.values.any(axis=0)
    axes = _axes()
    drawn = axes.plot(fit.lines.places[loaded] / metres, fit.lines.values[:, loaded].T * kN)
    axes.set(xlabel=f"place of an axle along lane {lane} ({length})", ylabel=f"{site.layout.unit} per {force}")
    if len(drawn) <= _MOST_LINES:
        axes.legend(drawn, site.layout.gauges)
    return _address(axes)


def moves(table: pd.DataFrame) -> str:
    """Bands from each cluster of one count to those of the other, as wide as the trucks that make the move."""
    axes, counts = _axes(), table.iloc[:, 1:].to_numpy(float)
    gap, across = 0.04 * counts.sum(), np.linspace(0, 1, 40)
    sides = [(0, "right", table.iloc[:, 0], counts.sum(axis=1)), (1, "left", table.columns[1:], counts.sum(axis=0))]
    left, right = (np.cumsum(sizes + gap) - sizes - gap * len(sizes) / 2 for *_, sizes in sides)
    for (x, anchor, letters, sizes), tops in zip(sides, (left, right), strict=True):
        for letter, size, top in zip(letters, sizes, tops, strict=True):
            axes.text(x, top + size / 2, f"  {letter}: {size:,.0f}  ", ha=anchor, va="center")
    for (row, column), count in np.ndenumerate(counts):
        top = left[row] + (right[column] - left[row]) * across**2 * (3 - 2 * across)
        axes.fill_between(across, top, top + count, color=_COLOURS[column], alpha=0.75, linewidth=0)
        left[row], right[column] = left[row] + count, right[column] + count
    axes.set_title(f"from {len(left)} clusters to {len(right)}")
    axes.set_xlim(-0.2, 1.2)
    axes.invert_yaxis()
    axes.set_axis_off()
    return _address(axes)


def tree(root: Node, units: Units) -> str:
    """Read from the left. A deep tree is cut, since the rules give it whole."""
    axes = _axes()
    rows = 0

    def draw(node: Node, depth: int) -> float:
        nonlocal rows
        if node.low is None or node.high is None or depth == _DEEPEST:
            row, rows = float(rows), rows + 1
            text = f"{'mostly ' * bool(node.low)}{LETTERS[node.label]}: {max(node.counts):,} of {sum(node.counts):,}"
            colour = matplotlib.colors.to_hex(0.5 + 0.5 * np.array(matplotlib.colors.to_rgb(_COLOURS[node.label])))  # type: ignore[arg-type]
        else:
            ends = [draw(child, depth + 1) for child in (node.low, node.high)]
            row, colour = sum(ends) / 2, "#eef1f4"
            text = Condition(node.feature, high=node.threshold).text(units).replace(" ≤", "\n≤") + "?"
            for end, answer in zip(ends, ("yes", "no"), strict=True):
                axes.plot([depth, depth, depth + 1], [row, end, end], color="#8894a0", linewidth=1)
                axes.text(depth + 0.35, end - 0.06, answer, color="#55606b", fontsize=8, va="bottom")
        axes.text(depth, row, text, ha="center", va="center", bbox={"boxstyle": "round", "fc": colour, "ec": "none"})
        return row

    draw(root, 0)
    axes.figure.set_figheight(0.4 + 0.5 * rows)  # type: ignore[union-attr]
    axes.set(xlim=(-0.5, _DEEPEST + 0.6), ylim=(rows - 0.5, -0.6))
    axes.set_axis_off()
    return _address(axes)


def monthly(table: pd.DataFrame, letters: list[str], label: str) -> str:
    """Each cluster's column of a table by month."""
    axes, months = _axes(2.6), table[table["month"] != "average"]
    for index, letter in enumerate(letters):
        axes.plot(months["month"], months[f"{letter} ({label})"], "o-", color=_COLOURS[index], label=letter)
    axes.set(ylabel=label, ylim=(0, 1.1 * axes.get_ylim()[1]))
    return _by_month(axes, len(months))


def drift(table: pd.DataFrame) -> str:
    axes, months = _axes(2.6), sorted(table["month"].unique())
    axes.axhspan(-100 * LEAST_CHANGE, 100 * LEAST_CHANGE, color="#eef1f4")
    axes.plot(months, np.zeros(len(months)), color="#8894a0", linewidth=0.5)
    for lane, rows in table[table["gauge"] == ALL_GAUGES].groupby("lane"):
        axes.plot(rows["month"], 100 * rows["change"], "o-", label=f"lane {lane}")
    axes.set(ylabel="change (%)", ylim=np.array([-1.5, 1.5]) * np.abs(axes.get_ylim()).max())
    return _by_month(axes, len(months))


def thumbnail(photo: str) -> str | None:
    """None for a photo that is missing or unreadable."""
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        if Path(photo).is_file():
            with Image.open(photo, formats=("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")) as image:
                image.thumbnail(_THUMBNAIL)
                image.convert("RGB").save(saved := io.BytesIO(), "JPEG", quality=80)
            return "data:image/jpeg;base64," + base64.b64encode(saved.getvalue()).decode()
    return None


def _axes(height: float = 3.2) -> Axes:
    return Figure((8.4, height), layout="constrained").add_subplot()


def _by_month(axes: Axes, months: int) -> str:
    axes.set_xticks(range(0, months, 1 + months // 9))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return _address(axes)


def _address(axes: Axes) -> str:
    axes.figure.savefig(saved := io.BytesIO(), format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(saved.getvalue()).decode()
