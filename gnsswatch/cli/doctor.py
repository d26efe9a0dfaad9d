"""`gnsswatch doctor`."""

import dataclasses
import json
from typing import Annotated

from typer import Option

from gnsswatch.cli import flags
from gnsswatch.cli.replay import EXIT_STATUS, say
from gnsswatch.core.errors import InputError


def doctor(
    source: flags.Source,
    sample_format: flags.Format = None,
    rate: flags.Rate = None,
    intermediate: flags.If = None,
    invert: flags.Invert = False,
    start_s: flags.Start = 0.0,
    duration_s: Annotated[
        float, Option("--duration", metavar="S", max=600, help="Check this many seconds.")
    ] = 5.0,
    preset: flags.Preset = None,
    gain: flags.Gain = None,
    ppm: flags.Ppm = 0.0,
    bias: flags.Bias = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> int:
    """Check whether a radio or a recording is fit to monitor with, and say what to change.

    Exit status: 0 it is fit, 4 it has a fault, 2 bad input.
    """
    if source.startswith(flags.GNSS_SDR_SCHEME):
        raise InputError(f"{source} gives no samples to check. Name the radio that GNSS-SDR uses.")
    recording = flags.recording_flagged(
        sample_format, rate, intermediate, invert, start_s, duration_s, preset
    )
    radio = flags.radio_flagged(gain, ppm, bias)
    from gnsswatch.capture.sources import is_live, open_live
    from gnsswatch.monitor.doctor import FORMAT_VERSION, examine, take_excerpt
    from gnsswatch.monitor.signal_checks import Grade

    with open_live(source, recording, radio, speed=None if is_live(source) else float("inf")) as opened:
        excerpt = take_excerpt(opened, duration_s)
    checks = examine(excerpt, ppm_given=ppm if is_live(source) and not source.startswith("zmq") else None)
    is_fit = all(check.grade is not Grade.FAULT for check in checks)
    if as_json:
        rows = [dataclasses.asdict(check) for check in checks]
        say(json.dumps({"format_version": FORMAT_VERSION, "fit": is_fit, "checks": rows}))
    else:
        form = excerpt.sample_format
        say(f"{excerpt.duration_s:.3g} s of {form.datatype} at {form.sample_rate_hz / 1e6:g} Msps\n")
        for check in checks:
            say(f"{check.grade:<8} {check.name:<15} {check.finding}")
        if advice := [f"- {check.name}: {check.advice}" for check in checks if check.advice]:
            say("\n".join(["\nWhat to change:", *advice]))
        say("\nFit to monitor with." if is_fit else "\nNot fit to monitor with.")
    return 0 if is_fit else EXIT_STATUS["undecided"]
