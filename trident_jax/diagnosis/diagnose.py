"""`diagnose`: from a run and loggers' files to a diagnosis and its report."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from sim.errors import InputError
from trident_jax.diagnosis.result import Diagnosis, Member, Node, Period, Refusal, name_findings
from trident_jax.hardware import one_blas_thread
from trident_jax.records.channels import ChannelMap
from trident_jax.screening.passages import Omission, Passage, Pool
from trident_jax.screening.survey import Records, Survey, Surveyor
from trident_jax.storage import require_new
from trident_jax.tables import DateOrder
from trident_jax.training.run import Run

_PERIODS = 8  # in a trend, at most
_PER_PERIOD = 20  # passages, where one record is divided


def diagnose(
    run: Run | str | Path,
    records: Records,
    baseline: Records = (),
    *,
    channels: ChannelMap | str | Path | None = None,
    dates: DateOrder | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
) -> Diagnosis:
    """Pool all passages in `records` (files, folders or Records) into one diagnosis.

    `baseline` holds records from when the bridge was sound, and `channels` is a channel map. With `report`, this also
    works out the trend of dated passages and writes the page.
    """
    with _examining(run, baseline, channels, dates, report, overwrite) as examiner:
        return examiner.conclude(examiner.surveyor.survey_all(records), report)


def diagnose_each(
    run: Run | str | Path,
    records: Records,
    baseline: Records = (),
    *,
    channels: ChannelMap | str | Path | None = None,
    dates: DateOrder | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
) -> list[Diagnosis | Refusal]:
    """As `diagnose`, but one result a record, in the order given. The report still pools them."""
    with _examining(run, baseline, channels, dates, report, overwrite) as examiner:
        surveys = examiner.surveyor.survey_all(records, lenient=True)
        results: list[Diagnosis | Refusal] = []
        for survey in surveys:
            try:
                results.append(examiner.conclude([survey]))
            except InputError as error:
                results.append(Refusal(survey.name, str(error)))
        accepted = [survey for survey, result in zip(surveys, results, strict=True) if isinstance(result, Diagnosis)]
        if not accepted:
            raise InputError("\n".join(result.reason for result in results[:10] if isinstance(result, Refusal)))
        if report:
            examiner.conclude([survey for survey in surveys if survey in accepted or not survey.passages], report)
        return results


@dataclass
class _Examiner:
    run: Run
    surveyor: Surveyor
    baseline: Pool
    baseline_omissions: list[Omission]

    def conclude(self, surveys: Sequence[Survey], report: str | Path | None = None) -> Diagnosis:
        passages, omissions = self.surveyor.pooled(self._apart_from_baseline(surveys))
        omissions += self.baseline_omissions
        if self.baseline:
            passages = replace(passages, channels=np.intersect1d(passages.channels, self.baseline.channels))
        try:
            nodes, members = self._assess(passages)
        except InputError as error:
            faults = [str(omission) for omission in omissions if omission.kind == "channel"]
            raise InputError("\n  ".join([str(error), *faults[:5]])) from None
        dated = sorted(passage.start for passage in passages.passages if passage.start)
        periods = _periods([passage for passage in passages.passages if passage.start])
        trend = tuple(self._trend(passages, periods if report else periods[-1:]))
        diagnosis = Diagnosis(
            records=tuple(dict.fromkeys(passage.record for passage in passages.passages)),
            passages=len(passages),
            baseline_passages=len(self.baseline),
            channels=tuple(passages.store.channels[i] for i in passages.channels),
            nodes=nodes,
            members=members,
            left_out=tuple(omissions),
            span=(dated[0], dated[-1]) if dated else None,
            trend=trend,
        ).heeding_the_latest()
        if report:
            from trident_jax.diagnosis.report.page import write_report

            write_report(diagnosis, self.run.recipe, report)
        return diagnosis

    def _assess(self, passages: Pool) -> tuple[dict[str, Node], dict[str, Member] | None]:
        if not len(passages.channels):
            raise InputError(f"{passages.passages[0].record}: the records share no sound channel. Try --each.")
        findings = self.run.assess(passages, replace(self.baseline, channels=passages.channels))
        return name_findings(findings, self.run.recipe.bridge)

    def _apart_from_baseline(self, surveys: Sequence[Survey]) -> list[Survey]:
        """A passage that is its own baseline would cancel its own damage."""
        known = {passage.digest for passage in self.baseline.passages}
        return [
            survey.without(known, "it is in the baseline too; give the bridge's later records") for survey in surveys
        ]

    def _trend(self, passages: Pool, periods: list[list[Passage]]) -> Iterator[Period]:
        for group in periods:
            times = [passage.start for passage in group if passage.start]
            try:
                yield Period(min(times), max(times), len(group), *self._assess(replace(passages, passages=group)))
            except InputError:  # an earlier period only leaves a hole in the trend
                if group is periods[-1]:
                    raise


@contextmanager
def _examining(
    run: Run | str | Path,
    baseline: Records,
    channels: ChannelMap | str | Path | None,
    dates: DateOrder | None,
    report: str | Path | None,
    overwrite: bool,
) -> Iterator[_Examiner]:
    if report:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report}: not the name of a page. End it in .html.")
        require_new(report, overwrite)
    run = Run.open(run)
    # The paper's mel filters reach half the recipe's rate; Trident+ uses a fifth of it.
    slowest = 1.0 if run.design.name == "paper" else 0.5
    with closing(Surveyor(run.recipe, channels, dates, slowest)) as surveyor, one_blas_thread():
        if baseline:
            sound, omissions = surveyor.pooled(surveyor.survey_all(baseline))
            omissions = [omission._replace(reason=f"in the baseline, {omission.reason}") for omission in omissions]
        else:
            sound, omissions = Pool(surveyor.store, [], np.arange(0)), []
        yield _Examiner(run, surveyor, sound, omissions)


def _periods(dated: list[Passage]) -> list[list[Passage]]:
    """Whole days where there are several, else whole records, else equal parts of the one record."""
    dated = sorted(dated, key=lambda passage: passage.start or 0)
    for key in (lambda passage: passage.start.date(), lambda passage: passage.record):
        if len(units := [list(group) for _, group in groupby(dated, key)]) > 1:
            count = min(_PERIODS, len(units))
            break
    else:
        units, count = [[passage] for passage in dated], min(_PERIODS // 2, len(dated) // _PER_PERIOD)
    parts = np.array_split(np.arange(len(units)), count) if count > 1 else []
    return [[passage for i in part for passage in units[i]] for part in parts]
