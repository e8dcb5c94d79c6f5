"""Records become checked passages at a recipe's rate and length, with an account of all that was left out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sim.errors import InputError
from sim.units import GRAVITY
from trident_jax.datasets.recipe import Recipe
from trident_jax.hardware import one_blas_thread
from trident_jax.progress import progress, say
from trident_jax.records.channels import ChannelMap, loose_ends, wire_up
from trident_jax.records.loggers import Block, Logger, logger_files, open_logger
from trident_jax.records.record import Record
from trident_jax.screening import checks, conditioning
from trident_jax.screening.finding import Search, Window, find_windows, frame_size
from trident_jax.screening.passages import Omission, Passage, Pool, Store, pool
from trident_jax.screening.typical import Typical, typical_of
from trident_jax.tables import DateOrder

Records = str | Path | Record | Iterable[str | Path | Record]

_LEAD = 0.03  # of the window
_LARGEST_WINDOW = 1 << 25  # values, at the logger's rate


class Recording(NamedTuple):
    """A file or a Record, reduced to the run's channels."""

    name: str
    rate: float
    start: datetime | None
    channels: Int[np.ndarray, " wired"]  # places among the run's moving channels, ascending
    scales: Float[np.ndarray, " wired"]  # to m/s²
    blocks: Iterable[Block]
    notes: list[str]


@dataclass(eq=False)
class Survey:
    """What one record held."""

    name: str
    passages: list[Passage] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)

    def without(self, digests: set[bytes], reason: str) -> "Survey":
        dropped = [passage.omitted(reason) for passage in self.passages if passage.digest in digests]
        return Survey(self.name, [p for p in self.passages if p.digest not in digests], dropped + self.omissions)

    def refusal(self) -> str:
        """Why the record gave no passage."""
        first, *others = (omission for omission in self.omissions if omission.kind != "note")
        notes = "".join(f" Also, {omission.reason}." for omission in self.omissions if omission.kind == "note")
        if first.kind == "record":
            return f"{self.name}: {first.reason}.{notes}"
        more = f", as were {len(others):,} more" if others else ""
        return f"{self.name}: not diagnosed. Its passage {first.item} was set aside{more}: {first.reason}.{notes}"


class Surveyor:
    """Finds and checks passages for one recipe, and keeps them until it is closed."""

    def __init__(
        self,
        recipe: Recipe,
        channels: ChannelMap | str | Path | None = None,
        dates: DateOrder | None = None,
        slowest: float = 0.5,
    ) -> None:
        """`slowest` is the lowest rate that serves, as a share of the recipe's."""
        self._map = ChannelMap.read(channels) if isinstance(channels, str | Path) else channels or ChannelMap()
        self._map.check_against(recipe.bridge, channels if isinstance(channels, str | Path) else "the channel map")
        self._recipe, self._model, self._dates, self._slowest = recipe, recipe.model, dates or self._map.dates, slowest
        self.store = Store(recipe)
        self._place = {name: i for i, name in enumerate(self.store.channels)}
        field_noise = recipe.bridge.sensors.noise * 1e-6 * GRAVITY if recipe.conditions == "field" else 0.0
        self._noise = field_noise**2 * recipe.rate / 2  # m²/s⁴

    @cached_property
    def _typical(self) -> Typical:
        return typical_of(self._recipe)

    def close(self) -> None:
        self.store.close()

    def survey_all(self, records: Records, lenient: bool = False) -> list[Survey]:
        """A file that cannot be read stops this if it was named itself, and is left out if its folder was."""
        given = [records] if isinstance(records, str | Path | Record) else list(records)
        if not given:
            raise InputError("No record was given. Name a file or a folder.")
        found = [
            (one, item) for item in given for one in ([item] if isinstance(item, Record) else logger_files([item]))
        ]
        surveys = []
        # The checks' matrices are small, and BLAS's threads only wait for each other on them.
        with progress("Reading records", len(found)) as advance, one_blas_thread():
            for record, item in found:
                try:
                    surveys.append(self.survey(record))
                except InputError as error:
                    if not lenient and (isinstance(item, Record) or not Path(item).is_dir()):
                        raise
                    name = record.name if isinstance(record, Record) else str(record)
                    reason = str(error).removeprefix(name).strip(":, .")
                    surveys.append(Survey(name, [], [Omission(name, "record", "", reason)]))
                advance(1)
        return surveys

    def pooled(self, surveys: Sequence[Survey]) -> tuple[Pool, list[Omission]]:
        """The passages of all `surveys`, and all that was left out. Refused if no passage remains."""
        passages = [passage for survey in surveys for passage in survey.passages]
        if not passages:
            more = [f"and {len(surveys) - 5:,} more records"] * (len(surveys) > 5)
            raise InputError("\n  ".join([survey.refusal() for survey in surveys[:5]] + more))
        kept, omissions = pool(self.store, passages)
        return kept, omissions + [omission for survey in surveys for omission in survey.omissions]

    def survey(self, record: Path | Record) -> Survey:
        recording = self._open(record)
        survey, hours = Survey(recording.name), 0
        for window in find_windows(recording.blocks, recording.rate, self._search(recording)):
            seconds = window.first / recording.rate
            if seconds // 3600 > hours:
                hours = int(seconds // 3600)
                say(f"{recording.name}: {len(survey.passages):,} passages in the first {hours} h")
            outcome = window.problem or self._examine(recording, window, seconds)
            if isinstance(outcome, str):
                survey.omissions.append(Omission(recording.name, "passage", f"at {seconds:,.1f} s", outcome))
            else:
                survey.passages.append(outcome)
        if not survey.passages and not survey.omissions:
            reason = "it holds no passage: nothing rises above its quietest part. Record a vehicle's whole crossing"
            survey.omissions.append(Omission(recording.name, "record", "", reason))
        survey.omissions += [Omission(recording.name, "note", "", note) for note in recording.notes]
        return survey

    def _open(self, record: Path | Record) -> Recording:
        source: Record | Logger
        if isinstance(record, Record):
            source, name, units, notes = record, record.name, [""] * len(record.channels), []
        else:
            source = logger = open_logger(record, self._dates, self._map.rate, self._map.time)
            name, units, notes = str(record), list(logger.units), logger.notes
        wires = wire_up(name, source.channels, units, self._recipe.bridge, self._map)
        used = [channel for channel in self.store.channels if channel in wires]
        if not used:
            raise InputError(f"{name}: has none of the run's channels, such as {self.store.channels[-1]}. Add them.")
        if others := [channel for channel in wires if channel not in self._model.accelerometers.names]:
            notes.append(f"the run has no sensor at {', '.join(others)}; train with them in [sensors] to use them")
        notes += loose_ends(source.channels, wires, self._recipe.bridge, self._map)
        self._require_rate(name, source.rate)
        columns = [wires[channel].column for channel in used]
        blocks = [Block(0, record.arranged(columns)[0])] if isinstance(record, Record) else logger.blocks(columns)
        places, scales = np.array([self._place[c] for c in used]), np.array([wires[c].scale for c in used])
        return Recording(name, source.rate, source.start, places, scales, blocks, notes)

    def _require_rate(self, name: str, rate: float) -> None:
        needed = self._slowest * self._recipe.rate
        if not rate >= 0.98 * needed:
            raise InputError(
                f"{name}: sampled at {rate:g} Hz, and this run needs {needed:g} Hz or more. "
                f"Train a run for this logger, on a data set from `trident simulate --rate {rate:g}`."
            )
        if rate * self._recipe.duration * len(self._place) > _LARGEST_WINDOW:
            raise InputError(f"{name}: sampled at {rate:g} Hz, which is too fast. Check its times, or decimate it.")

    def _search(self, recording: Recording) -> Search:
        recipe, level = self._recipe, self._typical.level[recording.channels]
        strong = (level >= np.median(level)) | (len(level) < 8) & (level > 0.2 * level.max())
        return Search(
            duration=recipe.duration,
            lead=_LEAD * recipe.duration if recipe.conditions == "field" else 0.0,
            shortest=float(self._model.lanes.length.min()) / recipe.bridge.traffic.speed[1],
            longest=1.1 * recipe.duration + float(self._typical.ringing),
            weights=strong * (recording.scales / level) ** 2,
        )

    def _examine(self, recording: Recording, window: Window, seconds: float) -> Passage | str:
        """The stored passage, or why it is set aside."""
        size = frame_size(self._recipe.duration, recording.rate)
        kept = _Channels(recording.channels)
        raw = kept.drop(checks.unreadable(window.values), window.values)
        if kept.too_few or raw.shape[1] < 3 * size:
            return f"most channels are {kept.commonest}" if kept.faults else "it is too brief to be a vehicle"
        scales = recording.scales[np.searchsorted(recording.channels, kept.places), None]
        values = np.ascontiguousarray(raw * scales, dtype=float if raw.dtype == float else np.float32)
        offsets = conditioning.offsets(values, size)
        faults = checks.stuck(values, checks.Activity.of(values, size), size)
        from_rest = not values[:, 0].any()
        if from_rest or not self._noise:  # without noise, a channel may be still by symmetry
            still = self._typical.may_be_still[kept.places]
            faults = {i: fault for i, fault in faults.items() if not (still[i] and fault.startswith("dead"))}
        names = [self.store.channels[i] for i in kept.places]
        if checks.reads_g(offsets, names):
            return "gravity reads 1, so the unit is g and not m/s². Name it, as in `TR3.z (g)`, or in a channel map"
        faults |= checks.tilted(offsets, names)
        values = kept.drop(faults, (values - offsets[:, None]).astype(np.float32))
        if kept.too_few:
            return f"most channels are {kept.commonest}"
        values = conditioning.resampled(values, recording.rate, self._recipe.rate)
        activity = checks.Activity.of(values, frame_size(self._recipe.duration, self._recipe.rate))
        rest = 0.0 if from_rest else float(min(self._noise, np.median(activity.quiet))) ** 0.5
        values = conditioning.to_length(values, self._recipe, rest)
        comparison = checks.Comparison(values, activity, kept.places, self._typical, self._noise, from_rest)
        if comparison.problem:
            return comparison.problem
        values = kept.drop(comparison.faults, values)
        start = recording.start and recording.start + timedelta(seconds=seconds)
        return self.store.add(recording.name, seconds, start, kept.places, kept.faults, values)


class _Channels:
    """The channels of one passage that are still trusted, and the faults of the rest."""

    def __init__(self, places: Int[np.ndarray, " channel"]) -> None:
        self.places = places
        self.faults: checks.Faults = {}

    def drop(self, faults: checks.Faults, values: Float[np.ndarray, "channel time"]) -> np.ndarray:
        if not faults:
            return values
        self.faults |= {int(self.places[i]): fault for i, fault in faults.items()}
        self.places = np.delete(self.places, list(faults))
        return np.delete(values, list(faults), axis=0)

    @property
    def too_few(self) -> bool:
        """A fault that most channels share is the logger's, unless they are simply not connected."""
        return len(self.places) < max(1, sum(not fault.startswith("dead") for fault in self.faults.values()))

    @property
    def commonest(self) -> str:
        kind = Counter(fault.split(":")[0] for fault in self.faults.values()).most_common()[0][0]
        return next(fault for fault in self.faults.values() if fault.startswith(kind))
