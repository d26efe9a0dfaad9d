"""`gnsswatch monitor`."""

import contextlib
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gnsswatch.cli import flags
from gnsswatch.cli.replay import EXIT_STATUS, say, say_verdict
from gnsswatch.cli.stopping import StopRequest

if TYPE_CHECKING:
    from gnsswatch.monitor.observer import Observer


def monitor(
    source: flags.Source,
    out: flags.RunOut,
    sample_format: flags.Format = None,
    rate: flags.Rate = None,
    intermediate: flags.If = None,
    invert: flags.Invert = False,
    start_s: flags.Start = 0.0,
    duration_s: flags.Duration = None,
    preset: flags.Preset = None,
    gain: flags.Gain = None,
    ppm: flags.Ppm = 0.0,
    bias: flags.Bias = False,
    speed: Annotated[
        float | None, Option(metavar="X", help="Play a file at this many times real time, or at inf.")
    ] = None,
    position: flags.SitePosition = None,
    nav: flags.Nav = None,
    date: flags.Date = None,
    trust_clock: Annotated[
        bool, Option("--trust-clock", help="This computer's clock is right: another GPS time is an alarm.")
    ] = False,
    model: flags.Model = None,
    web: Annotated[
        str | None,
        Option(metavar="[HOST:]PORT", help="Serve the dashboard and /metrics, by default on loopback."),
    ] = None,
    publish: Annotated[
        str | None,
        Option(metavar="ENDPOINT", help="Send events and epochs over ZeroMQ: a port, or tcp://..."),
    ] = None,
    share_iq: Annotated[
        str | None, Option(metavar="ENDPOINT", help="Send the samples over ZeroMQ, as GNSS-SDR takes them.")
    ] = None,
    record: Annotated[bool, Option("--record", help="Keep all the IQ, as SigMF.")] = False,
    no_clips: Annotated[bool, Option("--no-clips", help="Do not save the IQ around each alarm.")] = False,
    thin: Annotated[bool, Option("--thin", help="Of quiet stretches, keep one epoch a second.")] = False,
    quota: Annotated[
        str | None, Option(metavar="SIZE", help="Store no more than this, such as 20G. Nothing is deleted.")
    ] = None,
    threads: flags.Threads = None,
    no_report: flags.NoReport = False,
) -> int:
    """Watch a radio or a stream until stopped, and write a run folder.

    Exit status: 0 authentic, 3 an alarm was raised, 4 undecided, 2 bad input, 1 a failure.
    """
    with StopRequest() as stop, contextlib.ExitStack() as opened:
        from gnsswatch.capture.sources import open_live
        from gnsswatch.monitor.iq_feed import IqFeed
        from gnsswatch.monitor.live import Feed, supervise
        from gnsswatch.monitor.options import MonitorOptions
        from gnsswatch.monitor.pipeline import load_model
        from gnsswatch.store.disk import parse_size

        site = flags.site_flagged(position, nav, date)
        recording = flags.recording_flagged(
            sample_format, rate, intermediate, invert, start_s, duration_s, preset
        )
        options = MonitorOptions(
            publish=publish,
            share_iq=share_iq,
            record=record,
            clips=not no_clips,
            thin=thin,
            quota_bytes=None if quota is None else parse_size(quota),
            trust_clock=trust_clock,
            report=not no_report,
        )
        radio = flags.radio_flagged(gain, ppm, bias)
        if source.startswith(flags.GNSS_SDR_SCHEME):
            from gnsswatch.capture.gnss_sdr.udp import open_observables
            from gnsswatch.monitor.observables_feed import ObservablesFeed

            observables = opened.enter_context(open_observables(source, recording, radio))
            feed: Feed = ObservablesFeed(observables, model, site, options)
        else:
            live = opened.enter_context(open_live(source, recording, radio, speed=speed))
            feed = IqFeed(live, load_model(model), site, options, threads)
        summary = supervise(feed, out, options, _observers(opened, web), lambda: stop.is_requested)
    say_verdict(summary, out, report=options.report)
    return EXIT_STATUS[summary.verdict]


def _observers(opened: contextlib.ExitStack, web: str | None) -> list["Observer"]:
    """The views. `opened` closes what they open."""
    from gnsswatch.monitor.view.terminal import terminal_view

    if web is None:
        return [terminal_view()]
    from gnsswatch.monitor.view.web import Dashboard

    dashboard = opened.enter_context(contextlib.closing(Dashboard(web)))
    reach = " It has no password, and anyone who can reach this computer can read it." * dashboard.is_public
    say(note := f"Dashboard: {dashboard.url}{reach}")
    return [terminal_view(note=note), dashboard]
