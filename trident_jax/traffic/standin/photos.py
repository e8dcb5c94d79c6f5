"""Sketches in place of the WIM camera's photos."""

from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw

from trident_jax.traffic.trucks import axle_offsets

_PHOTOS = 43  # as many as the paper inspected


def sketch_photos(out: Path, truth: pd.DataFrame) -> list[str]:
    """Each truck's photo, as a path from `out`. Only the first trucks have one."""
    (out / "photos").mkdir(exist_ok=True)
    names = [f"photos/{name}.png" for name in truth["id"][:_PHOTOS]]
    for name, kind, offsets in zip(names, truth["truck_type"], axle_offsets(truth), strict=False):
        image = Image.new("RGB", (280, 100), "#e8edf2")
        draw, wheels = ImageDraw.Draw(image), 25 + 10 * offsets
        draw.rounded_rectangle((14, 42, 44, 74), 4, "#33475b")
        top, radius = {"tank": (40, 15), "flatbed": (66, 0)}.get(kind, (34, 0))
        draw.rounded_rectangle((50, top, wheels[-1] + 62 * (wheels[-1] < 50) + 12, 72), radius, "#8a9bab")
        for level in range(34, 66, 8) if kind == "logging" else ():
            draw.rectangle((50, level, wheels[-1] + 12, level + 6), "#8b5a2b")
        for wheel in wheels:
            draw.ellipse((wheel - 6, 72, wheel + 6, 84), "black")
        draw.text((8, 6), "simulated", "#33475b")
        image.save(out / name)
    return names + [""] * (len(truth) - len(names))
