"""`gnsswatch flight`: spoofing in a drone's log."""

from collections.abc import Sequence
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from gnsswatch.cli import bench_flags, flags
from gnsswatch.cli.progress import progress_bar
from gnsswatch.cli.replay import EXIT_STATUS, say, say_event, say_verdict
from gnsswatch.cli.stopping import StopRequest
from gnsswatch.core.errors import InputError

if TYPE_CHECKING:
    from gnsswatch.detector.flight.student import Predictor
    from gnsswatch.monitor.flight import Classifier

app = typer.Typer(rich_markup_mode=None, help="Find spoofing in a drone's flight log.")

_FORMS = "A PX4 .ulg, a folder of ulog2csv's files, a merged .csv, or an ArduPilot .bin or .tlog."
_MAX_FLIGHTS, _BENCH_FLIGHTS = 5000, 400

Logs = Annotated[list[Path] | None, Argument(metavar="LOG", help=_FORMS)]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**31 - 1)]


class Method(StrEnum):
    CNN_XGBOOST = "cnn-xgboost"
    LSTM_DISTILL = "lstm-distill"


@app.command()
def check(
    log: Annotated[Path, Argument(metavar="LOG", help=_FORMS)],
    out: flags.RunOut,
    model: flags.Model = None,
    student_only: Annotated[
        bool, Option("--student-only", help="Leave out the receiver's health, velocity and leaps.")
    ] = False,
    no_report: flags.NoReport = False,
) -> int:
    """Judge a flight log, and write a run folder.

    Exit status: 0 authentic, 3 an alarm was raised, 4 undecided, 2 bad input, 1 a failure.
    """
    with StopRequest():  # a check takes seconds, so the first Ctrl-C lets it finish
        from gnsswatch.monitor.flight import check_flight
        from gnsswatch.store.run_folder import Run

        classifier = _classifier(model) if model else None
        summary = check_flight(
            log,
            out,
            model=None if classifier else model,
            classifier=classifier,
            student_only=student_only,
            report=not no_report,
        )
    for event in Run(out).events():
        say_event(event)
    say_verdict(summary, out, report=not no_report)
    return EXIT_STATUS[summary.verdict]


def _require_torch(purpose: str) -> None:
    from gnsswatch.training.extras import require_extra

    if find_spec("torch") is None:
        require_extra("deep", purpose)


def _classifier(model: Path) -> "Classifier | None":
    from gnsswatch.detector.flight.student import STACK_KIND
    from gnsswatch.store.model_folder import read_card

    if read_card(model).kind != STACK_KIND:
        return None
    _require_torch("A cnn-xgboost model")
    from gnsswatch.training.flight.stack import read_classifier

    return read_classifier(model)


@app.command()
def train(
    method: Annotated[Method, Option()],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to make, with its report.")],
    logs: Logs = None,
    attack: Annotated[
        list[str] | None,
        Option(metavar="LOG=START[:END]", help="When a log is under attack, in its own seconds. Repeatable."),
    ] = None,
    simulate: Annotated[
        int, Option(metavar="N", min=0, max=_MAX_FLIGHTS, help="lstm-distill: add simulated benign flights.")
    ] = 0,
    layers: Annotated[int, Option(metavar="N", min=1, max=32, help="lstm-distill: of a teacher.")] = 2,
    epochs: Annotated[
        int, Option(metavar="N", min=1, help="At most; a fit stops when it no longer gains.")
    ] = 100,
    seed: Seed = 0,
) -> None:
    """Train one of the papers' methods on flight logs. The same command resumes an interrupted run."""
    from gnsswatch.training.checkpoints import require_unused_or_unfinished
    from gnsswatch.training.extras import require_extra

    if simulate and method is Method.CNN_XGBOOST:
        raise InputError("--simulate is for lstm-distill: cnn-xgboost learns places, and needs real attacks.")
    if not logs and not simulate:
        raise InputError("Name at least one LOG.")
    require_unused_or_unfinished(out)
    _require_torch(f"--method {method}")
    if method is Method.CNN_XGBOOST:
        require_extra("train", f"--method {method}")
    with bench_flags.interruptible(lambda: "Stopped. The same command resumes."):
        from gnsswatch.bench.flight.simulator import simulate_flight
        from gnsswatch.training.flight import comparison, distillation, labels
        from gnsswatch.training.report import REPORT, summary_lines

        flights = labels.read_labelled(logs or [], attack or [])
        for one in flights:
            say(f"{one.flight.name}: {one}")
        if method is Method.CNN_XGBOOST:
            say(
                "\n".join(
                    summary_lines(comparison.run_comparison(flights, out, epochs=epochs, seed=seed, say=say))
                )
            )
        else:
            flights += [labels.benign(simulate_flight(number)) for number in range(simulate)]
            settings = distillation.Settings(epochs=epochs, layers=layers, seed=seed)
            for table in distillation.result_tables(
                distillation.run_distillation(flights, out, settings, say)
            ):
                _say_table(*table[1:])
    say(f"Report: {out / REPORT}")


@app.command()
def bench(
    logs: Logs = None,
    model: flags.Model = None,
    flights: Annotated[
        int, Option(metavar="N", min=1, max=_MAX_FLIGHTS, help="Simulated ones, where no LOG is named.")
    ] = _BENCH_FLIGHTS,
    speed: Annotated[
        bool,
        Option("--speed", help="Instead, time the check beside pyulog: on a .ulg, or 20 simulated minutes."),
    ] = False,
    json_path: bench_flags.Json = None,
) -> None:
    """Add false jumps and drifts to benign flights, and count what is found and the false alarms."""
    bench_flags.require_new_file(json_path, "--json")
    with bench_flags.interruptible(lambda: "Stopped."):
        from gnsswatch.store.files import pretty_json, write_whole

        result = _time(logs or []) if speed else _score(logs or [], model, flights)
    if json_path:
        write_whole(json_path, pretty_json(result))


def _time(logs: list[Path]) -> object:
    from gnsswatch.bench.flight.speed import measure_speed

    if len(logs) > 1 or any(log.suffix.lower() != ".ulg" for log in logs):
        raise InputError("--speed takes one .ulg, or none.")
    timed = measure_speed(*logs)
    say(
        f"{timed.duration_s:.0f} s of flight in {timed.log_mb:g} MB: pyulog loads it in "
        f"{timed.pyulog_s:.3f} CPU s, and flight check takes {timed.check_s:.3f}, or "
        f"{timed.check_s / timed.pyulog_s:.2f} times that."
    )
    return timed


def _score(logs: list[Path], model: Path | None, count: int) -> object:
    from gnsswatch.bench.flight import scoring
    from gnsswatch.bench.flight.simulator import simulate_flight
    from gnsswatch.capture.flight.reading import read_flight
    from gnsswatch.detector.flight.student import SHIPPED_STUDENT, TEACHER, Student

    folder, predictors = model or SHIPPED_STUDENT, dict[str, "Predictor"]()
    if (folder / TEACHER).exists() and find_spec("torch"):
        from gnsswatch.training.flight.distillation import read_teacher

        predictors[scoring.TEACHER] = read_teacher(folder)
    predictors[scoring.STUDENT] = Student.read(folder)
    benign = [*map(read_flight, logs)] or [simulate_flight(bench_flags.FIRST_SEED + n) for n in range(count)]
    with progress_bar(len(benign), "flights") as advance:
        scores = scoring.score_flights(benign, predictors, on_flight=advance)
    _say_table(" ".join(scoring.score_notes(scores)), *scoring.score_table(scores))
    return scores


def _say_table(caption: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    say(
        "\n".join(["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in (heads, *rows)), caption])
    )
