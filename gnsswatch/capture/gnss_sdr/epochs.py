"""From what GNSS-SDR measures to the pipeline's epochs. What it does not give stays NaN.

It gives no noise floor, but each channel's prompt and C/N0 imply one. Their median over the channels is far
steadier than any one C/N0, and so lets a prompt show its level epoch by epoch.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnsswatch.core.arrays import Integers, Record, Records
from gnsswatch.core.constants import CODE_PERIOD_S, EPOCH_S, LIGHT_SPEED_MPS, PRN_COUNT
from gnsswatch.core.gpstime import GpsTime, wrap_week_s
from gnsswatch.core.jit import kernel, step
from gnsswatch.core.records import BAND, OBSERVATION, Epochs, unknown

MEASUREMENT = np.dtype(
    [
        ("lock", "i8"),  # changes with the lock; 0 where there is no measurement
        *[(name, "f8") for name in ("prompt_i", "prompt_q", "cn0_dbhz", "doppler_hz", "phase_cycles")],
        ("code_delay_s", "f8"),  # modulo a code period, from any origin
        ("tow_s", "f8"),
        ("rx_s", "f8"),
    ]
)
"""Arrays of these are shaped (epoch, PRN - 1)."""

CN0_SMOOTHING = 1 - (1 - 0.002) ** 20
"""The weight of one epoch in GNSS-SDR's C/N0, which it smooths in decibels every millisecond."""

_BLOCK_EPOCHS = 10
_COASTING_EPOCHS = 25  # GNSS-SDR sends nothing for 0.3 s whenever it sets its clock
_SETTLED_EPOCHS = 50
_SHARED_RISE_DB = 0.4  # noise seldom lifts the median of whole bits' prompts by more
_DROP_DB, _QUICK_EPOCHS, _WITNESSES, _SLIDING_EPOCHS = 1.2, 4, 4, 500
_CHANNEL = np.dtype(
    [
        *[(name, "i8") for name in ("lock", "epochs", "missed_epochs", "sliding_epochs")],
        *[(name, "f8") for name in ("power_db", "code_delay_s", "code_range_m", "first_cycles", "cycles")],
        *[(name, "f8") for name in ("prompt", "cn0_dbhz", "doppler_hz", "quick_rise_db")],
    ]
)
_UNKNOWN_ROW, _UNKNOWN_BAND = unknown(OBSERVATION), unknown(BAND)


class Output(NamedTuple):
    """How one of GNSS-SDR's outputs gives its measurements."""

    prompt_s: float
    """How long a prompt is summed for."""
    has_fine_phase: bool


UDP = Output(EPOCH_S, has_fine_phase=True)
# A dump has the prompt of a bit's last code period alone, and its phase in 32 bits.
DUMPS = Output(CODE_PERIOD_S, has_fine_phase=False)


def no_measurements(epochs: int) -> Records:
    return np.zeros((epochs, PRN_COUNT), MEASUREMENT)


class EpochMaker:
    def __init__(self, output: Output, start_s: float = 0.0) -> None:
        self._output, self._start_s = output, start_s
        self._channels = np.zeros(PRN_COUNT, _CHANNEL)
        self._epochs_done = 0

    def feed(self, measurements: Records) -> Iterator[Epochs]:
        for first in range(0, len(measurements), _BLOCK_EPOCHS):
            yield self._block(measurements[first : first + _BLOCK_EPOCHS])

    def _block(self, measurements: Records) -> Epochs:
        count = len(measurements)
        slots = np.flatnonzero(measurements["lock"].any(axis=0) | (self._channels["lock"] != 0))
        rows = _UNKNOWN_ROW.repeat(count * slots.size).reshape(count, slots.size)
        band = _UNKNOWN_BAND.repeat(count)
        band["t_s"] = self._start_s + (self._epochs_done + np.arange(1, count + 1)) * EPOCH_S
        _fill(self._channels, measurements, slots, self._output.prompt_s, rows, band)
        if not self._output.has_fine_phase:
            rows["phase_error_cycles"] = np.nan
        self._epochs_done += count
        times_s = rows["RX"][-1][np.isfinite(rows["RX"][-1])]
        gps_time = GpsTime(tow_s=float(times_s[0]), week_mod_1024=None, week=None) if times_s.size else None
        return Epochs(channels=rows, band=band, gps_time=gps_time)


@step
def _measure(channel: Record, measured: Record, row: Record) -> None:
    row.PIP, row.PQP, row.TCD = measured.prompt_i, measured.prompt_q, measured.doppler_hz
    channel.prompt, channel.cn0_dbhz = math.hypot(row.PIP, row.PQP), measured.cn0_dbhz
    power_db = 20 * math.log10(channel.prompt + 1e-30)
    if measured.lock != channel.lock:
        channel.lock, channel.epochs, channel.sliding_epochs = measured.lock, 0, 0
        channel.code_range_m, channel.first_cycles, channel.power_db = 0.0, measured.phase_cycles, power_db
    else:
        periods = (measured.code_delay_s - channel.code_delay_s) / CODE_PERIOD_S
        channel.code_range_m += (periods - round(periods)) * CODE_PERIOD_S * LIGHT_SPEED_MPS
        row.DO = (channel.cycles - measured.phase_cycles) / (EPOCH_S * (channel.missed_epochs + 1))
        channel.power_db += (power_db - channel.power_db) * max(CN0_SMOOTHING, 1 / (channel.epochs + 1))
    channel.quick_rise_db += (power_db - channel.power_db - channel.quick_rise_db) / _QUICK_EPOCHS
    channel.code_delay_s, channel.cycles = measured.code_delay_s, measured.phase_cycles
    # GNSS-SDR's quick loop follows a jump of phase within the epoch, so it shows in the carrier itself.
    row.phase_error_cycles = abs(row.DO - channel.doppler_hz) * EPOCH_S / 2
    channel.missed_epochs, channel.doppler_hz = 0, row.DO
    row.code_range_m, row.CP = channel.code_range_m, measured.phase_cycles - channel.first_cycles
    if channel.sliding_epochs:
        row.code_range_m = math.nan
    row.RX, row.TOW = measured.rx_s, measured.tow_s
    row.PD = LIGHT_SPEED_MPS * wrap_week_s(row.RX - row.TOW)
    row.locked = row.bit_synced = True


@step
def _follow(channel: Record, measured: Record, prn: int, row: Record) -> None:
    """Through a short gap the channel coasts: it keeps its last level, and is not `locked`."""
    channel.sliding_epochs = max(channel.sliding_epochs - 1, 0)
    if measured.lock:
        _measure(channel, measured, row)
    else:
        channel.missed_epochs += 1
        if channel.missed_epochs > _COASTING_EPOCHS:
            channel.lock = 0
    if channel.lock:
        row.PRN, row.lock_epochs, row.PC, row.CN0 = prn, channel.epochs, channel.prompt, channel.cn0_dbhz
        channel.epochs += 1


@kernel
def _fill(
    channels: Records, measurements: Records, slots: Integers, prompt_s: float, rows: Records, band: Records
) -> None:
    noisiness = (EPOCH_S / prompt_s) ** 0.4  # of a level in decibels, against a whole bit's
    for epoch in range(band.size):
        for column, slot in enumerate(slots):
            _follow(channels[slot], measurements[epoch, slot], slot + 1, rows[epoch, column])
        heard, unexplained_db = channels[channels["lock"] != 0], 0.0
        if heard.size:
            # The mean of a prompt's decibels is the signal's power, without the noise.
            floors_db = heard["power_db"] - heard["cn0_dbhz"] - 10 * math.log10(prompt_s)
            settled_db = floors_db[heard["epochs"] >= _SETTLED_EPOCHS]
            band[epoch].noise_floor_db = np.median(settled_db if settled_db.size else floors_db)
            rises_db = 20 * np.log10(heard["prompt"] + 1e-30) - heard["power_db"]
            # C/N0 lags, so a sudden rise of all prompts may be one of gain until C/N0 bears it out.
            unexplained_db = max(np.median(rises_db) - _SHARED_RISE_DB * noisiness, 0.0)
            # After a few lost samples all prompts drop, and the code loops slide over as if pushed.
            drops = np.count_nonzero(heard["quick_rise_db"] < -_DROP_DB)
            if drops >= max(_WITNESSES, 0.8 * heard.size):
                channels["sliding_epochs"][:] = _SLIDING_EPOCHS
        for row in rows[epoch]:
            row.t_s = band[epoch].t_s
            row.noise_floor = 10 ** ((band[epoch].noise_floor_db + unexplained_db) / 10)
            band[epoch].satellites += row.locked
