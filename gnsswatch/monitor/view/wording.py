"""A snapshot's facts in words, for the terminal and the dashboard alike."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

from gnsswatch.core.constants import LIGHT_SPEED_MPS
from gnsswatch.core.records import Event
from gnsswatch.monitor.observer import Health
from gnsswatch.monitor.view.board import Snapshot

_FIX_LIFE_S = 5
_HIGH_LOAD, _HIGH_FILL, _HIGH_CLIPPING = 0.8, 0.5, 0.01
_LOW_DISK_BYTES = 1e9


class Fact(NamedTuple):
    name: str
    text: str
    is_trouble: bool = False


def printable(text: str) -> str:
    """A file's name or a server's words must not be able to steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def utc_text(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if moment else ""


def event_kind(event: Event) -> str:
    return f"{event.kind} ({event.signal_class.label})" if event.signal_class else event.kind


def run_time(t_s: float) -> str:
    minutes, seconds = divmod(int(t_s), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"


def health_facts(snapshot: Snapshot) -> list[Fact]:
    facts = _link_facts(snapshot.health) if snapshot.health else []
    values = snapshot.latest.values if snapshot.latest else {}
    if math.isfinite(power_db := values.get("band_power_db", math.nan)):
        clipped = values["clipped_fraction"]
        clipping = f", {clipped:.1%} clipped" if math.isfinite(clipped) else ""
        facts.append(Fact("Band power", f"{power_db:.1f} dB{clipping}", clipped > _HIGH_CLIPPING))
    return facts


def _link_facts(health: Health) -> list[Fact]:
    missed = f", {health.missed_s:.0f} s missed" if health.missed_s else ""
    disk = f"{health.disk_used_bytes / 1e9:.2f} GB used, {health.disk_free_bytes / 1e9:.1f} GB free"
    return [
        Fact("Input", "arriving" if health.connected else "not arriving", not health.connected),
        Fact("Load", f"{health.load:.0%} of real time", health.load > _HIGH_LOAD),
        Fact("Buffer", f"{health.buffer_fill:.0%}, {health.lag_s:.2f} s", health.buffer_fill > _HIGH_FILL),
        Fact(
            "Losses",
            f"{health.overflows} overflows, {health.reconnections} reconnections{missed}",
            bool(health.overflows or health.reconnections or missed),
        ),
        Fact(
            "Disk",
            disk if health.storing else f"not storing: {disk}",
            not health.storing or health.disk_free_bytes < _LOW_DISK_BYTES,
        ),
    ]


def recent_fix(snapshot: Snapshot) -> dict[str, float] | None:
    recent = snapshot.seconds[-_FIX_LIFE_S:] if snapshot.latest else ()
    return next((one.values for one in reversed(recent) if math.isfinite(one.values["lat_deg"])), None)


def fix_facts(snapshot: Snapshot) -> list[Fact]:
    if (fix := recent_fix(snapshot)) is None:
        return [Fact("Position", "no fix")]
    ppm = fix["clock_drift_mps"] / LIGHT_SPEED_MPS * 1e6
    facts = [
        Fact("Position", f"{fix['lat_deg']:.6f}, {fix['lon_deg']:.6f}, {fix['height_m']:.0f} m"),
        Fact("Clock", f"{fix['clock_bias_m'] / LIGHT_SPEED_MPS * 1e6:+.3f} us, {ppm:+.3f} ppm"),
    ]
    if math.isfinite(distance_m := fix["site_distance_m"]):
        facts.append(
            Fact("From site", f"{distance_m:.0f} m, and {fix['site_height_error_m']:+.0f} m in height")
        )
    return facts
