"""`diagnose`: from a run and loggers' files to a diagnosis and its report."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sim.errors import InputError
from trident_jax.diagnosis.result import Diagnosis, Member, Node, Period, Refusal, name_findings
from trident_jax.diagnosis.trend import periods_of, sharing_one_alarm, sure_only
from trident_jax.hardware import on_every_core
from trident_jax.networks.interface import WrongGains
from trident_jax.progress import progress, say
from trident_jax.records.channels import ChannelMap
from trident_jax.screening.inspection import most_faults
from trident_jax.screening.omissions import Omission
from trident_jax.screening.store import Pool
from trident_jax.screening.survey import Records, Survey, Surveyor
from trident_jax.storage import require_new
from trident_jax.tables import DateOrder
from trident_jax.training.run import Run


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
    _require_page(report, overwrite)
    with _examining(run, baseline, channels, dates) as examiner:
        diagnosis = examiner.conclude(examiner.surveyor.survey_all(records), whole_trend=bool(report))
    if report:
        _write(diagnosis, examiner.run, report, overwrite)
    return diagnosis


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
    _require_page(report, overwrite)
    with _examining(run, baseline, channels, dates) as examiner:
        surveys = examiner.surveyor.survey_all(records, lenient=True)
        results = list(examiner.conclude_each(surveys))
        refusals = [result.reason for result in results if isinstance(result, Refusal)]
        if len(refusals) == len(results):
            raise InputError("\n".join(refusals[:10]))
        if report:
            pooled = [s for s, r in zip(surveys, results, strict=True) if isinstance(r, Diagnosis) or not s.passages]
            _write(examiner.conclude(pooled, whole_trend=True), examiner.run, report, overwrite)
    return results


class _Assessment(NamedTuple):
    nodes: dict[str, Node]
    members: dict[str, Member] | None
    passages: Pool  # on the channels that were used
    faults: list[Omission]  # of the others


@dataclass
class _Examiner:
    run: Run
    surveyor: Surveyor
    baseline: Pool
    baseline_omissions: list[Omission]

    def conclude(self, surveys: Sequence[Survey], whole_trend: bool = False) -> Diagnosis:
        passages, omissions = self.surveyor.pooled(self._apart_from_baseline(surveys))
        omissions += self.baseline_omissions
        if self.baseline:
            passages = replace(passages, channels=tuple(sorted({*passages.channels} & {*self.baseline.channels})))
        try:
            nodes, members, passages, faults = self._assess(self.run, passages)
        except InputError as error:
            lost = [str(omission) for omission in omissions if omission.kind == "channel"]
            raise InputError("\n  ".join([str(error), *lost[:5]])) from None
        trend, faults_lately = self._trend(passages, whole_trend)
        return Diagnosis(
            records=tuple(dict.fromkeys(passage.record for passage in passages.passages)),
            passages=len(passages),
            baseline_passages=len(self.baseline),
            channels=tuple(passages.store.channels[i] for i in passages.channels),
            nodes=nodes,
            members=members,
            left_out=(*omissions, *faults, *faults_lately),
            span=passages.span,
            trend=tuple(trend),
        ).heeding_the_latest()

    def conclude_each(self, surveys: Sequence[Survey]) -> Iterator[Diagnosis | Refusal]:
        def one(survey: Survey) -> Diagnosis | Refusal:
            try:
                return self.conclude([survey])
            except InputError as error:
                return Refusal(survey.name, str(error))

        with progress("Diagnosing", len(surveys)) as advance:
            for some in (surveys[:1], surveys[1:]):  # the first compiles the network and fits the baseline for all
                for result in on_every_core(one, some):
                    yield result
                    advance(1)

    def _assess(self, run: Run, passages: Pool) -> _Assessment:
        """A channel whose gain the fit finds wrong is left out, and the rest are fitted again."""
        if not passages.channels:
            raise InputError(f"{passages.passages[0].record}: the records share no sound channel. Try --each.")
        faults: list[Omission] = []
        most = min(most_faults(len(passages.channels)), len(passages.channels) - 1)
        while True:
            try:
                findings = run.assess(passages, replace(self.baseline, channels=passages.channels))
                return _Assessment(*name_findings(findings, run.recipe.bridge), passages, faults)
            except WrongGains as error:
                faults += [Omission("", "channel", name, fault) for name, fault in error.faults.items()]
                if len(faults) > most:
                    raise InputError(f"{error} In all, {len(faults):,} channels disagree with the rest.") from None
                passages = passages.without(error.faults)

    def _apart_from_baseline(self, surveys: Sequence[Survey]) -> list[Survey]:
        """A passage that is its own baseline would cancel its own damage."""
        known = {passage.digest for passage in self.baseline.passages}
        return [
            survey.without(known, "it is in the baseline too; give the bridge's later records") for survey in surveys
        ]

    def _trend(self, passages: Pool, whole: bool) -> tuple[list[Period], list[Omission]]:
        """Every period, or only the latest; and the channels that the latest has lost."""
        periods = [replace(passages, passages=tuple(group)) for group in periods_of(passages.passages)]
        trend: list[Period] = []
        faults: list[Omission] = []
        for period in periods if whole else periods[-1:]:
            assert period.span
            run = sharing_one_alarm(self.run, len(periods))
            try:
                nodes, members, _, faults = self._assess(run, period)
                trend.append(Period(*period.span, len(period), nodes, sure_only(members, run)))
            except InputError:  # an earlier period only leaves a hole in the trend
                if period is periods[-1]:
                    raise
        return trend, [fault._replace(reason=f"in the latest period, {fault.reason}") for fault in faults]


@contextmanager
def _examining(
    run: Run | str | Path, baseline: Records, channels: ChannelMap | str | Path | None, dates: DateOrder | None
) -> Iterator[_Examiner]:
    run = Run.open(run)
    # The paper's mel filters reach half the recipe's rate; Trident+ uses a fifth of it.
    slowest = 1.0 if run.design.name == "paper" else 0.5
    with closing(Surveyor(run.recipe, channels, dates, slowest)) as surveyor:
        if baseline:
            sound, omissions = surveyor.pooled(surveyor.survey_all(baseline))
            omissions = [omission._replace(reason=f"in the baseline, {omission.reason}") for omission in omissions]
        else:
            sound, omissions = Pool(surveyor.store, (), ()), []
        yield _Examiner(run, surveyor, sound, omissions)


def _require_page(report: str | Path | None, overwrite: bool) -> None:
    if report:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report}: not the name of a page. End it in .html.")
        require_new(report, overwrite)


def _write(diagnosis: Diagnosis, run: Run, report: str | Path, overwrite: bool) -> None:
    from trident_jax.diagnosis.report.page import write_report  # Jinja is slow to import

    try:
        write_report(diagnosis, run.recipe, report, overwrite)
    except (OSError, InputError):
        say(str(diagnosis))  # which may have taken hours
        raise
