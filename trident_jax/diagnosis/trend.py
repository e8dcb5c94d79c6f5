"""Dated passages in periods, each diagnosed alone, since pooling dilutes new damage."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from trident_jax.diagnosis.result import Member
from trident_jax.screening.store import Passage
from trident_jax.training.run import Run

_PERIODS = 8  # at most
_PER_PERIOD = 20  # passages, where one record is divided


def periods_of(passages: Sequence[Passage]) -> list[list[Passage]]:
    """Whole days where there are several, else whole records, else equal parts of the one record. None, or several."""
    dated = sorted((passage for passage in passages if passage.start), key=lambda passage: passage.start or 0)
    for key in (lambda passage: passage.start.date(), lambda passage: passage.record):
        if len(units := [list(group) for _, group in groupby(dated, key)]) > 1:
            count = min(_PERIODS, len(units))
            break
    else:
        units, count = [[passage] for passage in dated], min(_PERIODS // 2, len(dated) // _PER_PERIOD)
    parts = np.array_split(np.arange(len(units)), count) if count > 1 else []
    return [[passage for i in part for passage in units[i]] for part in parts]


def sharing_one_alarm(run: Run, periods: int) -> Run:
    """The run, wanting so many times the odds of damage, so that all periods together err as seldom as one diagnosis.

    The alarm is calibrated to a quarter of the promised rate. The pool takes one quarter, and the periods another.
    """
    if "alarm" not in run.calibration:  # the paper's network promises no rate
        return run
    return replace(run, calibration=run.calibration | {"alarm": run.calibration["alarm"] + math.log(periods)})


def sure_only(members: dict[str, Member] | None, run: Run) -> dict[str, Member] | None:
    """A member that only rides on another's alarm is in doubt, or old damage would make every period look changed."""
    if members is None:
        return None
    sure = round(1 / (1 + math.exp(-run.calibration["alarm"])), 5)
    unsure = (name for name, member in members.items() if member.status == "damaged" and member.probability < sure)
    return members | {name: members[name]._replace(status="in doubt") for name in unsure}
