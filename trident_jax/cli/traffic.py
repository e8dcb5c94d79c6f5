"""`trident traffic`: what crosses the bridge."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sim.errors import InputError
from trident_jax import traffic
from trident_jax.cli.options import Dates, Json, Overwrite, print_json

app = typer.Typer(help="Classify and weigh trucks, from a WIM table, strain records or both.", no_args_is_help=True)

SitePath = Annotated[Path, typer.Argument(metavar="SITE", help="A folder made by `trident traffic calibrate`.")]
Wim = Annotated[Path, typer.Argument(metavar="WIM", help="A weigh-in-motion table (CSV).")]
Strain = Annotated[Path, typer.Argument(metavar="STRAIN", help="A folder of <id>.csv, or logger files.")]
Columns = Annotated[
    list[str] | None, typer.Option("--column", help="A vendor's column name, as 'Gross=gvw_kip'. Repeat for each.")
]
ClockOffset = Annotated[
    float | None, typer.Option(help="The logger's clock less the WIM's, in s. Found from the data by default.")
]
Category = Annotated[float, typer.Option(help="The EN 1993-1-9 detail category at the gauges, in MPa.")]
Modulus = Annotated[float, typer.Option(help="Young's modulus at the gauges, in GPa.")]


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    trucks: int = 2000,
    seed: int = 0,
    bounce: Annotated[float, typer.Option(help="RMS of each axle's force, as a share of its load.")] = 0.05,
    start: Annotated[str, typer.Option(help="The first month.")] = "2012-03",
    months: int = 3,
    units: Annotated[Literal["us", "si"], typer.Option(help="Of the WIM table.")] = "us",
    vehicles: Annotated[Path | None, typer.Option(help="A WIM table whose trucks cross instead.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Simulate a stand-in for the Hurley bridge's WIM table and strain records."""
    options = {"trucks": trucks, "seed": seed, "bounce": bounce, "start": start, "months": months, "units": units}
    files = traffic.simulate(out, **options, vehicles=vehicles, overwrite=overwrite)
    if as_json:
        print_json({"simulated": True} | {name: str(path) for name, path in files._asdict().items()})
    else:
        print(f"Simulated data: {files.wim} and {files.strain}. The true weights are in {files.truth}.")


@app.command()
def calibrate(
    wim: Wim,
    strain: Strain,
    out: Annotated[Path, typer.Option(help="The site's folder.")],
    clusters: Annotated[
        int | None, typer.Option(help="By default, the count that Calinski-Harabasz ranks first.")
    ] = None,
    lane: Annotated[str, typer.Option(help="The lanes to keep, as 1,2. All by default.")] = "",
    classes: Annotated[str, typer.Option("--class", help="The classes to keep, as 9-13 or 9,10. All by default.")] = "",
    min_gvw: Annotated[
        float | None, typer.Option(help="Lighter trucks are set aside, in kN. 89 (20 kip) by default.")
    ] = None,
    axle_tolerance: Annotated[float, typer.Option(help="Between the axles' sum and the gross weight.")] = 0.1,
    end_limit: Annotated[
        float | None, typer.Option(help="The most strain at a record's ends. From the site's noise by default.")
    ] = None,
    gauges: Annotated[str, typer.Option(help="The gauges to use, each with a sign if you like: G1,-G2,+G3.")] = "",
    microstrain_per_unit: Annotated[float | None, typer.Option(help="For strain in raw units, such as volts.")] = None,
    column: Columns = None,
    dates: Dates = None,
    clock_offset: ClockOffset = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Calibrate a site from a period in which both systems ran."""
    lightest = traffic.Limits.min_gvw if min_gvw is None else min_gvw
    site = traffic.calibrate(
        wim,
        strain,
        out,
        clusters=clusters,
        limits=traffic.Limits(_labels(lane), _labels(classes), lightest, axle_tolerance, end_limit),
        gauges=_listed(gauges),
        microstrain_per_unit=microstrain_per_unit,
        columns=_mapping(column),
        dates=dates,
        clock_offset=clock_offset,
        overwrite=overwrite,
    )
    (print_json if as_json else _print_summary)(traffic.summary(site))


@app.command()
def add(
    site: SitePath,
    wim: Wim,
    strain: Strain,
    column: Columns = None,
    dates: Dates = None,
    clock_offset: ClockOffset = None,
    as_json: Json = False,
) -> None:
    """Add a later period to a site's history. The clusters keep their letters."""
    counts = traffic.add(site, wim, strain, columns=_mapping(column), dates=dates, clock_offset=clock_offset)
    if as_json:
        print_json(counts)
    else:
        print(
            "Added {added:,} rows, of which {set_aside:,} are set aside. {repeated:,} were there already.".format(
                **counts
            )
        )


@app.command()
def waveform(
    site: SitePath,
    wim: Wim,
    out: Annotated[Path | None, typer.Option(help="A folder for each truck's waveform, as <id>.csv.")] = None,
    category: Category = 71.0,
    modulus: Modulus = 200.0,
    column: Columns = None,
    dates: Dates = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Predict each truck's cluster, waveform and peak strain from a WIM table alone."""
    detail = traffic.Detail(category, modulus)
    rows = traffic.waveform(site, wim, out, detail=detail, columns=_mapping(column), dates=dates, overwrite=overwrite)
    _print_rows(rows, ["bridge_formula_ratio"], detail.curve, as_json)


@app.command()
def truck(
    site: SitePath,
    strain: Strain,
    category: Category = 71.0,
    modulus: Modulus = 200.0,
    column: Columns = None,
    dates: Dates = None,
    as_json: Json = False,
) -> None:
    """Classify and weigh each truck from strain records alone."""
    detail = traffic.Detail(category, modulus)
    rows = traffic.truck(site, strain, detail=detail, columns=_mapping(column), dates=dates)
    _print_rows(rows, ["gvw_kN", "gvw_interval_kN", "speed_m_s", "lane"], detail.curve, as_json)


@app.command()
def report(
    site: SitePath,
    out: Annotated[Path, typer.Option(help="The HTML file. Its tables go beside it, in <name>-tables.")],
    wim: Annotated[Path | None, typer.Argument(metavar="[WIM]", help="A new WIM table.")] = None,
    strain: Annotated[Path | None, typer.Argument(metavar="[STRAIN]", help="New strain records.")] = None,
    category: Category = 71.0,
    modulus: Modulus = 200.0,
    compare: Annotated[
        str, typer.Option(help="Two periods whose trees to compare: 2012-03,2012-04 or 2011,2012.")
    ] = "",
    against: Annotated[int | None, typer.Option(help="Another count of clusters, to show how the trucks move.")] = None,
    column: Columns = None,
    dates: Dates = None,
    clock_offset: ClockOffset = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a manager's report on a site, and on new data from either system or both."""
    findings = traffic.write_report(
        site,
        out,
        wim,
        strain,
        detail=traffic.Detail(category, modulus),
        compare=_listed(compare),
        against=against,
        columns=_mapping(column),
        dates=dates,
        clock_offset=clock_offset,
        overwrite=overwrite,
    )
    if as_json:
        print_json(findings)
    else:
        note = ", from simulated data" * findings["simulated"]
        print(*findings["alerts"], f"Wrote {findings['report']} and {findings['tables']}{note}.", sep="\n")


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (part.strip() for part in text.split(","))))


def _labels(text: str) -> tuple[str, ...]:
    labels: list[str] = []
    for part in _listed(text):
        low, _, high = part.partition("-")
        ranged = low.isdecimal() and high.isdecimal() and len(high) <= 4 and int(low) <= int(high)
        labels += map(str, range(int(low), int(high) + 1)) if ranged else [part]
    return tuple(labels)


def _mapping(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if not all(part.strip() for part in pair.rpartition("=")):
            raise InputError(f"--column {pair}: give the vendor's name and ours, as 'Gross=gvw_kip'.")
    return {vendor.strip(): ours.strip() for vendor, _, ours in (pair.rpartition("=") for pair in pairs or [])}


def _print_summary(site: dict[str, Any]) -> None:
    print(f"Calibrated on {site['trucks']:,} {'simulated ' * site['simulated']}trucks.")
    gauges = ", ".join("-" * (sign < 0) + name for name, sign in site["gauges"].items())
    print(f"Gauges {gauges}, in {site['strain_unit']}.")
    if site["set_aside"]:
        print(f"Set aside {len(site['set_aside']):,}, all listed in the site's set-aside.csv:")
    for reason, count in Counter(row["reason"] for row in site["set_aside"]).most_common(12):
        first = next(row for row in site["set_aside"] if row["reason"] == reason)
        line = f", line {first['line']}" if first["line"] else ""
        print(f"  {count:6,}  {reason} ({first['id']}{line}{', …' * (count > 1)})")
    if criteria := site["calinski_harabasz"]:
        ranking = sorted(criteria, key=criteria.get, reverse=True)
        print("Calinski-Harabasz ranks k:", ", ".join(f"{k} ({criteria[k]:,.0f})" for k in ranking))
        print(f"The tree for k = {len(site['clusters'])} is right for {site['tree_accuracy']:.1%} of held-out trucks:")
        print(*(f"  {rule}" for rule in site["rules"]), sep="\n")
    print(f"Gross weights from strain alone agree with the WIM's within ±{site['gvw_margin']:.1%}, 19 times in 20.")


def _print_rows(rows: list[dict[str, Any]], keys: list[str], curve: str, as_json: bool) -> None:
    from trident_jax.progress import say

    raw = "peak_raw" in rows[0]
    if rows[0]["simulated"]:
        say("This site was calibrated on simulated data.")
    if not raw:
        say(f"Fatigue: {curve}.")
    if as_json:
        return print_json(rows)
    keys = ["id", "cluster", *keys, *(["peak_raw"] if raw else ["peak_microstrain", "fatigue_damage"])]
    cells = [keys, *([_cell(row[key]) for key in keys] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line, flags in zip(cells, [["flags"], *(row["flags"] + row["red_flags"] for row in rows)], strict=True):
        print(*(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "; ".join(flags), sep="  ")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return "-".join(map(_cell, value))
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else value
