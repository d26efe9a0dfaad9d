"""A few seconds' check of a front end: is it fit to monitor with, and what should change?"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from time import monotonic, perf_counter

import numpy as np

from gnsswatch.capture.live import Chunk, LiveSource
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import Event, EventKind
from gnsswatch.core.samples import IqSource, SampleFormat
from gnsswatch.detector.alarms import MIN_JUDGED_SATELLITES
from gnsswatch.monitor.opening import read_opening
from gnsswatch.monitor.pipeline import watch
from gnsswatch.monitor.signal_checks import Check, Grade, check_samples
from gnsswatch.receiver.one_shot import Satellite, oscillator_error_ppm

FORMAT_VERSION = 1
DEFAULT_S = 5.0

_MAX_BYTES = 512 << 20
_LOOKED_AT_SAMPLES, _LOOKS = 1 << 20, 4
_PATIENCE_S = 10.0
_GOOD_SATELLITES, _GOOD_CN0_DBHZ, _UNNATURAL_CN0_DBHZ = 6, 40.0, 56.0
_FAR_OFF_PPM = 4.0  # beyond the receiver's first search
_TIGHT_LOAD = 0.7
_START_UP_S = 1.0
_RATE_TOLERANCE, _LEAST_TIMED_S = 0.05, 3.0


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """An `IqSource` in memory. It is judged after its capture, so that neither slows the other."""

    name: str
    sample_format: SampleFormat
    raw: RawSamples
    overflows: int = 0
    arrival_rate_hz: float | None = None
    start_s: float = 0.0
    first_sample_utc: datetime | None = None

    @property
    def duration_s(self) -> float:
        return self.raw.size / self.sample_format.datatype.components / self.sample_format.sample_rate_hz

    def blocks(self) -> Iterator[RawSamples]:
        """An epoch at a time, as a radio delivers them."""
        size = round(self.sample_format.sample_rate_hz * EPOCH_S) * self.sample_format.datatype.components
        return (self.raw[first : first + size] for first in range(0, self.raw.size, size))


def take_excerpt(source: IqSource, duration_s: float = DEFAULT_S) -> Excerpt:
    """At most 512 MB. Raises `InputError`."""
    sample_format, components = source.sample_format, source.sample_format.datatype.components
    most = _MAX_BYTES // np.dtype(sample_format.datatype.numpy_name).itemsize
    wanted = min(max(round(duration_s * sample_format.sample_rate_hz), 1) * components, most)
    blocks, sizes, arrivals_s = [], [0], []
    for block in _blocks_of(source, duration_s):
        blocks.append(block[: wanted - sizes[-1]])
        sizes.append(sizes[-1] + block.size)
        arrivals_s.append(monotonic())
        if sizes[-1] >= wanted:
            break
    if not blocks:
        raise InputError(f"{source.name}: no samples arrived. Is the radio or its server running?")
    overflows, rate_hz = 0, None
    if isinstance(source, LiveSource):
        overflows = source.link().overflows + source.link().reconnections
        if source.driver.is_live and (span_s := arrivals_s[-1] - arrivals_s[0]) >= _LEAST_TIMED_S:
            rate_hz = (sizes[-1] - sizes[1]) / components / span_s
    return Excerpt(
        name=source.name,
        sample_format=sample_format,
        raw=np.concatenate(blocks),
        overflows=overflows,
        arrival_rate_hz=rate_hz,
        start_s=source.start_s,
    )


def _blocks_of(source: IqSource, duration_s: float) -> Iterator[RawSamples]:
    """A monitor waits for a silent radio without end, and a check must not."""
    if not isinstance(source, LiveSource):
        yield from source.blocks()
        return
    limit_s = monotonic() + duration_s + _PATIENCE_S
    with source:
        for item in source.items():
            if monotonic() > limit_s:
                return
            if isinstance(item, Chunk):
                yield item.raw


def examine(excerpt: Excerpt, *, ppm_given: float | None = None) -> list[Check]:
    """`ppm_given` is the correction that a radio was opened with, and None for any other source."""
    checks = check_samples(_spread_over(excerpt), excerpt.sample_format)
    opening = read_opening(excerpt)
    try:
        satellites = opening.satellites()
    except InputError as error:
        finding, _, advice = str(error).removeprefix(f"{excerpt.name}: ").partition(". ")
        if not advice:  # it is too short to search
            raise
        return [*checks, Check("spectrum sense", Grade.FAULT, finding, advice)]
    if satellites:
        checks += [
            Check("spectrum sense", Grade.OK, "the codes and the carriers agree"),
            _oscillator(satellites, ppm_given),
            _sky(satellites),
        ]
    else:
        finding, _, advice = opening.explain_silence().partition(". ")
        checks += [
            Check(name, Grade.UNKNOWN, "it takes a satellite") for name in ("spectrum sense", "oscillator")
        ]
        checks.append(Check("satellites", Grade.FAULT, "none", advice, 0))
    events, load = _follow(excerpt)
    return [*checks, _losses(excerpt, events, len(satellites)), _speed(load)]


def _spread_over(excerpt: Excerpt) -> RawSamples:
    size = _LOOKED_AT_SAMPLES // _LOOKS * 2
    if excerpt.raw.size <= size * _LOOKS:
        return excerpt.raw
    firsts = np.linspace(0, (excerpt.raw.size - size) // 2, _LOOKS).astype(int) * 2
    return np.concatenate([excerpt.raw[first : first + size] for first in firsts])


def _oscillator(satellites: list[Satellite], ppm_given: float | None) -> Check:
    ppm = round(oscillator_error_ppm(satellites), 1)
    finding = f"{ppm:+.1f} ppm, give or take {1 if len(satellites) >= _GOOD_SATELLITES else 3}"
    if abs(ppm) < _FAR_OFF_PPM:
        return Check("oscillator", Grade.OK, finding, value=ppm)
    cure = "Correct it at the radio" if ppm_given is None else f"Give --ppm {ppm + ppm_given:.0f}"
    advice = f"{cure}, and satellites are found sooner. A radio with a TCXO also drifts less."
    return Check("oscillator", Grade.WARNING, finding, advice, ppm)


def _sky(satellites: list[Satellite]) -> Check:
    count, levels_dbhz = len(satellites), [satellite.cn0_dbhz for satellite in satellites]
    prns = ", ".join(str(satellite.prn) for satellite in satellites)
    finding = f"{count}, at {min(levels_dbhz):.0f} to {max(levels_dbhz):.0f} dB-Hz: PRN {prns}"
    if count < _GOOD_SATELLITES or max(levels_dbhz) < _GOOD_CN0_DBHZ:
        advice = f"Judging takes {MIN_JUDGED_SATELLITES}. Give the antenna an open sky and a ground plane."
        grade = Grade.FAULT if count < MIN_JUDGED_SATELLITES else Grade.WARNING
        return Check("satellites", grade, finding, advice, count)
    if max(levels_dbhz) > _UNNATURAL_CN0_DBHZ:
        advice = "That is stronger than a real sky. Is a simulator or a repeater on?"
        return Check("satellites", Grade.WARNING, finding, advice, count)
    return Check("satellites", Grade.OK, finding, value=count)


def _follow(excerpt: Excerpt) -> tuple[list[Event], float | None]:
    """The pipeline's events, and its seconds of work for each second of signal after start-up."""
    events: list[Event] = []
    marks: list[float] = []
    if excerpt.duration_s >= EPOCH_S:
        for block in watch(excerpt):
            events += block.events
            if block.t_s - excerpt.start_s >= _START_UP_S + len(marks) - 1e-6:
                marks.append(perf_counter())
    # The median leaves out a second in which a kernel was compiled.
    return events, statistics.median_low(np.diff(marks).tolist()) if len(marks) > 1 else None


def _losses(excerpt: Excerpt, events: Sequence[Event], satellites: int) -> Check:
    times_s = [one.t_s for one in events if one.kind is EventKind.RECEIVER and "lost samples" in one.evidence]
    findings = [f"the signals jump at {', '.join(f'{t_s:.1f}' for t_s in times_s)} s"] if times_s else []
    if excerpt.overflows:
        findings.append(f"{excerpt.overflows} reported by the source")
    rate_hz, told_hz = excerpt.arrival_rate_hz, excerpt.sample_format.sample_rate_hz
    if rate_hz and rate_hz < told_hz * (1 - _RATE_TOLERANCE):
        findings.append(f"only {rate_hz / 1e6:.3g} of {told_hz / 1e6:g} Msps arrive")
    if findings:
        advice = "Lower --rate. Give the radio a USB port of its own, or a wired network."
        return Check(
            "lost samples", Grade.FAULT, "; ".join(findings), advice, max(len(times_s), excerpt.overflows)
        )
    if satellites < MIN_JUDGED_SATELLITES or excerpt.duration_s < _START_UP_S:
        return Check("lost samples", Grade.UNKNOWN, "it takes a second of several satellites to show them")
    return Check("lost samples", Grade.OK, f"none in {excerpt.duration_s:.3g} s", value=0)


def _speed(load: float | None) -> Check:
    if load is None:
        return Check("speed", Grade.UNKNOWN, "it takes 2 s of samples")
    finding = f"judging takes {load:.0%} of real time on this computer"
    if load < _TIGHT_LOAD:
        return Check("speed", Grade.OK, finding, value=load)
    advice = "Lower --rate (2.048M is enough), stop other programs, or use a faster computer."
    return Check("speed", Grade.WARNING if load < 1 else Grade.FAULT, finding, advice, load)
