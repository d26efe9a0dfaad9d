"""Ready-made GPS-SDR-SIM files as the true or the false sky."""

import dataclasses
from collections.abc import Generator

import numpy as np

from gnsswatch.bench.played_sky import Feed, played_span_s
from gnsswatch.bench.scenario import Attack, Motion, Scenario, Sky, SkyRecording
from gnsswatch.bench.synthesis import filtered_code
from gnsswatch.capture.options import RecordingOptions
from gnsswatch.capture.recording import Recording, open_recording
from gnsswatch.core.arrays import RawSamples
from gnsswatch.core.constants import CHIP_RATE_HZ, CODE_CHIPS, CYCLES_PER_CHIP, EPOCH_S
from gnsswatch.core.errors import InputError
from gnsswatch.receiver.one_shot import OPENING_S, find_satellites

_FORMATS = {1: "ci1", 8: "ci8", 16: "ci16_le"}
_SKY_KEYS = ("nav", "horizon_loss_db", "mask_deg", "satellites", "antenna_ripple_db", "fading_db")
_MOST_MEASURED_SAMPLES = 2_000_000


def recorded_feeds(scenario: Scenario) -> list[Feed]:
    """None for a scenario that names no recording. An attack without its own plays the true sky's again."""
    true, attack = scenario.sky.recording, scenario.attack
    _check_keys(scenario)
    feeds = []
    if true:
        feeds.append(_feed(true))
        _check_span(true, feeds[0], played_span_s(scenario, None))
    if attack and (false := attack.recording or true) and attack.start_s < scenario.duration_s:
        first_sample_s = false.first_sample_s + attack.delay_us * 1e-6
        feeds.append(dataclasses.replace(_feed(false), first_sample_s=first_sample_s, is_false=True))
        _check_span(false, feeds[-1], played_span_s(scenario, attack))
    return feeds


def _check_keys(scenario: Scenario) -> None:
    sky, attack = scenario.sky, scenario.attack or Attack()
    is_set: dict[str, object] = {}
    if sky.recording:
        is_set |= {f"sky.{key}": getattr(sky, key) != getattr(Sky(), key) for key in _SKY_KEYS}
        is_set |= {
            "[motion]": scenario.motion != Motion(),
            "[[echoes]]": scenario.echoes,
            "fades.prns": any(fade.prns for fade in scenario.fades),
        }
    if sky.recording or attack.recording:
        is_set |= {
            "attack.prns": attack.prns,
            "attack.offset_enu_m": any(attack.offset_enu_m),
            "attack.motion_file": attack.motion_file,
            f'attack.push = "{attack.push}"': attack.push != "time",
        }
    if keys := [key for key, value in is_set.items() if value]:
        raise InputError(
            f"{', '.join(keys)} cannot apply to a recording, in which the satellites are already mixed. "
            "Drop that, and make the file with the place, the motion and the satellites that you want."
        )
    if attack.recording and attack.constant_amplitude:
        raise InputError(
            "attack.constant_amplitude needs the true sky's own carriers. Drop it or [attack.recording]."
        )


def _open(recording: SkyRecording, duration_s: float | None = None) -> Recording:
    options = RecordingOptions(
        format=_FORMATS[recording.bits], rate_hz=recording.sample_rate_hz, duration_s=duration_s
    )
    return open_recording(recording.file, options)


def _feed(recording: SkyRecording) -> Feed:
    opened = _open(recording)
    if opened.duration_s is None or opened.sample_format.if_hz or opened.sample_format.inverted:
        raise InputError(f"{recording.file}: a sky has to be a plain file, centred on L1 and not inverted.")

    def blocks() -> Generator[RawSamples, None, None]:
        yield from opened.blocks()

    return Feed(
        blocks=blocks,
        rate_hz=recording.sample_rate_hz,
        first_sample_s=recording.first_sample_s,
        strongest_amplitude=_strongest_amplitude(_open(recording, OPENING_S)),
    )


def _check_span(recording: SkyRecording, feed: Feed, span_s: tuple[float, float]) -> None:
    """A delay or a slow oscillator may reach a little past either end, where the file is silent."""
    first_s, last_s = (t_s - feed.first_sample_s for t_s in span_s)
    length_s = _open(recording).duration_s or 0.0
    if first_s < -EPOCH_S:
        raise InputError(
            f"{recording.file}: the scenario needs it {-first_s:.2f} s before its first sample. "
            "Lower first_sample_s or delay_us, or start the attack later."
        )
    if last_s > length_s + EPOCH_S:
        raise InputError(
            f"{recording.file}: it lasts {length_s:.2f} s, and the scenario needs {last_s:.2f} s of it. "
            "Lower duration_s, or check bits and sample_rate_hz."
        )


def _strongest_amplitude(opening: Recording) -> float:
    """Fitted in the main lobe, which is the same whether or not the file's chips were filtered."""
    raw, rate_hz = np.concatenate(list(opening.blocks())), opening.sample_format.sample_rate_hz
    try:
        satellites = find_satellites(raw, opening.sample_format, wide=False)
    except InputError as error:
        raise InputError(f"{opening.name}: {error}") from None
    if not satellites:
        raise InputError(
            f"{opening.name}: no satellite is found at its start. Check bits and sample_rate_hz."
        )
    strongest = max(satellites, key=lambda satellite: satellite.cn0_dbhz)
    iq = raw[: 2 * _MOST_MEASURED_SAMPLES].astype(np.float32)
    t_s = (np.arange(iq.size // 2) - strongest.code_start_samples) / rate_hz
    chips = t_s * (CHIP_RATE_HZ + strongest.doppler_hz / CYCLES_PER_CHIP)
    code = filtered_code(strongest.prn, 2 * CHIP_RATE_HZ)(chips)
    wiped = iq.view(np.complex64) * code * np.exp(-2j * np.pi * strongest.doppler_hz * t_s)
    period_starts = np.flatnonzero(np.diff(chips // CODE_CHIPS)) + 1
    fits = np.add.reduceat(wiped, period_starts) / np.add.reduceat(code**2, period_starts)
    return float(np.abs(fits[:-1]).mean())
