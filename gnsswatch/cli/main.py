"""The `gnsswatch` command, and how each kind of failure reaches the user."""

import gc
import io
import os
import re
import sys

import typer

from gnsswatch.cli import (
    acquire,
    bench,
    classify,
    demo,
    doctor,
    explain,
    flight,
    gnss_sdr_config,
    monitor,
    replay,
    report,
    simulate,
    train,
)
from gnsswatch.core.errors import InputError, ToolError
from gnsswatch.core.version import __version__

EXIT_FAILURE, EXIT_BAD_INPUT = 1, 2

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    acquire.acquire,
    replay.replay,
    monitor.monitor,
    doctor.doctor,
    report.report,
    simulate.simulate,
    train.train,
    classify.classify,
    explain.explain,
    gnss_sdr_config.gnss_sdr_config,
):
    app.command()(command)
app.add_typer(bench.app, name="bench")
app.add_typer(flight.app, name="flight")


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Show the version.")
) -> None:
    """Watch GPS L1 C/A at the signal level, and say whether the sky is authentic, spoofed or jammed."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"gnsswatch {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    try:
        return int(app(arguments, prog_name="gnsswatch", standalone_mode=False) or 0)
    except typer.TyperException as error:
        status, message = EXIT_BAD_INPUT, error.format_message()
    except InputError as error:
        status, message = EXIT_BAD_INPUT, str(error)
    except ToolError as error:
        status, message = EXIT_FAILURE, str(error)
    except OSError as error:
        status, message = EXIT_FAILURE, f"{error.filename or 'error'}: {error.strerror or error}."
    print(re.sub(r"\n\t*", " ", message), file=sys.stderr)
    return status


def main() -> None:
    # The matrices here are tiny, and a BLAS pool would spin for longer than the receiver works.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a great many objects that live to the end; collecting among them is wasted time.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be text
    status = run(sys.argv[1:])
    if "torch" not in sys.modules:  # its bindings would report all their objects as leaked
        gc.freeze()
    sys.exit(status)
