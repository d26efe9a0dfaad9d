"""`gnsswatch report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def report(run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")]) -> None:
    """Write a run's report again, also for a run that was killed."""
    from gnsswatch.monitor.report import write_report

    print(f"Report: {write_report(run)}")
