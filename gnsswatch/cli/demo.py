"""`gnsswatch demo`."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Option

from gnsswatch.cli.replay import replay_aloud
from gnsswatch.cli.stopping import StoppableSource, StopRequest
from gnsswatch.core.errors import ToolError

_SCENARIO = "intermediate"


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder to make. [default: gnsswatch-demo]")
    ] = None,
) -> None:
    """Simulate an attack, detect it, and write a report."""
    with StopRequest() as stop:
        from gnsswatch.bench.scenario import load_scenario
        from gnsswatch.bench.simulator import Simulator

        scenario = load_scenario(_SCENARIO)
        print(f"Simulating {scenario.duration_s:g} s. {scenario.description}", flush=True)
        names = itertools.chain(["gnsswatch-demo"], (f"gnsswatch-demo-{n}" for n in itertools.count(2)))
        out = out or next(path for path in map(Path, names) if not path.exists())
        simulator = Simulator(scenario, f"simulated scenario {_SCENARIO!r}")
        summary = replay_aloud(StoppableSource(simulator, stop, may_stall=False), out)
    if summary.status == "complete" and summary.verdict != "spoofing":
        raise ToolError("The demo's attack was not caught.")
