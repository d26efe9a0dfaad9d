"""The shipped configuration of GNSS-SDR."""

from collections.abc import Mapping
from pathlib import Path

_SHIPPED = Path(__file__).with_name("gnss-sdr.conf")


def configuration(rate_hz: float, changes: Mapping[str, object]) -> str:
    """Its text, with these keys changed or added."""
    rates = dict.fromkeys(("GNSS-SDR.internal_fs_sps", "SignalSource.sampling_frequency"), round(rate_hz))
    waiting, lines = {**rates, **changes}, []
    for line in _SHIPPED.read_text("utf-8").splitlines():
        key = line.partition("=")[0]
        lines.append(f"{key}={waiting.pop(key)}" if key in waiting else line)
    return "\n".join([*lines, *(f"{key}={value}" for key, value in waiting.items())]) + "\n"
