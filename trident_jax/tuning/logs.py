"""A trial's log for TensorBoard. It is written by the caller's thread, so a full disk raises there."""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.summary import hparams, scalar


class TrialLog:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._writer = EventsWriter(str(folder / "events"))

    def add(self, values: Mapping[str, float], step: int = 0) -> None:
        self._write(*(scalar(name, value) for name, value in values.items()), step=step)

    def conclude(self, settings: Mapping[str, float], scores: Mapping[str, float]) -> None:
        self._write(*hparams(dict(settings), dict(scores)))
        self.add(scores)

    def close(self) -> None:
        self._writer.close()

    def _write(self, *summaries: Summary, step: int = 0) -> None:
        for summary in summaries:
            self._writer.write_event(Event(wall_time=time.time(), step=step, summary=summary))
        self._writer.flush()
