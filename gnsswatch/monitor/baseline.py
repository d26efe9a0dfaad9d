"""What a clip carries besides its samples: all that the run knew when the clip began."""

import contextlib
import dataclasses
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Self

import msgspec
import numpy as np

from gnsswatch.capture.rinex import NavigationFile
from gnsswatch.capture.site import Site
from gnsswatch.core.atmosphere import Ionosphere
from gnsswatch.core.clock import Arrivals, ComputerClock, Stamp
from gnsswatch.core.errors import InputError
from gnsswatch.core.geodesy import Position
from gnsswatch.core.navigation import is_an_orbit
from gnsswatch.core.orbits import EPHEMERIS
from gnsswatch.core.samples import IqSource
from gnsswatch.monitor.learnt import plain, restore

FORMAT_VERSION = 2


@contextlib.contextmanager
def baseline_errors_named(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, msgspec.MsgspecError) as error:
        raise InputError(
            f"{name}: its baseline cannot be used ({str(error).rstrip('.')}). "
            "Take gnsswatch:baseline out of its metadata to judge the samples alone."
        ) from None


class _Nav(msgspec.Struct, frozen=True):
    name: str
    ephemerides: dict[str, list[float]]
    ionosphere: Ionosphere

    def file(self) -> NavigationFile:
        records = np.zeros(len(self.ephemerides.get("prn", ())), EPHEMERIS)
        if restore({"ephemerides": records}, {"ephemerides": self.ephemerides}) or not records.size:
            raise ValueError("its navigation file is incomplete")
        if not all(is_an_orbit(np.asarray(record)) for record in records):
            raise ValueError("its navigation file holds what is no orbit")
        return NavigationFile(name=self.name, ephemerides=records, ionosphere=self.ionosphere)


class _Clock(msgspec.Struct, frozen=True):
    is_trusted: bool
    max_backlog_s: float
    arrivals: list[Stamp]


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    position: Position | None
    date: datetime | None
    nav: _Nav | None
    clock: _Clock | None
    learnt: dict[str, Any]

    @classmethod
    def of(cls, site: Site, clock: ComputerClock | None, learnt: dict[str, Any]) -> Self:
        """`learnt` is a `snapshot`."""
        nav = site.nav
        return cls(
            position=site.position,
            date=site.date,
            nav=_Nav(nav.name, plain(nav.ephemerides), nav.ionosphere) if nav else None,
            clock=_Clock(clock.is_trusted, clock.max_backlog_s, list(clock.arrivals.stamps))
            if clock
            else None,
            learnt=plain(learnt),
        )

    @classmethod
    def carried_by(cls, source: IqSource) -> Self | None:
        """Raises `ValueError`."""
        if (saved := getattr(source, "baseline", None)) is None:
            return None
        if (found := msgspec.convert(saved, dict[str, Any]).get("format_version")) not in (1, FORMAT_VERSION):
            raise ValueError(f"it has format version {found}, and this gnsswatch reads 1 to {FORMAT_VERSION}")
        baseline = msgspec.convert(saved, cls)
        if found == 1:
            with contextlib.suppress(KeyError):  # what else it lacks is reported when it is restored
                baseline.learnt["field"]["tuner"]["held_agreed_sigmas"] = [0.0]
        return baseline

    def site_under(self, given: Site) -> Site:
        """What the user gives now counts for more than what the run was told."""
        return dataclasses.replace(
            given,
            position=given.position or self.position,
            date=given.date or self.date,
            nav=given.nav or (self.nav.file() if self.nav else None),
        )

    def computer_clock(self) -> ComputerClock | None:
        if not (self.clock and self.clock.arrivals):
            return None
        return ComputerClock(Arrivals(self.clock.arrivals), self.clock.is_trusted, self.clock.max_backlog_s)
