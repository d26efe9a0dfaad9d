"""`gnsswatch acquire`."""

import dataclasses
import json
import sys
from typing import Annotated

from typer import Option

from gnsswatch.cli import flags
from gnsswatch.cli.replay import EXIT_STATUS


def acquire(
    file: flags.File,
    sample_format: flags.Format = None,
    rate: flags.Rate = None,
    intermediate: flags.If = None,
    invert: flags.Invert = False,
    start_s: flags.Start = 0.0,
    duration_s: flags.Duration = None,
    preset: flags.Preset = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> int:
    """List the satellites in the first 0.2 s of a recording.

    Exit status: 0 some were found, 4 none, 2 bad input.
    """
    source = flags.open_flagged(file, sample_format, rate, intermediate, invert, start_s, duration_s, preset)
    from gnsswatch.monitor.opening import read_opening
    from gnsswatch.receiver.one_shot import oscillator_error_ppm

    opening = read_opening(source)
    satellites = opening.satellites()
    if not satellites:
        print(f"{source.name}: {opening.explain_silence()}", file=sys.stderr)
    error_ppm = round(oscillator_error_ppm(satellites), 1) if satellites else None
    if as_json:
        rows = [{name: round(value, 2) for name, value in dataclasses.asdict(s).items()} for s in satellites]
        print(json.dumps({"satellites": rows, "oscillator_ppm": error_ppm}))
    elif satellites:
        print("PRN  Doppler (Hz)  Code start (samples)  C/N0 (dB-Hz)")
        for s in satellites:
            print(f"{s.prn:3d}  {s.doppler_hz:12.0f}  {s.code_start_samples:20.1f}  {s.cn0_dbhz:12.1f}")
        print(f"Oscillator error: {error_ppm:+.1f} ppm, give or take 1 for the satellites' own Doppler.")
    return 0 if satellites else EXIT_STATUS["undecided"]
