"""A diagnosis, in the names of the bridge's members and nodes."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from sim.bridge import Bridge
from trident_jax.networks.interface import Findings
from trident_jax.screening.inspection import UNLIKE
from trident_jax.screening.omissions import Omission
from trident_jax.wording import counted, listed

Status = Literal["damaged", "in doubt", "no damage found", "not observable"]


class Member(NamedTuple):
    """Losses are shares of stiffness. `loss` and its 90% interval hold if the member is damaged."""

    status: Status
    probability: float
    loss: float
    loss_interval: tuple[float, float]
    smallest_visible_loss: float


class Node(NamedTuple):
    status: Status
    probability: float


class Period(NamedTuple):
    """One point of the trend."""

    start: datetime
    end: datetime
    passages: int
    nodes: dict[str, Node]
    members: dict[str, Member] | None


class Refusal(NamedTuple):
    """A record that `diagnose_each` could not diagnose."""

    record: str
    reason: str

    def as_json(self) -> dict[str, Any]:
        return {"records": [self.record], "refused": self.reason, "damaged_nodes": None, "damaged_members": None}

    def __str__(self) -> str:
        return f"Refused. {self.reason}"


@dataclass(frozen=True)
class Diagnosis:
    records: tuple[str, ...]  # those that gave a passage
    passages: int
    baseline_passages: int
    channels: tuple[str, ...]  # those that were used
    nodes: dict[str, Node]
    members: dict[str, Member] | None  # the paper's network knows only nodes
    left_out: tuple[Omission, ...]
    span: tuple[datetime, datetime] | None  # of the dated passages
    trend: tuple[Period, ...] = ()  # without a report, only the latest period

    def heeding_the_latest(self) -> "Diagnosis":
        """Pooling dilutes new damage, so what the latest period alone finds damaged is never called sound."""
        if not self.members:
            return self
        doubted = {name: self.members[name]._replace(status="in doubt") for name in self.damaged_lately}
        return replace(self, members=self.members | doubted)

    @property
    def damaged_lately(self) -> list[str]:
        """The members, or else nodes, that are damaged in the latest period but not in all passages pooled."""
        latest = _having(self.trend[-1].members or self.trend[-1].nodes, "damaged") if self.trend else []
        return [name for name in latest if (self.members or self.nodes)[name].status != "damaged"]

    @property
    def damaged_nodes(self) -> list[str]:
        return _having(self.nodes, "damaged")

    @property
    def damaged_members(self) -> list[str] | None:
        """The likeliest first."""
        return None if self.members is None else _having(self.members, "damaged")

    @property
    def not_observable(self) -> list[str]:
        return _having(self.members or {}, "not observable")

    @property
    def in_doubt(self) -> list[str]:
        """Members that are more likely damaged than not but short of the alarm, or damaged lately."""
        return _having(self.members or {}, "in doubt")

    @property
    def verdict(self) -> str:
        if not self.damaged_lately:
            return self._pooled_verdict() + self._caveat()
        return (
            f"The bridge may have changed: the passages since {self.trend[-1].start:%Y-%m-%d %H:%M} show damage at "
            f"{listed(self.damaged_lately)}. Diagnose those records alone. With all pooled: {self._pooled_verdict()}"
        )

    def _caveat(self) -> str:
        """Damage too severe for the run also makes a passage unlike the bridge, so the verdict owns up to those."""
        count = sum(omission.reason.endswith(UNLIKE) for omission in self.left_out)
        caveat = f" Left out as unlike this bridge, which severe damage can cause: {counted(count, 'passage')}."
        return caveat if count else ""

    def _pooled_verdict(self) -> str:
        if self.members is None:
            if self.damaged_nodes:
                return f"Damage found at {counted(len(self.damaged_nodes), 'node')}: {listed(self.damaged_nodes)}."
            return "No damage found. This network cannot say how small a loss it would have missed."
        damaged, unseen = self.damaged_members, self.not_observable
        found = f"Damage found in {counted(len(damaged), 'member')}: {listed(damaged)}." if damaged else ""
        if self.in_doubt:
            found = f"{found or 'No alarm.'} In doubt, and not to be taken as sound: {listed(self.in_doubt)}."
        blind = (
            f" Of {len(self.members):,} members, {len(unseen):,} could not be seen: {listed(unseen)}." if unseen else ""
        )
        visible = [m.smallest_visible_loss for m in self.members.values() if m.status == "no damage found"]
        if found or not visible:
            return (found or "Nothing can be said from these records.") + blind
        return (
            f"No damage found in the {counted(len(visible), 'member')} that could be seen. A loss under "
            f"{max(0.01, np.median(visible)):.0%} could be missed in a typical one, and under "
            f"{max(0.01, *visible):.0%} in the worst.{blind}"
        )

    def as_json(self) -> dict[str, Any]:
        members = self.members
        return {
            "verdict": self.verdict,
            "damaged_nodes": self.damaged_nodes,
            "damaged_members": self.damaged_members,
            "damaged_lately": self.damaged_lately,
            "in_doubt": members and self.in_doubt,
            "not_observable": members and self.not_observable,
            "node_probabilities": _probabilities(self.nodes),
            "member_probabilities": members and _probabilities(members),
            "members": members and {name: member._asdict() for name, member in members.items()},
            "records": list(self.records),
            "passages": self.passages,
            "baseline_passages": self.baseline_passages,
            "channels": list(self.channels),
            "left_out": [omission._asdict() for omission in self.left_out],
            "trend": [_period_json(period) for period in self.trend],
        }

    def __str__(self) -> str:
        lines = [self.verdict]
        for name in self.damaged_members or ():
            _, probability, loss, (low, high), _ = (self.members or {})[name]
            lines.append(f"  {name}: probability {chance(probability)}, loss {loss:.0%} ({low:.0%} to {high:.0%})")
        if self.members is None:
            lines += [f"  {name}: probability {chance(self.nodes[name].probability)}" for name in self.damaged_nodes]
        baseline = f", against {counted(self.baseline_passages, 'baseline passage')}" * bool(self.baseline_passages)
        lines.append(f"From {counted(self.passages, 'passage')} on {counted(len(self.channels), 'channel')}{baseline}.")
        return "\n".join(lines)


def name_findings(findings: Findings, bridge: Bridge) -> tuple[dict[str, Node], dict[str, Member] | None]:
    """The first row of `findings`. A node is not observable when none of its members is."""
    node_probability, damaged_nodes, *of_members = (np.asarray(part)[0] for part in findings if part is not None)
    members, seen = None, set(bridge.nodes)
    if of_members:
        members = dict(zip(bridge.members, map(_member, *of_members), strict=True))
        seen = {n for name, m in members.items() if m.status != "not observable" for n in bridge.members[name].nodes}
    rows = zip(bridge.nodes, node_probability, damaged_nodes, strict=True)
    return {name: Node(_status(damaged, name in seen), _round(p)) for name, p, damaged in rows}, members


def chance(probability: float) -> str:
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def _member(probability: float, damaged: bool, loss: np.ndarray, visible: float, observable: bool) -> Member:
    low, middle, high = map(_round, loss)
    status = "in doubt" if probability > 0.5 and not damaged else _status(damaged, observable)
    return Member(status, _round(probability), middle, (low, high), _round(np.fmin(visible, 1)))


def _status(damaged: bool, observable: bool) -> Status:
    return "damaged" if damaged else "no damage found" if observable else "not observable"


def _round(value: float) -> float:
    return round(float(value), 5)


def _having(items: dict[str, Node] | dict[str, Member], status: Status) -> list[str]:
    return sorted((name for name in items if items[name].status == status), key=lambda name: -items[name].probability)


def _probabilities(items: dict[str, Node] | dict[str, Member]) -> dict[str, float]:
    return {name: item.probability for name, item in items.items()}


def _period_json(period: Period) -> dict[str, Any]:
    return {
        "start": period.start.isoformat(timespec="seconds"),
        "end": period.end.isoformat(timespec="seconds"),
        "passages": period.passages,
        "damaged_nodes": _having(period.nodes, "damaged"),
        "damaged_members": period.members and _having(period.members, "damaged"),
    }
