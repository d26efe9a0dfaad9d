"""Scenarios: what the simulator is to make, read from TOML. docs/simulator.md describes every key."""

import math
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from gnsswatch.bench.motion_file import read_track
from gnsswatch.core.constants import PRN_COUNT
from gnsswatch.core.errors import InputError
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import GPS_ORIGIN
from gnsswatch.core.records import SignalClass
from gnsswatch.core.samples import MAX_RATE_HZ, MIN_RATE_HZ, Datatype, SampleFormat

FORMAT_VERSION = 1
MAX_DURATION_S = 7 * 86_400
MAX_FILE_BYTES = 1 << 20
LIBRARY = Path(__file__).with_name("scenarios")

Prn = Annotated[int, Meta(ge=1, le=PRN_COUNT)]
Prns = Annotated[tuple[Prn, ...], Meta(min_length=1)]
Seconds = Annotated[float, Meta(ge=0)]
Decibels = Annotated[float, Meta(ge=-100, le=100)]
Metres = Annotated[float, Meta(ge=-2e7, le=2e7)]


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


_T = TypeVar("_T", bound=_Table)


class Spell(_Table, frozen=True, kw_only=True):
    """Something that comes on over a ramp, and may go off over another."""

    start_s: Seconds = 0.0
    end_s: Seconds = math.inf
    ramp_s: Annotated[float, Meta(ge=0, le=MAX_DURATION_S)] = 0.0
    starts_on: bool = False
    """It is there from the first sample, and only goes off over the ramp."""

    def __post_init__(self) -> None:
        if self.starts_on and self.start_s:
            raise ValueError("starts_on leaves no room for a start_s")
        if self.end_s <= self.start_s:
            raise ValueError("end_s has to come after start_s")


class Site(_Table, frozen=True, kw_only=True):
    lat_deg: Annotated[float, Meta(ge=-90, le=90)] = 69.2753
    lon_deg: Annotated[float, Meta(ge=-180, le=360)] = 15.9683
    height_m: Annotated[float, Meta(ge=-500, le=100_000)] = 40.0

    @property
    def position(self) -> Position:
        return Position(self.lat_deg, self.lon_deg, self.height_m)


class Motion(_Table, frozen=True, kw_only=True):
    """Level motion from the site: straight on, and from `turn_at_s` in a circle to the right."""

    speed_mps: Annotated[float, Meta(ge=0, le=600)] = 0.0
    heading_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0
    turn_radius_m: Annotated[float, Meta(ge=1, le=1e9)] | None = None
    turn_at_s: Seconds = 0.0
    file: str | None = None
    """A motion file, which takes the place of the other keys and of the site."""

    def __post_init__(self) -> None:
        if self.file and (self.speed_mps or self.heading_deg or self.turn_radius_m or self.turn_at_s):
            raise ValueError("a motion file leaves no room for a speed, a heading or a turn")


class SkyRecording(_Table, frozen=True, kw_only=True):
    """A file that GPS-SDR-SIM has written."""

    file: str
    bits: Literal[1, 8, 16]
    sample_rate_hz: Annotated[float, Meta(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)]
    first_sample_s: Annotated[float, Meta(ge=-MAX_DURATION_S, le=MAX_DURATION_S)] = 0.0


class Sky(_Table, frozen=True, kw_only=True):
    nav: str | None = None
    strongest_cn0_dbhz: Annotated[float, Meta(ge=0, le=100)] = 47.0
    horizon_loss_db: Annotated[float, Meta(ge=0, le=40)] = 8.0
    mask_deg: Annotated[float, Meta(ge=0, le=90)] = 5.0
    satellites: Annotated[int, Meta(ge=0, le=PRN_COUNT)] | None = None
    antenna_ripple_db: Annotated[float, Meta(ge=0, le=20)] = 0.0
    fading_db: Annotated[float, Meta(ge=0, le=20)] = 0.0
    fading_hz: Annotated[float, Meta(gt=0, le=10)] = 0.05
    recording: SkyRecording | None = None


class FrontEnd(_Table, frozen=True, kw_only=True):
    format: Datatype = Datatype.CI8
    sample_rate_hz: float = 4e6
    if_hz: float = 0.0
    inverted: bool = False
    bandwidth_hz: Annotated[float, Meta(ge=1e6)] | None = None
    filter: Literal["linear", "butterworth"] = "linear"
    filter_offset_hz: Annotated[float, Meta(ge=-5e6, le=5e6)] = 0.0
    bits: Annotated[int, Meta(ge=1, le=16)] | None = None
    agc: bool = False
    dc_offset: Annotated[float, Meta(ge=-100, le=100)] = 0.0
    oscillator_ppm: Annotated[float, Meta(ge=-200, le=200)] = 0.0
    oscillator_drift_ppb_s: Annotated[float, Meta(ge=-100, le=100)] = 0.0
    warm_up_ppm: Annotated[float, Meta(ge=-50, le=50)] = 0.0
    warm_up_s: Annotated[float, Meta(ge=1, le=1e6)] = 120.0
    phase_noise_adev: Annotated[float, Meta(ge=0, le=1e-8)] = 0.0
    frequency_wander_adev: Annotated[float, Meta(ge=0, le=1e-7)] = 0.0
    tuner_offset_hz: Annotated[float, Meta(ge=-5e5, le=5e5)] = 0.0
    tuner_drift_hz_s: Annotated[float, Meta(ge=-1e3, le=1e3)] = 0.0

    def __post_init__(self) -> None:
        if (self.bits or 0) > self.sample_format.datatype.component_bits:
            raise ValueError(f"{self.format} cannot hold {self.bits} bits")

    @property
    def sample_format(self) -> SampleFormat:
        return SampleFormat(
            datatype=self.format, sample_rate_hz=self.sample_rate_hz, if_hz=self.if_hz, inverted=self.inverted
        )


class Attack(Spell, frozen=True, kw_only=True):
    advantage_db: Decibels = 3.0
    prns: Prns | None = None
    offset_enu_m: tuple[Metres, Metres, Metres] = (0.0, 0.0, 0.0)
    delay_us: Annotated[float, Meta(ge=-1e12, le=1e12)] = 0.0
    doppler_offset_hz: Annotated[float, Meta(ge=-5e4, le=5e4)] = 0.0
    push: Literal["time", "east", "north", "up"] = "time"
    push_mps: Annotated[float, Meta(ge=-1000, le=1000)] = 0.0
    push_after_s: Seconds = 0.0
    frequency_locked: bool = False
    phase_deg: Annotated[float, Meta(ge=-180, le=180)] | None = None
    replaces_sky: bool = False
    constant_amplitude: bool = False
    noise_db: Decibels | None = None
    recording: SkyRecording | None = None
    motion_file: str | None = None
    aligned: bool = False
    """The user's word that the recording or the motion file agrees with the true sky at the start."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.aligned and not (self.recording or self.motion_file):
            raise ValueError("aligned describes a recording or a motion_file, and the attack has neither")

    @property
    def push_start_s(self) -> float:
        return self.start_s + (0 if self.starts_on else self.ramp_s) + self.push_after_s

    @property
    def is_aligned(self) -> bool:
        """Whether the false codes start within about a chip of the true ones."""
        if (self.recording or self.motion_file) and not self.aligned:
            return False
        return math.hypot(*self.offset_enu_m) + 300 * abs(self.delay_us) < 300

    @property
    def signal_class(self) -> SignalClass:
        if not self.is_aligned:
            return SignalClass.SIMPLISTIC
        is_in_phase = self.constant_amplitude or (self.phase_deg is not None and abs(self.phase_deg) <= 30)
        matched = self.prns is None and self.advantage_db <= 2 and (self.frequency_locked or is_in_phase)
        return SignalClass.SOPHISTICATED if matched else SignalClass.INTERMEDIATE


class Jammer(Spell, frozen=True, kw_only=True):
    kind: Literal["noise", "tone", "chirp", "pulsed"] = "noise"
    over_noise_db: Decibels = 10.0
    offset_hz: Annotated[float, Meta(ge=-5e7, le=5e7)] = 100_300.0
    period_us: Annotated[float, Meta(ge=1, le=1e7)] = 100.0
    sweep_hz: Annotated[float, Meta(ge=0, le=2e8)] = 2e6
    duty: Annotated[float, Meta(gt=0, le=1)] = 0.3


class Fade(Spell, frozen=True, kw_only=True):
    loss_db: Decibels
    prns: Prns | None = None


class Echo(Spell, frozen=True, kw_only=True):
    prn: Prn
    delay_m: Annotated[float, Meta(ge=0, le=1e5)]
    level_db: Decibels = -6.0
    doppler_offset_hz: Annotated[float, Meta(ge=-1e3, le=1e3)] = 0.1


class GainStep(_Table, frozen=True, kw_only=True):
    at_s: Seconds
    gain_db: Decibels


class Gap(_Table, frozen=True, kw_only=True):
    at_s: Annotated[float, Meta(ge=0, le=MAX_DURATION_S)]
    samples: Annotated[int, Meta(ge=1)]


class Scenario(_Table, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    description: str = ""
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    duration_s: Annotated[float, Meta(ge=0.02, le=MAX_DURATION_S)] = 60.0
    start: Annotated[datetime, Meta(tz=False)] = datetime(2024, 9, 10, 11, 59, 58)
    site: Site = Site()
    motion: Motion = Motion()
    sky: Sky = Sky()
    front_end: FrontEnd = FrontEnd()
    attack: Attack | None = None
    jammer: Jammer | None = None
    fades: Annotated[tuple[Fade, ...], Meta(max_length=1000)] = ()
    echoes: Annotated[tuple[Echo, ...], Meta(max_length=1000)] = ()
    gain_steps: Annotated[tuple[GainStep, ...], Meta(max_length=1000)] = ()
    gaps: Annotated[tuple[Gap, ...], Meta(max_length=1000)] = ()

    def __post_init__(self) -> None:
        if self.format_version != FORMAT_VERSION:
            raise ValueError(f"format_version {self.format_version} is not known to this gnsswatch")
        if self.start < GPS_ORIGIN or self.start.microsecond:
            raise ValueError("start has to be a whole second, and after 1980-01-06")

    def lost_before_s(self, t_s: float) -> float:
        """How much earlier than `t_s` that moment comes in the samples, because of the gaps."""
        rate_hz = self.front_end.sample_rate_hz
        return sum(min(max(t_s - gap.at_s, 0), gap.samples / rate_hz) for gap in self.gaps)


def library_names() -> list[str]:
    return sorted(path.stem for path in LIBRARY.glob("*.toml"))


def load_scenario(name_or_path: str | Path) -> Scenario:
    """Read a TOML file, or the library's scenario of that name. Raises `InputError`."""
    path = Path(name_or_path)
    if not path.is_file():
        if str(name_or_path) not in library_names():
            raise InputError(
                f"{path}: no such file, and not one of the built-in {', '.join(library_names())}."
            )
        path = LIBRARY / f"{name_or_path}.toml"
    if not 0 < path.stat().st_size <= MAX_FILE_BYTES:
        raise InputError(f"{path}: a scenario is a TOML file that is not empty, and at most 1 MB.")
    try:
        scenario = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=Scenario)
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text, as TOML has to be.") from None
    except (msgspec.DecodeError, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    scenario = _with_paths_from(path.parent, scenario)
    if not scenario.motion.file:
        return scenario
    if scenario.site != Site():
        raise InputError(f"{path}: the motion file says where the antenna starts. Drop [site].")
    return replace(scenario, site=Site(**vars(read_track(scenario.motion.file).start)))


def _with_paths_from(folder: Path, table: _T) -> _T:
    changes: dict[str, object] = {}
    for key, value in msgspec.structs.asdict(table).items():
        if isinstance(value, _Table):
            changes[key] = _with_paths_from(folder, value)
        elif value and key in ("nav", "file", "motion_file"):
            changes[key] = str(folder / value)
    return replace(table, **changes)
