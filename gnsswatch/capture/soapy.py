"""A HackRF or any other radio, through SoapySDR's own Python binding."""

import contextlib
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from gnsswatch.capture.driver import GIVE_UP_S, POLL_S, Driver, LinkError, Sink
from gnsswatch.capture.options import RecordingOptions
from gnsswatch.capture.radio_options import Gain, RadioOptions, require_gain_within
from gnsswatch.capture.rtl_settings import DEFAULT_RATE_HZ as RTL_RATE_HZ
from gnsswatch.core.constants import EPOCH_S, L1_HZ
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import MIN_RATE_HZ, Datatype, SampleFormat

_STREAM_FORMATS = {
    Datatype.CI16_LE: "CS16",
    Datatype.CF32_LE: "CF32",
    Datatype.CI8: "CS8",
    Datatype.CU8: "CU8",
}
_DEFAULT_RATE_HZ = 4e6
_DEFAULT_GAIN_SHARE = 0.7
# HackRF; RTL-SDR and Airspy; SDRplay; bladeRF.
_BIAS_KEYS = ("bias_tx", "biastee", "biasT_ctrl", "biastee_rx")
_HACKRF_GAIN_DB = 70.0
_HACKRF_LNA_DB, _HACKRF_VGA_DB, _HACKRF_AMP_DB = 40, 62, 14


def _import_binding(module: str) -> Any:
    try:
        import SoapySDR
    except ImportError:
        raise InputError(
            "This radio needs SoapySDR's Python binding, which pip cannot install. "
            f"Run: sudo apt install python3-soapysdr soapysdr-module-{module} "
            "(and make the virtual environment with /usr/bin/python3 -m venv --system-site-packages), "
            f"or: conda install -c conda-forge soapysdr soapysdr-module-{module.replace('all', 'NAME')}"
        ) from None
    return SoapySDR


def hackrf_stages_db(gain_db: float) -> dict[str, float]:
    """The module's own split gives the LNA values off its steps, and turns on the fragile amplifier early."""
    require_gain_within(gain_db, 0, _HACKRF_LNA_DB + _HACKRF_VGA_DB + _HACKRF_AMP_DB, "a HackRF")
    amp_db = _HACKRF_AMP_DB if gain_db > _HACKRF_LNA_DB + _HACKRF_VGA_DB else 0
    lna_db = min(0.6 * gain_db // 8 * 8, _HACKRF_LNA_DB)
    return {"AMP": amp_db, "LNA": lna_db, "VGA": (gain_db - amp_db - lna_db) // 2 * 2}


class Soapy(Driver):
    settling_s = 0.2

    def __init__(self, name: str, arguments: str, options: RecordingOptions, radio: RadioOptions) -> None:
        self.name, self._options, self._radio = name, options, radio
        self._module = "hackrf" if "driver=hackrf" in arguments else "all"
        self._soapy = _import_binding(self._module)
        self._arguments = arguments
        self._channel = self._soapy.SOAPY_SDR_RX, 0
        self._device: Any = None
        self._bias_key: str | None = None
        self._gains_db: dict[str, float] = {}
        self.sample_format = self._open()

    def settings(self) -> dict[str, Any]:
        return {"gain_db": self._gains_db, "ppm": self._radio.ppm, "bias": self._radio.bias}

    def stream(self, sink: Sink) -> None:
        try:
            if self._device is None and self._open() != self.sample_format:
                raise LinkError("the radio that is there now has another rate or format")
            direction, channel = self._channel
            stream = self._device.setupStream(
                direction, _STREAM_FORMATS[self.sample_format.datatype], [channel]
            )
            try:
                if (status := self._device.activateStream(stream)) < 0:
                    raise LinkError(f"its stream did not start ({self._soapy.errToStr(status)})")
                self._read(stream, sink)
            finally:
                with contextlib.suppress(RuntimeError):
                    self._device.deactivateStream(stream)
                    self._device.closeStream(stream)
        except (RuntimeError, InputError) as error:
            raise LinkError(str(error).rstrip(".")) from None
        finally:
            self.close()

    def close(self) -> None:
        device, self._device = self._device, None
        if device is not None:
            with contextlib.suppress(RuntimeError):
                if self._bias_key:
                    device.writeSetting(self._bias_key, "false")
            with contextlib.suppress(RuntimeError):
                device.close()

    def _read(self, stream: Any, sink: Sink) -> None:
        count = math.ceil(self.sample_format.sample_rate_hz * EPOCH_S)
        room = np.empty(2 * count, self.sample_format.datatype.numpy_name)
        heard_s = time.monotonic()
        while not sink.stopping.is_set():
            status = self._device.readStream(stream, [room], count, timeoutUs=round(POLL_S * 1e6)).ret
            if status > 0:
                heard_s = time.monotonic()
                sink.deliver(room[: 2 * status].copy())
            elif time.monotonic() - heard_s > GIVE_UP_S:  # an unplugged HackRF only times out
                raise LinkError("it was unplugged, or has stopped sending")
            elif status in (self._soapy.SOAPY_SDR_OVERFLOW, self._soapy.SOAPY_SDR_CORRUPTION):
                sink.report_loss("the radio's driver dropped samples")
            elif status not in (0, self._soapy.SOAPY_SDR_TIMEOUT):
                raise LinkError(f"its stream failed ({self._soapy.errToStr(status)})")

    def _open(self) -> SampleFormat:
        try:
            # Given nothing that matches, SoapySDR makes a null device without complaint.
            if not self._soapy.Device.enumerate(self._arguments):
                raise LinkError(
                    "SoapySDR finds no such radio. Check the cable, and that its module is there "
                    f"(sudo apt install soapysdr-module-{self._module}); SoapySDRUtil --find lists the radios"
                )
            self._device = self._soapy.Device(self._arguments)
            return self._configure()
        except (RuntimeError, ValueError) as error:
            self.close()
            raise error if isinstance(error, InputError) else LinkError(str(error)) from None

    def _configure(self) -> SampleFormat:
        device, channel, options = self._device, self._channel, self._options
        is_hackrf = device.getDriverKey().lower() == "hackrf"
        datatype = self._choose_datatype(is_hackrf)
        asked = options.sample_format(
            datatype, self._default_rate_hz() if options.rate_hz is None else options.rate_hz
        )
        device.setSampleRate(*channel, asked.sample_rate_hz)
        # A radio that cannot correct its oscillator is tuned lower by as much, and its true rate is stated.
        clock_ratio = 1 + self._radio.ppm * 1e-6
        if device.hasFrequencyCorrection(*channel):
            device.setFrequencyCorrection(*channel, self._radio.ppm)
            clock_ratio = 1.0
        device.setFrequency(*channel, (L1_HZ - asked.if_hz) / clock_ratio)
        if device.hasGainMode(*channel):
            device.setGainMode(*channel, False)
        self._set_gain(self._radio.gain_db, is_hackrf)
        self._set_bias()
        return options.sample_format(datatype, device.getSampleRate(*channel) * clock_ratio)

    def _choose_datatype(self, is_hackrf: bool) -> Datatype:
        offered = self._device.getStreamFormats(*self._channel)
        usable = [datatype for datatype, name in _STREAM_FORMATS.items() if name in offered]
        wanted = self._options.format or (Datatype.CI8 if is_hackrf else next(iter(usable), Datatype.CF32_LE))
        if (datatype := Datatype.parse(wanted)) not in usable:
            raise InputError(f"{self.name} gives {', '.join(usable or offered)}, not {datatype}.")
        return datatype

    def _default_rate_hz(self) -> float:
        spans = self._device.getSampleRateRange(*self._channel)
        nearest_hz: list[float] = [min(max(_DEFAULT_RATE_HZ, one.minimum()), one.maximum()) for one in spans]
        if self._device.getDriverKey().lower() == "rtlsdr":  # at its highest rates it drops samples
            return RTL_RATE_HZ
        usable_hz = [rate_hz for rate_hz in nearest_hz if rate_hz >= MIN_RATE_HZ]
        return min(usable_hz, key=lambda rate_hz: abs(rate_hz - _DEFAULT_RATE_HZ), default=_DEFAULT_RATE_HZ)

    def _set_gain(self, gain: Gain | None, is_hackrf: bool) -> None:
        device, channel = self._device, self._channel
        stages_db, total_db = (dict(gain), None) if isinstance(gain, Mapping) else ({}, gain)
        if is_hackrf:
            stages_db = hackrf_stages_db(_HACKRF_GAIN_DB if total_db is None else total_db) | stages_db
        else:
            span = device.getGainRange(*channel)
            if total_db is None:
                total_db = span.minimum() + round(_DEFAULT_GAIN_SHARE * (span.maximum() - span.minimum()))
            require_gain_within(total_db, span.minimum(), span.maximum(), self.name)
            device.setGain(*channel, float(total_db))
        names = device.listGains(*channel)
        for name, gain_db in stages_db.items():
            if name not in names:
                raise InputError(
                    f"{self.name} has no gain named {name}. It has {', '.join(names) or 'none'}."
                )
            span = device.getGainRange(*channel, name)
            require_gain_within(gain_db, span.minimum(), span.maximum(), name)
            device.setGain(*channel, name, float(gain_db))
        self._gains_db = {name: device.getGain(*channel, name) for name in names}

    def _set_bias(self) -> None:
        keys = [setting.key for setting in self._device.getSettingInfo()]
        self._bias_key = next((key for key in _BIAS_KEYS if key in keys), None)
        if self._bias_key:
            self._device.writeSetting(self._bias_key, "true" if self._radio.bias else "false")
        elif self._radio.bias:
            raise InputError(f"{self.name} has no bias setting. Power the antenna with a bias tee.")
