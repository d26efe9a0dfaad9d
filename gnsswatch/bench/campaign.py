"""Running the attack bench, with a folder that keeps each finished run so that it can be resumed."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec

from gnsswatch.bench import outcome, scoring
from gnsswatch.bench.baselines import shipped_baselines
from gnsswatch.bench.outcome import Case, Outcome, observe
from gnsswatch.bench.scenario import Attack, Scenario
from gnsswatch.bench.scoring import Results, Setup, score
from gnsswatch.bench.simulator import Simulator
from gnsswatch.core.errors import InputError
from gnsswatch.detector.model import SHIPPED_MODEL
from gnsswatch.jobs.parallel import run_jobs
from gnsswatch.monitor.pipeline import load_model, watch
from gnsswatch.store.digests import code_version, digest
from gnsswatch.store.files import pretty_json, read_versioned, require_unused, write_whole

RESULTS, REPORT = "results.json", "report.html"

_SETUP, _RUNS = "setup.json", "runs"
OWN_NAMES = (REPORT, _SETUP, _RUNS)


def describe_setup(model: Path | None, generator: str | None = None, first_seed: int | None = None) -> Setup:
    """Without a generator the data is recorded. Raises `InputError` for a model that does not load."""
    card = load_model(model).card
    return Setup(
        data="simulated" if generator else "recorded",
        generator=generator,
        first_seed=first_seed,
        model=f"{card.name} {card.version} ({digest((model or SHIPPED_MODEL).glob('*.json'))})",
        code=code_version(),
    )


class Campaign:
    def __init__(self, setup: Setup, cases: Sequence[Case], model: Path | None, folder: Path | None) -> None:
        """Makes the folder, or reads what it holds. Raises `InputError` if that is something else."""
        self._setup, self._cases, self._model, self._folder = setup, cases, model, folder
        self._outcomes: dict[str, Outcome] = {}
        if folder is None:
            return
        _claim(folder, setup)
        for case in cases:
            # A run that is missing, or that a power cut has damaged, is simply made again.
            with contextlib.suppress(InputError):
                kept = read_versioned(_run_path(folder, case), Outcome, outcome.FORMAT_VERSION)
                self._outcomes[case.key] = kept

    @property
    def done(self) -> int:
        return len(self._outcomes)

    def run(
        self,
        workers: int | None,
        on_run: Callable[[Case], None] = lambda case: None,
        *,
        scheduler: str | None = None,
        files: Iterable[Path] = (),
    ) -> Results:
        """`files` are those that the cases read, which a cluster's workers have to see."""
        waiting = [case for case in self._cases if case.key not in self._outcomes]
        # A recording may take minutes, which is too long for the other workers to wait.
        warm_up = _compile_kernels if waiting and not waiting[0].is_simulated else None
        model = self._model.absolute() if self._model else None
        jobs = run_jobs(
            functools.partial(observe, model=model),
            waiting,
            workers=workers,
            scheduler=scheduler,
            files=[*files, *filter(None, [model])],
            warm_up=warm_up,
        )
        with contextlib.closing(jobs):
            for case, finished in jobs:
                if self._folder:
                    write_whole(_run_path(self._folder, case), msgspec.json.encode(finished))
                self._outcomes[case.key] = finished
                on_run(case)
        outcomes = [self._outcomes[case.key] for case in self._cases]
        results = score(self._setup, outcomes, shipped_baselines().tuned.thresholds)
        if self._folder:
            from gnsswatch.bench.attack_report import write_attack_report

            write_whole(self._folder / RESULTS, pretty_json(results))
            write_attack_report(results, self._folder / REPORT)
        return results


def _run_path(folder: Path, case: Case) -> Path:
    return folder / _RUNS / f"{case.key}.json"


def _claim(folder: Path, setup: Setup) -> None:
    if (folder / _SETUP).is_file():
        kept = read_versioned(folder / _SETUP, Setup, scoring.FORMAT_VERSION)
        for name in Setup.__struct_fields__:
            if (there := getattr(kept, name)) != (here := getattr(setup, name)):
                raise InputError(
                    f"{folder} holds runs with {name.replace('_', ' ')} {there}, not {here}. "
                    "They cannot be mixed: choose another --out."
                )
    else:
        require_unused(folder)
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / _SETUP, pretty_json(setup))
    (folder / _RUNS).mkdir(exist_ok=True)


def _compile_kernels() -> None:
    for _ in watch(Simulator(Scenario(duration_s=4, attack=Attack(start_s=2, delay_us=9))), threads=1):
        pass
