"""Records become checked passages at a recipe's rate and length, with an account of all that was left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import numpy as np

from sim.errors import InputError
from trident_jax.datasets.recipe import Recipe
from trident_jax.hardware import one_blas_thread
from trident_jax.progress import progress, say
from trident_jax.records.channels import ChannelMap
from trident_jax.records.loggers import logger_files
from trident_jax.records.record import Record
from trident_jax.screening.finding import OVERLAPPED, Search, Window, find_windows
from trident_jax.screening.inspection import Inspection, SetAside
from trident_jax.screening.omissions import Omission
from trident_jax.screening.pooling import pool
from trident_jax.screening.recording import Recording, open_recording
from trident_jax.screening.store import Passage, Pool, Store
from trident_jax.screening.typical import Typical, typical_of
from trident_jax.tables import DateOrder

Records = str | Path | Record | Iterable[str | Path | Record]

_LEAD = 0.03  # of the window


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
        self._map = self._map.model_copy(update={"dates": dates or self._map.dates})
        self._recipe, self._slowest = recipe, slowest
        self.store = Store(recipe)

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
        recording = open_recording(record, self._recipe, self._map, self._slowest)
        survey, hours = Survey(recording.name), 0
        for window in find_windows(recording.blocks, recording.rate, self._search(recording)):
            seconds = window.first / recording.rate
            if seconds // 3600 > hours:
                hours = int(seconds // 3600)
                say(f"{recording.name}: {len(survey.passages):,} passages in the first {hours} h")
            try:
                survey.passages.append(self._keep(recording, window, seconds))
            except SetAside as error:
                survey.omissions.append(Omission.of_passage(recording.name, seconds, str(error)))
        if not survey.passages and not survey.omissions:
            reason = "it holds no passage: nothing rises above its quietest part. Record a vehicle's whole crossing"
            survey.omissions.append(Omission(recording.name, "record", "", reason))
        survey.omissions += [Omission(recording.name, "note", "", note) for note in recording.notes]
        return survey

    def _search(self, recording: Recording) -> Search:
        recipe, level = self._recipe, self._typical.level[recording.channels]
        strong = (level >= np.median(level)) | (len(level) < 8) & (level > 0.2 * level.max())
        return Search(
            duration=recipe.duration,
            lead=_LEAD * recipe.duration if recipe.conditions == "field" else 0.0,
            shortest=float(recipe.model.lanes.length.min()) / recipe.bridge.traffic.speed[1],
            longest=1.1 * recipe.duration + float(self._typical.ringing),
            weights=strong * (recording.scales / level) ** 2,
        )

    def _keep(self, recording: Recording, window: Window, seconds: float) -> Passage:
        if window.problem not in (None, OVERLAPPED):
            raise SetAside(window.problem)
        found = Inspection(window.values, recording, self._recipe, self._typical)
        if window.problem:  # swapped axes can make two humps of one, so the inspection's reason comes first
            raise SetAside(window.problem)
        start = recording.start and recording.start + timedelta(seconds=seconds)
        return self.store.add(recording.name, seconds, start, found.places, found.faults, found.values)
