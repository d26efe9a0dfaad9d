"""A snapshot as Prometheus metrics. docs/views.md lists them."""

import math
from collections.abc import Callable, Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from gnsswatch.core.constants import LIGHT_SPEED_MPS
from gnsswatch.core.records import EventKind, Verdict
from gnsswatch.core.version import __version__
from gnsswatch.monitor.observer import Health
from gnsswatch.monitor.view.board import Snapshot
from gnsswatch.monitor.view.history import Second
from gnsswatch.monitor.view.wording import printable, recent_fix

FORMAT_VERSION = 1


class Metrics(Collector):
    """What is unknown or stale is left out, so that a graph shows a gap and not an old value."""

    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        now = self._snapshot()
        source = printable(now.start.source) if now.start else ""
        info = {"version": __version__, "format_version": str(FORMAT_VERSION), "source": source}
        yield InfoMetricFamily("gnsswatch", "This monitor.", info)
        state = now.state
        yield _by("state", "state", "1 for the sky's present state.", {one: one is state for one in Verdict})
        events = CounterMetricFamily("gnsswatch_events", "Events since the start.", labels=["kind"])
        for kind in EventKind:
            events.add_metric([kind], now.event_counts.get(kind, 0))
        yield events
        yield from _gauges(
            stale=("1 unless present data is being judged.", now.is_stale or now.t_s is None),
            data_age_seconds=("The age of the samples that were last judged.", now.age_s),
            run_seconds=("The run's own time, t_s.", now.t_s),
        )
        if now.health:
            yield from _health(now.health)
        if second := now.latest:
            yield from _sky(second, now.satellites)
        if fix := recent_fix(now):
            yield from _gauges(
                clock_bias_seconds=(
                    "The receiver's clock less GPS time.",
                    fix["clock_bias_m"] / LIGHT_SPEED_MPS,
                ),
                clock_drift_ratio=("The oscillator's error.", fix["clock_drift_mps"] / LIGHT_SPEED_MPS),
                site_distance_meters=("The fix's distance from --position.", fix["site_distance_m"]),
            )


def _gauges(**described: tuple[str, float | None]) -> Iterator[Metric]:
    for name, (words, value) in described.items():
        if value is not None and math.isfinite(value):
            yield GaugeMetricFamily(f"gnsswatch_{name}", words, value)


def _by(name: str, label: str, words: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"gnsswatch_{name}", words, labels=[label])
    for key, value in values.items():
        if math.isfinite(value):
            family.add_metric([key], value)
    return family


def _sky(second: Second, in_lock: int) -> Iterator[Metric]:
    satellites = {str(prn): values for prn, values in second.satellites().items()}
    yield _by("cn0_dbhz", "prn", "C/N0.", {prn: values["CN0"] for prn, values in satellites.items()})
    chances = {prn: 1 - values["p_authentic"] for prn, values in satellites.items()}
    yield _by("false_probability", "prn", "The model's chance that a signal is false.", chances)
    yield from _gauges(
        satellites=("Satellites in lock.", in_lock),
        band_power_db=("The band's power, in the radio's own units.", second.values["band_power_db"]),
        noise_floor_db=("A correlator's noise, in the same units.", second.values["noise_floor_db"]),
        clipped_ratio=("The share of values at the converter's limits.", second.values["clipped_fraction"]),
    )


def _health(health: Health) -> Iterator[Metric]:
    yield CounterMetricFamily("gnsswatch_overflows", "Losses of samples.", health.overflows)
    yield CounterMetricFamily("gnsswatch_reconnections", "Returns of a lost source.", health.reconnections)
    yield from _gauges(
        connected=("1 while the source delivers.", health.connected),
        load_ratio=("Seconds of work for each second of signal.", health.load),
        buffer_fill_ratio=("How full the capture buffer is.", health.buffer_fill),
        lag_seconds=("Signal that waits to be judged.", health.lag_s),
        missed_seconds=("Time that no samples cover.", health.missed_s),
        storing=("0 while rows or IQ are not being stored.", health.storing),
        disk_used_bytes=("The size of the run folder.", health.disk_used_bytes),
        disk_free_bytes=("Room on its disk.", health.disk_free_bytes),
    )
