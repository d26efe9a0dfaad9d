"""GNSS-SDR's tracking dumps: a file of bare records for each channel."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gnsswatch.capture.options import RecordingOptions
from gnsswatch.core.arrays import Flags, Floats, Records
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_CHIPS, EPOCH_S, EPOCHS_PER_S, PRN_COUNT
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import Epochs

_FIELDS = [
    *[
        (name, "<f4")
        for name in ("very_early", "early", "prompt", "late", "very_late", "prompt_i", "prompt_q")
    ],
    ("sample", "<u8"),
    *[
        (name, "<f4")
        for name in ("phase_rad", "doppler_hz", "doppler_rate", "code_rate_hz", "code_rate_rate")
    ],
    ("loop_errors", "<f4", (4,)),
    *[(name, "<f4") for name in ("cn0_dbhz", "lock_test", "code_start_samples")],
    ("sample_again", "<f8"),
    ("prn", "<u4"),
]
RECORD_TYPES = (np.dtype(_FIELDS), np.dtype([*_FIELDS, ("tow_ms", "<u8"), ("week", "<u4")]))
"""Up to GNSS-SDR 0.0.20, and from 0.0.21."""

_CHANNEL_NAME = re.compile(r"(.*?)\d+\.dat")
_HEAD_RECORDS = 200
_CHUNK_RECORDS = 4000
_WINDOW_EPOCHS = 10 * EPOCHS_PER_S
_BIT_TOLERANCE_S = 1e-5
_SETTLING_BITS = 5 * EPOCHS_PER_S  # until then the code loop still pulls in, which looks like a push


def _is_sound(records: Records) -> Flags:
    """The sample count is stored twice, which no other kind of file would bear out."""
    return np.asarray((records["sample_again"] == records["sample"]) & (records["sample"] > 0))


def _read_head(path: Path) -> Records | None:
    """None unless it is a tracking dump."""
    if not path.is_file():
        return None
    for record_type in RECORD_TYPES:
        head = np.fromfile(path, record_type, min(_HEAD_RECORDS, path.stat().st_size // record_type.itemsize))
        if len(head) > 1 and _is_sound(head[:3]).all():
            return head
    return None


def is_tracking_dump(path: Path) -> bool:
    """Whether this is one of the files, or a folder with one."""
    try:
        return any(_read_head(one) is not None for one in (path.glob("*.dat") if path.is_dir() else [path]))
    except OSError:
        return False


def _is_l1_ca(head: Records) -> bool:
    """Galileo E1 has the same chip rate, but five taps."""
    return bool(abs(head["code_rate_hz"][0] / CHIP_RATE_HZ - 1) < 1e-3 and not head["very_early"][0])


def _rate_hz(head: Records) -> float:
    """A lock opens with a record for each code period, and each says at what rate the code then ran."""
    periods_samples = np.diff(head["sample"].astype(np.float64) + head["code_start_samples"])
    rates_hz = periods_samples * head["code_rate_hz"][1:] / CODE_CHIPS
    return float(rates_hz[np.abs(rates_hz / rates_hz[0] - 1) < 1e-5].mean())


@dataclass(frozen=True)
class _File:
    path: Path
    record_type: np.dtype[np.void]
    rate_hz: float

    def chunks(self) -> Iterator[Records]:
        """A last record that was cut short is left out."""
        size, done, last_sample = self.record_type.itemsize, 0, 0
        with self.path.open("rb") as stream:
            while len(data := stream.read(_CHUNK_RECORDS * size)) >= size:
                chunk = np.frombuffer(data, self.record_type, len(data) // size)
                is_sound = _is_sound(chunk) & (
                    np.diff(chunk["sample"].astype(np.int64), prepend=last_sample) > 0
                )
                if not is_sound.all():
                    raise InputError(f"{self.path}: record {done + is_sound.argmin() + 1} is damaged.")
                done, last_sample = done + len(chunk), int(chunk["sample"][-1])
                yield chunk

    def times_s(self, records: Records) -> Floats:
        """When each record's next code period begins."""
        return np.asarray((records["sample"] + records["code_start_samples"].astype(float)) / self.rate_hz)

    def settled_bits(self, records: Records) -> Flags:
        """For each pair of records. Only after bit sync are they a bit apart, and false locks never are."""
        prns = records["prn"]
        is_known = np.isfinite([records[name] for name in ("prompt_i", "prompt_q", "phase_rad", "cn0_dbhz")])
        is_usable = is_known.all(axis=0) & (prns >= 1) & (prns <= PRN_COUNT)
        is_a_bit = np.abs(np.diff(self.times_s(records)) - EPOCH_S) < _BIT_TOLERANCE_S
        is_a_bit &= (prns[1:] == prns[:-1]) & is_usable[1:] & is_usable[:-1]
        places = np.arange(is_a_bit.size)
        return np.asarray(places - np.maximum.accumulate(np.where(is_a_bit, -1, places)) > _SETTLING_BITS)

    def first_bit_s(self) -> float:
        held = np.empty(0, self.record_type)
        for chunk in self.chunks():
            held = np.concatenate([held[-_SETTLING_BITS - 1 :], chunk])
            if (is_bit := self.settled_bits(held)).any():
                return float(self.times_s(held)[is_bit.argmax()])
        return math.inf

    def last_s(self) -> float:
        size = self.record_type.itemsize
        last = np.fromfile(
            self.path, self.record_type, 1, offset=(self.path.stat().st_size // size - 1) * size
        )
        if not _is_sound(last).all():
            raise InputError(f"{self.path}: its last record is damaged.")
        return float(self.times_s(last)[0])


class _Channel:
    """A file, read once from start to end."""

    def __init__(self, file: _File, number: int) -> None:
        self._file, self._lock = file, number + 1
        self._chunks, self._held = file.chunks(), np.empty(0, file.record_type)

    def measure(self, t_s: Floats, measurements: Records) -> None:
        file, records = self._file, self._records_around(t_s[0], t_s[-1])
        times_s = file.times_s(records)
        later = times_s.searchsorted(t_s)
        epochs = np.flatnonzero(np.pad(file.settled_bits(records), 1)[later])
        later, t_s = later[epochs], t_s[epochs]
        before, after = records[later - 1], records[later]
        into_bit = (t_s - times_s[later - 1]) / (times_s[later] - times_s[later - 1])
        # The phase is that of the whole sample, not of the code's start.
        into_phase = (t_s * file.rate_hz - before["sample"]) / (after["sample"] - before["sample"])
        phase_rad = before["phase_rad"] + into_phase * (
            after["phase_rad"].astype(float) - before["phase_rad"]
        )
        columns = {name: before[name] for name in ("prompt_i", "prompt_q", "cn0_dbhz", "doppler_hz")}
        columns |= {"phase_cycles": phase_rad / math.tau, "code_delay_s": t_s - into_bit * EPOCH_S}
        for name, values in (columns | {"lock": self._lock, "tow_s": np.nan, "rx_s": np.nan}).items():
            measurements[name][epochs, before["prn"] - 1] = values

    def _records_around(self, first_s: float, last_s: float) -> Records:
        while True:
            times_s = self._file.times_s(self._held)
            self._held = self._held[max(int(times_s.searchsorted(first_s)) - 1 - _SETTLING_BITS, 0) :]
            if (times_s.size and times_s[-1] >= last_s) or (chunk := next(self._chunks, None)) is None:
                return self._held
            self._held = np.concatenate([self._held, chunk])


@dataclass(frozen=True, kw_only=True)
class TrackingDumps:
    """An `EpochSource`. Its time counts from GNSS-SDR's first sample."""

    name: str
    files: tuple[_File, ...]
    first_epoch: int
    epoch_count: int
    first_sample_utc = None

    @property
    def start_s(self) -> float:
        return self.first_epoch / EPOCHS_PER_S

    @property
    def duration_s(self) -> float:
        return self.epoch_count / EPOCHS_PER_S

    def epochs(self) -> Iterator[Epochs]:
        from gnsswatch.capture.gnss_sdr.epochs import DUMPS, EpochMaker, no_measurements

        maker = EpochMaker(DUMPS, self.start_s)
        channels = [_Channel(file, number) for number, file in enumerate(self.files)]
        for done in range(0, self.epoch_count, _WINDOW_EPOCHS):
            measurements = no_measurements(min(_WINDOW_EPOCHS, self.epoch_count - done))
            t_s = (self.first_epoch + done + 1 + np.arange(len(measurements))) / EPOCHS_PER_S
            for channel in channels:
                channel.measure(t_s, measurements)
            yield from maker.feed(measurements)


def _set_of(path: Path) -> list[Path]:
    """The files that GNSS-SDR wrote together: one name, and each channel's number."""
    folder = path if path.is_dir() else path.parent
    sets: dict[str, list[Path]] = {}
    for one in sorted(folder.glob("*.dat")):
        if (
            (match := _CHANNEL_NAME.fullmatch(one.name))
            and (head := _read_head(one)) is not None
            and _is_l1_ca(head)
        ):
            sets.setdefault(match[1], []).append(one)
    if not path.is_dir():
        sets = {stem: paths for stem, paths in sets.items() if path in paths}
    if len(sets) > 1:
        raise InputError(f"{path}: it holds {len(sets)} sets of tracking dumps. Name a file of one of them.")
    if not sets:
        raise InputError(
            f"{path}: there is no tracking dump of GPS L1 C/A, in a file named like channel_0.dat."
        )
    return sets.popitem()[1]


def open_tracking_dumps(
    where: str | os.PathLike[str], options: RecordingOptions | None = None
) -> TrackingDumps:
    """Open a folder of dumps, or the set that one file belongs to. Raises `InputError`."""
    path, options = Path(where), options or RecordingOptions()
    if options.format or options.preset or options.if_hz or options.invert:
        raise InputError(
            f"{path}: tracking dumps hold no samples. Drop --format, --preset, --if and --invert."
        )
    heads = {one: head for one in _set_of(path) if (head := _read_head(one)) is not None}
    rates_hz = [_rate_hz(head) for head in heads.values()]
    rate_hz = round(float(np.median(rates_hz)))  # GNSS-SDR's setting is a whole number
    if np.ptp(rates_hz) > 1e-5 * rate_hz:
        raise InputError(f"{path}: its dumps differ in sample rate, so they are not of one run.")
    if options.rate_hz and abs(options.rate_hz / rate_hz - 1) > 1e-6:
        raise InputError(f"{path}: its records show a rate of {rate_hz} Hz. Drop --rate.")
    files = tuple(_File(one, head.dtype, rate_hz) for one, head in heads.items())
    first_s, last_s = min(file.first_bit_s() for file in files), max(file.last_s() for file in files)
    if math.isinf(first_s):
        raise InputError(f"{path}: no channel kept bit sync for 5 s, so there is nothing to judge.")
    end_s = min(last_s, options.start_s + (options.duration_s or math.inf))
    first_epoch = math.floor(max(first_s, options.start_s) * EPOCHS_PER_S)
    if (epoch_count := math.floor(end_s * EPOCHS_PER_S + 1e-6) - first_epoch) < 1:
        raise InputError(
            f"{path}: --start and --duration miss its records, from {first_s:.1f} to {last_s:.1f} s."
        )
    return TrackingDumps(name=str(path), files=files, first_epoch=first_epoch, epoch_count=epoch_count)
