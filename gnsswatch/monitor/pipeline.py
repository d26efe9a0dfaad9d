"""The one pipeline: samples to epochs, epochs to residuals, residuals to states and events."""

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from gnsswatch.capture.site import DateLike, PositionLike, Site
from gnsswatch.core.arrays import RawSamples, Records
from gnsswatch.core.clock import ComputerClock, Stamp
from gnsswatch.core.epoch_source import EpochSource
from gnsswatch.core.errors import InputError
from gnsswatch.core.records import Epochs, Event, EventKind, Finding
from gnsswatch.core.samples import IqSource
from gnsswatch.core.stopwatch import IDLE_STOPWATCH, Stage, Stopwatch
from gnsswatch.core.version import __version__
from gnsswatch.detector.alarms import Alarms
from gnsswatch.detector.clock_rules import ClockRule
from gnsswatch.detector.model import REDUCED_MODEL, SHIPPED_MODEL, ChannelModel
from gnsswatch.detector.navigation import NavigationChecks
from gnsswatch.detector.wording import span
from gnsswatch.features.channel_residuals import BASELINE_LIFE_S
from gnsswatch.features.field import FieldResiduals
from gnsswatch.features.pir import PirResiduals
from gnsswatch.monitor.baseline import Baseline, baseline_errors_named
from gnsswatch.monitor.block import Block
from gnsswatch.monitor.learnt import restore
from gnsswatch.monitor.reception import Reception

EPHEMERIDES = "ephemerides"


def receive(source: IqSource, *, site: Site | None = None, threads: int | None = None) -> Iterator[Epochs]:
    return Reception(source, site, threads).run()


class _Judge:
    """The rest of the pipeline: residuals, model and alarms."""

    def __init__(
        self,
        model: ChannelModel,
        source: IqSource | EpochSource,
        site: Site,
        clock: ComputerClock | None = None,
        stopwatch: Stopwatch = IDLE_STOPWATCH,
    ) -> None:
        self.site = site
        self.notes: list[str] = []
        """They become events of the next block."""
        self._model, self._clock, self._stopwatch = model, clock, stopwatch
        self._clock_rule = ClockRule(clock) if clock else None
        self._first_sample_utc = source.first_sample_utc
        self._end_s = source.duration_s and source.start_s + source.duration_s
        self._origin_s = math.nan
        self._pir = PirResiduals(model.card.pir_window_epochs)
        self._alarms = Alarms()
        self._start_learning()

    def learners(self) -> dict[str, object]:
        return {"field": self._field, **self._navigation.learners()}

    def _start_learning(self) -> None:
        self._field = FieldResiduals()
        self._navigation = NavigationChecks(
            self.site, end_s=self._end_s, first_sample_utc=self._first_sample_utc, clock=self._clock_rule
        )

    def _mind_outage(self, arrival: Stamp) -> None:
        """Baselines age by the count of samples, which stands still while the satellites move on."""
        origin_s = arrival.steady_s - arrival.t_s
        outage_s, self._origin_s = origin_s - self._origin_s, origin_s
        if outage_s > BASELINE_LIFE_S:
            self.site = dataclasses.replace(self.site, date=None)
            self._start_learning()
            self.notes.append(f"the baselines are learnt afresh, after {span(outage_s)} without samples")

    def __call__(self, epochs: Epochs) -> Block:
        rows, band = epochs.channels, epochs.band
        t_s = float(band["t_s"][-1])
        if self._clock:
            self._mind_outage(self._clock.arrivals.at(t_s))
        pir = self._pir.update(rows)
        field, interference = self._field.update(rows, band)
        self._stopwatch.lap(Stage.RESIDUALS)
        probabilities = self._model.classify(rows, pir, field)
        self._stopwatch.lap(Stage.MODEL)
        checked = self._navigation.update(epochs)
        self._stopwatch.lap(Stage.NAVIGATION)
        states, alarms = self._alarms.update(
            band["t_s"], rows, field, probabilities, interference, checked.findings
        )
        alarms = [self._explained(alarm, checked.findings, rows, pir, field) for alarm in alarms]
        notes = [Event(t_s=t_s, kind=EventKind.RECEIVER, evidence=note) for note in self.notes]
        self.notes.clear()
        events = (*alarms, *_further_evidence(checked.news, alarms), *epochs.events, *checked.events, *notes)
        block = Block(
            channels=rows,
            pir=pir,
            field=field,
            probabilities=probabilities,
            band=band,
            interference=interference,
            navigation=checked.residuals,
            states=states,
            events=tuple(self._dated(event, epochs) for event in events),
            findings=checked.findings,
        )
        self._stopwatch.lap(Stage.ALARM)
        return block

    def _explained(
        self, event: Event, findings: Sequence[Finding], rows: Records, pir: Records, field: Records
    ) -> Event:
        if event.kind is not EventKind.SPOOFING or any(found.t_s == event.t_s for found in findings):
            return event
        doubted = (rows["t_s"] == event.t_s) & np.isin(rows["PRN"], event.prns)
        leading = self._model.contributions(rows[doubted], pir[doubted], field[doubted])
        return dataclasses.replace(event, contributions=leading)

    def _dated(self, event: Event, epochs: Epochs) -> Event:
        began = self._first_sample_utc
        utc = began + timedelta(seconds=event.t_s) if began else datetime.now(UTC)
        return dataclasses.replace(
            event,
            utc=self._clock.arrivals.utc(event.t_s) if self._clock else utc,
            gps_time=epochs.gps_time and epochs.gps_time.shifted(event.t_s - float(epochs.band["t_s"][-1])),
        )


def _further_evidence(findings: Sequence[Finding], alarms: list[Event]) -> Iterator[Event]:
    """An alarm gives only what raised it."""
    for finding in findings:
        if not any(finding.evidence in alarm.evidence for alarm in alarms):
            evidence = f"further evidence of spoofing: {finding.evidence}"
            yield Event(t_s=finding.t_s, kind=EventKind.RECEIVER, prns=finding.prns, evidence=evidence)


class Pipeline:
    """`run` reads the source. A caller that reads it itself uses `feed` and `finish`."""

    def __init__(
        self,
        source: IqSource,
        model: ChannelModel,
        *,
        site: Site,
        threads: int | None,
        clock: ComputerClock | None = None,
        stopwatch: Stopwatch = IDLE_STOPWATCH,
    ) -> None:
        """A clip starts from its baseline, and with the site and the clock of its run."""
        with baseline_errors_named(source.name):
            if baseline := Baseline.carried_by(source):
                site, clock = baseline.site_under(site), clock or baseline.computer_clock()
        self.clock = clock
        self._reception = Reception(source, site, threads, stopwatch)
        self._judge = _Judge(model, source, site, clock, stopwatch)
        with baseline_errors_named(source.name):
            if baseline and (missing := restore(self.learners(), baseline.learnt)):
                self._judge.notes.append(
                    f"the clip may be judged wrongly: its baseline lacks {', '.join(missing)}"
                )
        self.settings: dict[str, Any] = dataclasses.asdict(source.sample_format) | {
            "baseband_rate_hz": self._reception.rate_hz,
            **_settings(source, model, site),
        }
        self.versions = _versions(model)

    @property
    def site(self) -> Site:
        return self._judge.site

    def learners(self) -> dict[str, object]:
        """By name, what a clip's baseline is taken from."""
        return self._judge.learners() | {EPHEMERIDES: self._reception.receiver.ephemerides}

    def run(self) -> Iterator[Block]:
        return map(self._judge, self._reception.run())

    def feed(self, raw: RawSamples) -> Iterator[Block]:
        return map(self._judge, self._reception.feed(raw))

    def finish(self) -> Iterator[Block]:
        return map(self._judge, self._reception.finish())


class ReducedPipeline:
    """For the epochs of another receiver. Without a `model`, it takes the one shipped for them."""

    def __init__(self, source: EpochSource, model: str | os.PathLike[str] | None, site: Site) -> None:
        if any(site.settings().values()):
            raise InputError(
                f"--position, --nav and --date need navigation data, and {source.name} has none."
            )
        channel_model = load_model(model or REDUCED_MODEL)
        self._source, self.judge = source, _Judge(channel_model, source, site)
        self.settings = _settings(source, channel_model, site) | {"observables": "gnss-sdr"}
        self.versions = _versions(channel_model)

    def run(self) -> Iterator[Block]:
        return map(self.judge, self._source.epochs())


def _settings(source: IqSource | EpochSource, model: ChannelModel, site: Site) -> dict[str, Any]:
    return {
        "source": os.fsencode(source.name).decode(errors="replace"),
        "first_sample_utc": source.first_sample_utc,
        **site.settings(),
        "pir_window_epochs": model.card.pir_window_epochs,
    }


def _versions(model: ChannelModel) -> dict[str, str]:
    return {"gnsswatch": __version__, "model": f"{model.card.name} {model.card.version}"}


def pipeline_for(
    source: IqSource | EpochSource, model: str | os.PathLike[str] | None, site: Site, threads: int | None
) -> Pipeline | ReducedPipeline:
    if isinstance(source, EpochSource):
        return ReducedPipeline(source, model, site)
    return Pipeline(source, load_model(model), site=site, threads=threads)


def load_model(folder: str | os.PathLike[str] | None) -> ChannelModel:
    if folder is not None and not Path(folder).is_dir():
        raise InputError(f"{folder} is not a model folder.")
    return ChannelModel(Path(folder or SHIPPED_MODEL))


def watch(
    source: IqSource | EpochSource,
    *,
    model: str | os.PathLike[str] | None = None,
    position: PositionLike | None = None,
    nav: str | os.PathLike[str] | None = None,
    date: DateLike | None = None,
    threads: int | None = None,
) -> Iterator[Block]:
    """Yield the epochs and events that `replay` would store, and store nothing. Raises `InputError`."""
    return pipeline_for(source, model, Site.of(position, nav, date), threads).run()
