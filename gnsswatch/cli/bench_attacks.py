"""`gnsswatch bench attacks`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, echo

from gnsswatch.cli import bench_flags, flags
from gnsswatch.cli.progress import progress_bar
from gnsswatch.core.errors import InputError

if TYPE_CHECKING:
    from gnsswatch.bench.outcome import Case
    from gnsswatch.bench.scoring import Setup

DEFAULT_RUNS = 3


def attacks(
    runs: Annotated[
        int | None,
        Option(metavar="N", min=0, max=5000, help=f"Of each attack family. [default: {DEFAULT_RUNS}]"),
    ] = None,
    benign_hours: Annotated[
        float | None, Option(metavar="H", min=0, max=1000, help="Over all benign families. [default: 0.5]")
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            max=bench_flags.MAX_SEED,
            help=f"Each family's first. [default: {bench_flags.FIRST_SEED}]",
        ),
    ] = None,
    families: Annotated[
        list[str] | None, Option("--families", "--family", metavar="A,B", help="[default: all]")
    ] = None,
    generator_name: Annotated[
        Literal["built-in", "gps-sdr-sim"] | None,
        Option("--generator", help="What makes the true and the false sky. [default: built-in]"),
    ] = None,
    gps_sdr_sim: Annotated[
        str | None,
        Option(metavar="PATH", help="That program, if it is not on PATH. It implies the generator."),
    ] = None,
    reduced: Annotated[
        Literal["udp", "dumps"] | None,
        Option(help="Judge only what GNSS-SDR would give in that form, by default with the model for it."),
    ] = None,
    manifest: Annotated[
        Path | None, Option(metavar="FILE", help="Score the recordings in this CSV, and simulate nothing.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="DIR", help="A model folder, in place of the shipped one.")
    ] = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the runs and report.html. The same command resumes.")
    ] = None,
    json_path: bench_flags.Json = None,
) -> None:
    """Score the detector and three baselines on simulated attacks, or on your own recordings."""
    simulation_flags = {
        "--runs": runs,
        "--benign-hours": benign_hours,
        "--seed": seed,
        "--families": families,
        "--generator": generator_name,
        "--gps-sdr-sim": gps_sdr_sim,
        "--reduced": reduced,
    }
    if manifest and (given := [flag for flag, value in simulation_flags.items() if value is not None]):
        raise InputError(f"{given[0]} is for simulated runs, and does not go with --manifest.")
    if gps_sdr_sim and generator_name == "built-in":
        raise InputError("--gps-sdr-sim does not go with --generator built-in.")
    if math.isnan(benign_hours or 0):
        raise InputError("--benign-hours is not a number.")
    bench_flags.require_new_file(json_path, "--json", coming_folder=out)
    from gnsswatch.bench.campaign import describe_setup

    if manifest:
        from gnsswatch.bench.manifest import read_manifest

        setup, recorded = describe_setup(model), read_manifest(manifest)
        _run(setup, recorded, [case.path for case in recorded], model, workers, scheduler, out, json_path)
        return
    from gnsswatch.bench.cases import BUILT_IN, outside_generator, simulated_cases
    from gnsswatch.bench.gps_sdr_sim import find_program

    is_outside = generator_name == "gps-sdr-sim" or gps_sdr_sim is not None
    generator = outside_generator(gps_sdr_sim) if is_outside else BUILT_IN
    if reduced:
        from gnsswatch.bench.reduction import reduced_generator
        from gnsswatch.detector.model import REDUCED_MODEL

        generator, model = reduced_generator(generator, reduced), model or REDUCED_MODEL
    seed = bench_flags.FIRST_SEED if seed is None else seed
    names = [name.strip().lower() for some in families or () for name in some.split(",")]
    cases = simulated_cases(generator, names, DEFAULT_RUNS if runs is None else runs, benign_hours, seed)
    files = [Path(find_program(gps_sdr_sim))] if is_outside else []
    _run(describe_setup(model, generator.name, seed), cases, files, model, workers, scheduler, out, json_path)


def _run(
    setup: "Setup",
    cases: Sequence["Case"],
    files: Sequence[Path],
    model: Path | None,
    workers: int | None,
    scheduler: str | None,
    out: Path | None,
    json_path: Path | None,
) -> None:
    from gnsswatch.bench.attack_tables import terminal_lines
    from gnsswatch.bench.campaign import OWN_NAMES, REPORT, Campaign
    from gnsswatch.store.files import pretty_json, write_whole

    if out and json_path and json_path.resolve() in [(out / name).resolve() for name in ("", *OWN_NAMES)]:
        raise InputError(f"{json_path} is needed for --out. Choose another --json.")
    campaign = Campaign(setup, cases, model, out)
    kept = f", of which {campaign.done} are already in {out}" if campaign.done else ""
    advice = "The same command resumes." if out else "With --out DIR they would have been kept."
    with bench_flags.interruptible(lambda: f"Stopped after {campaign.done} of {len(cases)} runs. {advice}"):
        print(f"{len(cases)} run{'s' * (len(cases) > 1)}{kept}.\n", flush=True)
        with progress_bar(len(cases), "runs") as advance:
            results = campaign.run(
                workers, lambda case: advance(campaign.done, case.family), scheduler=scheduler, files=files
            )
    if json_path:
        write_whole(json_path, pretty_json(results))
    echo("\n".join(terminal_lines(results)))
    print(f"Report: {out / REPORT}" if out else "For a report with plots, give --out DIR.")
