"""`gnsswatch simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnsswatch.cli.progress import progress_bar
from gnsswatch.cli.stopping import StopRequest


def simulate(
    scenario: Annotated[
        str,
        Argument(
            metavar="SCENARIO",
            help="A TOML file, or a built-in name such as clean, simplistic, ds3, meaconing or jamming.",
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Makes FILE.sigmf-meta and FILE.sigmf-data.")],
) -> None:
    """Write a simulated sky as SigMF, with the attack annotated."""
    from gnsswatch.bench.scenario import load_scenario

    loaded = load_scenario(scenario)
    from gnsswatch.bench.sigmf_writer import write_sigmf

    with StopRequest() as stop, progress_bar(loaded.duration_s) as advance:

        def on_block(done_s: float) -> None:
            stop.check()
            advance(done_s)

        path = write_sigmf(loaded, out, on_block)
    print(f"Recording: {path}")
