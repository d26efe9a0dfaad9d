"""A table of simulated, labelled observables in the papers' columns and class balance."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from gnsswatch.bench.cases import SimulatedCase
from gnsswatch.bench.figures import PAPER_CLASS_COUNTS
from gnsswatch.bench.random_scenarios import BENIGN_FAMILIES, SPOOFING_FAMILIES
from gnsswatch.bench.simulator import Simulator
from gnsswatch.bench.truth import attack_labels
from gnsswatch.core.arrays import Integers, Records
from gnsswatch.core.constants import EPOCHS_PER_S
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import OBSERVABLE_NAMES, OBSERVATION, SignalClass
from gnsswatch.detector.model import CLASS_NAMES
from gnsswatch.jobs.parallel import run_jobs
from gnsswatch.monitor.block import observable_columns
from gnsswatch.monitor.pipeline import watch

FORMAT_VERSION = 1
ROW = np.dtype([*((name, OBSERVATION[name]) for name in OBSERVABLE_NAMES), ("Output", "i4")])

# A round is one scenario of each attack class, and two benign ones.
_ROUND = (1, 2, 3, 0, 0)
_ROWS_PER_ROUND = 20_000
_MIN_ROUNDS = 5  # so that each of five folds can hold every class
_MIN_STRETCH_EPOCHS = EPOCHS_PER_S


class ClassCounts(msgspec.Struct, frozen=True):
    rows: int
    scenarios: int


class DatasetCounts(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    data: str = "simulated"
    first_seed: int
    rows: int
    scenarios: int
    classes: dict[str, ClassCounts]


class _Job(NamedTuple):
    number: int
    signal_class: int
    case: SimulatedCase


def class_counts(rows: int) -> Integers:
    counts = np.array(PAPER_CLASS_COUNTS) * rows // sum(PAPER_CLASS_COUNTS)
    counts[SignalClass.AUTHENTIC] += rows - counts.sum()
    return np.asarray(counts)


def write_dataset(
    path: Path,
    rows: int,
    first_seed: int,
    workers: int | None,
    on_rows: Callable[[int], None],
    *,
    scheduler: str | None = None,
) -> DatasetCounts:
    """The file appears only once it is whole, and does not depend on the workers."""
    if (suffix := path.suffix.lower()) not in (".csv", ".parquet"):
        raise InputError(f"{path}: the table's name has to end in .csv or .parquet.")
    counts = []
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft, done = Path(folder) / f"draft{suffix}", 0
        parts = _parts(rows, first_seed, workers, scheduler)
        with _writer(draft) as write, contextlib.closing(parts):
            for scenario, part in parts:
                write(scenario, part)
                counts.append(np.bincount(part["Output"], minlength=len(SignalClass)))
                on_rows(done := done + len(part))
        if path.exists():
            raise InputError(f"{path} was made by something else meanwhile, and is never overwritten.")
        draft.rename(path)
    by_class = zip(CLASS_NAMES, np.transpose(counts), strict=True)
    return DatasetCounts(
        first_seed=first_seed,
        rows=done,
        scenarios=len(counts),
        classes={name: ClassCounts(int(one.sum()), int(np.count_nonzero(one))) for name, one in by_class},
    )


@contextlib.contextmanager
def _writer(path: Path) -> Iterator[Callable[[str, Records], None]]:
    import pyarrow as pa
    from pyarrow import csv, parquet

    names = ROW.names or ()
    schema = pa.schema(
        [*((name, pa.from_numpy_dtype(ROW[name])) for name in names), ("scenario", pa.string())]
    )
    with path.open("wb") as file:
        if path.suffix == ".csv":
            file.write(",".join(schema.names).encode() + b"\n")  # Arrow would put the names in quotes
            options = csv.WriteOptions(include_header=False, quoting_style="none")
            writer = csv.CSVWriter(file, schema, write_options=options)
        else:
            writer = parquet.ParquetWriter(file, schema, use_dictionary=["PRN", "Output", "scenario"])
        with writer:
            yield lambda scenario, rows: writer.write_table(
                pa.table([*(rows[name] for name in names), pa.repeat(scenario, len(rows))], schema=schema)
            )


def _parts(
    rows: int, first_seed: int, workers: int | None, scheduler: str | None
) -> Generator[tuple[str, Records], None, None]:
    """Each scenario's name and rows, until every class has its count."""
    missing, rounds = class_counts(rows), max(rows // _ROWS_PER_ROUND, _MIN_ROUNDS)
    shares = -(-missing // rounds)
    cases = [_cases_of(signal_class, first_seed) for signal_class in SignalClass]

    def jobs() -> Iterator[_Job]:
        # A job that is drawn before its class is seen to be full gives no rows, so timing changes nothing.
        turns = itertools.takewhile(lambda _: missing.any(), itertools.cycle(_ROUND))
        for number, signal_class in enumerate(turn for turn in turns if missing[turn]):
            yield _Job(number, signal_class, next(cases[signal_class]))

    early: dict[int, tuple[_Job, list[Records]]] = {}
    due = 0
    with contextlib.closing(run_jobs(_observed, jobs(), workers=workers, scheduler=scheduler)) as results:
        for result in results:
            early[result[0].number] = result
            while due in early:
                (_, signal_class, case), stretches = early.pop(due)
                due += 1
                wanted = np.minimum(shares, missing)
                # A round's three lead-ins make up to a third of its authentic rows.
                wanted[0] = min(shares[0] // (9 if signal_class else 3) + 1, missing[0])
                if len(part := pick_rows(stretches, signal_class, wanted)):
                    missing -= np.bincount(part["Output"], minlength=len(SignalClass))
                    yield case.key, part
                if not missing.any():
                    return


def _cases_of(signal_class: SignalClass, first_seed: int) -> Iterator[SimulatedCase]:
    """The papers' data has no jamming, so neither has this."""
    for seed in itertools.count(first_seed):
        for family in SPOOFING_FAMILIES if signal_class else BENIGN_FAMILIES:
            case = SimulatedCase(family, seed)
            scenario = case.scenario()
            if not scenario.attack or (scenario.attack.signal_class is signal_class and not scenario.jammer):
                yield case


def _observed(job: _Job) -> list[Records]:
    scenario = job.case.scenario()
    columns = observable_columns(list(watch(Simulator(scenario), threads=1)))
    rows = np.empty(len(columns["PRN"]), ROW)
    for name in OBSERVABLE_NAMES:
        rows[name] = columns[name]
    rows["Output"] = attack_labels(scenario, columns["t_s"], columns["PRN"])
    stretches = whole_stretches(rows, columns["lock_epochs"])
    return [stretches[place] for place in np.random.default_rng(scenario.seed).permutation(len(stretches))]


def whole_stretches(rows: Records, lock_epochs: Integers) -> list[Records]:
    """From rows in order of time, each satellite's unbroken runs of epochs that have all the observables."""
    known = np.flatnonzero(np.all([np.isfinite(rows[name]) for name in OBSERVABLE_NAMES], axis=0))
    order = known[np.argsort(rows["PRN"][known], kind="stable")]
    is_break = (np.diff(rows["PRN"][order]) != 0) | (np.diff(lock_epochs[order]) != 1)
    stretches = np.split(rows[order], np.flatnonzero(is_break) + 1)
    return [stretch for stretch in stretches if len(stretch) >= _MIN_STRETCH_EPOCHS]


def pick_rows(stretches: Sequence[Records], signal_class: int, wanted: Integers) -> Records:
    """Stretches that show the class, up to `wanted` rows of each. They are cut only at their ends."""
    left, picked = wanted.copy(), [np.empty(0, ROW)]
    for stretch in stretches:
        if left[signal_class] and (shows := stretch["Output"] == signal_class).any():
            rest = stretch[max(int(shows.argmax()) - left[SignalClass.AUTHENTIC], 0) :]
            taken = (rest["Output"][:, None] == np.arange(len(left))).cumsum(axis=0)
            picked.append(rest[(taken <= left).all(axis=1)])
            left -= taken[len(picked[-1]) - 1]
    return np.concatenate(picked)
