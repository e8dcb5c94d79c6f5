"""A calibrated site, and its folder: JSON, NumPy arrays and a Parquet table. Nothing in it is code."""

import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from sim.errors import InputError
from trident_jax.storage import Format, read_json, replacing, write_json
from trident_jax.tables import DateOrder, write_table
from trident_jax.traffic.crossings.waveforms import Layout
from trident_jax.traffic.ledger.joining import set_aside
from trident_jax.traffic.ledger.screening import Limits
from trident_jax.traffic.site.envelope import Envelope
from trident_jax.traffic.twostep.framework import Framework
from trident_jax.traffic.twostep.tree import Node
from trident_jax.traffic.units import Units
from trident_jax.traffic.weighing.inversion import Inversion
from trident_jax.traffic.weighing.lines import Lines
from trident_jax.traffic.weighing.scale import Accuracy, Scale

SITE = Format("site", 1, "trident traffic calibrate")
SET_ASIDE = "set-aside.csv"
_LEDGER = "trucks.parquet"
_PLAIN = ("simulated", "columns", "dates", "envelope", "peak_gain", "high_peak")  # fields stored as they are
_SMALL_FILES = 200_000  # bytes
_CLUSTER_ARRAYS = ("centres", "means", "radii")


@dataclass(frozen=True)
class Site:
    """`Site.open(folder)` opens one."""

    folder: Path
    simulated: bool
    units: Units
    columns: dict[str, str]  # the vendor's names, which later files are taken to share
    dates: DateOrder | None
    limits: Limits
    layout: Layout
    lacks: tuple[str, ...]  # the optional columns that its WIM table did not have
    envelope: Envelope
    peak_gain: float  # measured peaks over the influence lines', which hold no vibration
    high_peak: float  # exceeded by 1% of the trucks calibrated
    scale: Scale
    framework: Framework | None  # None if there were too few trucks, and the site only weighs

    @classmethod
    def open(cls, site: "str | Path | Site") -> "Site":
        if isinstance(site, Site):
            return site
        folder = Path(site)
        SITE.open(folder)
        stored = read_json(folder / "site.json")
        try:
            with (folder / "arrays.npz").open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            raise _damaged(folder / "arrays.npz") from None
        try:
            return cls._restored(folder, stored, arrays)
        except (KeyError, TypeError):
            raise _damaged(folder / "site.json") from None

    def ledger(self) -> pd.DataFrame:
        """Every truck and record that the site has been given, with its `cluster` or the `reason` it has none."""
        try:
            return pd.read_parquet(self.folder / _LEDGER)
        except (OSError, pa.ArrowException):
            raise _damaged(self.folder / _LEDGER) from None

    def calibrated_trucks(self) -> pd.DataFrame:
        ledger = self.ledger()
        return ledger[ledger["calibration"] & (ledger["reason"] == "")]

    def most_bytes(self, ledger: pd.DataFrame) -> int:
        """That the folder can take on disk."""
        arrays = sum(array.nbytes for array in self._arrays().values())
        return arrays + int(ledger.memory_usage(deep=True).sum()) + _SMALL_FILES

    def save(self) -> None:
        stored: dict[str, Any] = {name: getattr(self, name) for name in _PLAIN} | {
            "units": self.units,
            "lacks": self.lacks,
            "limits": asdict(self.limits),
            "layout": asdict(self.layout),
            "accuracy": asdict(self.scale.accuracy),
            "lanes": [
                {"lane": lane, "step": fit.lines.step, "speeds": fit.speeds, "reach": fit.reach}
                for lane, fit in self.scale.lanes.items()
            ],
            "framework": None,
        }
        if self.framework:
            stored["framework"] = {
                name: part for name, part in asdict(self.framework).items() if name not in _CLUSTER_ARRAYS
            }
        write_json(self.folder / "site.json", stored)
        with replacing(self.folder / "arrays.npz") as scratch:
            np.savez_compressed(scratch, **self._arrays())

    def save_ledger(self, ledger: pd.DataFrame) -> None:
        """The ledger is replaced last, so that a failure leaves the history as it was."""
        with replacing(self.folder / _LEDGER) as scratch:
            scratch.write_bytes(ledger.drop(columns="record", errors="ignore").to_parquet(index=False))
            self.list_set_aside(ledger)

    def list_set_aside(self, ledger: pd.DataFrame) -> None:
        write_table(self.folder / SET_ASIDE, dict(set_aside(ledger).items()))

    def _arrays(self) -> dict[str, Any]:
        arrays = {name: getattr(self.framework, name) for name in _CLUSTER_ARRAYS if self.framework}
        for index, fit in enumerate(self.scale.lanes.values()):
            arrays |= {f"lines_{index}": fit.lines.values, f"whitener_{index}": fit.whitener}
        return arrays

    @classmethod
    def _restored(cls, folder: Path, stored: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        layout = Layout(**_tuples(stored["layout"]))
        lanes = {
            lane["lane"]: Inversion(
                Lines(arrays[f"lines_{index}"], lane["step"]),
                arrays[f"whitener_{index}"],
                layout.samples / layout.rate,
                (lane["speeds"][0], lane["speeds"][1]),
                lane["reach"],
            )
            for index, lane in enumerate(stored["lanes"])
        }
        if framework := stored["framework"]:
            parts = {name: arrays[name] for name in _CLUSTER_ARRAYS} | {"tree": Node.from_dict(framework["tree"])}
            framework = Framework(**framework | parts)
        return cls(
            folder=folder,
            units=Units(*stored["units"]),
            lacks=tuple(stored.get("lacks", ())),
            limits=Limits(**_tuples(stored["limits"])),
            layout=layout,
            scale=Scale(lanes, layout.rate, Accuracy(**stored["accuracy"])),
            framework=framework,
            **{name: stored[name] for name in _PLAIN},
        )


def _tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path}: missing, damaged or cut short. Restore it from a copy, or calibrate again with --overwrite."
    )
