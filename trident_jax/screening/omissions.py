"""The account of what a diagnosis left out."""

from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple


class Omission(NamedTuple):
    """Something that a diagnosis left out, and why."""

    record: str  # "" for a channel of several records
    kind: Literal["record", "passage", "channel", "note"]
    item: str
    reason: str

    @classmethod
    def of_passage(cls, record: str, seconds: float, reason: str) -> "Omission":
        return cls(record, "passage", f"at {seconds:,.1f} s", reason)

    def __str__(self) -> str:
        if self.kind == "note":
            return f"{self.record}: {self.reason}."
        subject = "" if self.kind == "record" else f"{self.kind} {self.item} "
        return f"{self.record}{': ' * bool(self.record)}{subject}left out: {self.reason}."


def commonest(faults: Collection[str]) -> str:
    """The first fault of the kind that most are."""
    ((kind, _),) = Counter(fault.split(":")[0] for fault in faults).most_common(1)
    return next(fault for fault in faults if fault.startswith(kind))
