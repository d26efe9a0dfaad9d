"""`gnsswatch simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnsswatch.cli.progress import progress_bar


def simulate(
    scenario: Annotated[
        str,
        Argument(
            metavar="SCENARIO",
            help="A TOML file, or clean, simplistic, intermediate, sophisticated or jamming.",
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Makes FILE.sigmf-meta and FILE.sigmf-data.")],
) -> None:
    """Write a simulated sky as a SigMF recording, with the attack as annotations."""
    from gnsswatch.bench.scenario import load_scenario

    loaded = load_scenario(scenario)
    from gnsswatch.bench.sigmf_writer import write_sigmf

    with progress_bar(loaded.duration_s) as advance:
        path = write_sigmf(loaded, out, advance)
    print(f"Recording: {path}")
