"""An RTL-SDR on this computer, through pyrtlsdr."""

import contextlib
import dataclasses
import threading
import time
from typing import Any

import numpy as np

from gnsswatch.capture.driver import GIVE_UP_S, POLL_S, Driver, LinkError, Sink
from gnsswatch.capture.rtl_settings import RtlSettings
from gnsswatch.core.errors import InputError

# 16 ms each at 2.048 Msps, and a second in all. librtlsdr's own 64 ms would use up the time to a verdict.
_TRANSFER_BYTES, _TRANSFERS = 1 << 16, 64
_ADVICE = {
    -3: "this user may not open it. Install the udev rules of the rtl-sdr package, and plug it in again",
    -6: "it is busy. Stop the program that has it, or unload the kernel's dvb_usb_rtl28xxu",
}


def _import_driver() -> Any:
    try:
        import rtlsdr
    except (ImportError, AttributeError) as error:  # the second, with a librtlsdr that lacks a function
        raise InputError(
            f"An RTL-SDR needs pyrtlsdr with its own librtlsdr ({error}). Run: pip install 'pyrtlsdr[lib]'"
        ) from None
    return rtlsdr


class RtlUsb(Driver):
    settling_s = 0.2

    def __init__(self, name: str, index: int, settings: RtlSettings) -> None:
        self.name, self.sample_format = name, settings.sample_format
        self._index, self._settings = index, settings
        self._rtlsdr = _import_driver()
        self._dongle: Any = None
        self._heard_s = 0.0
        self._open()

    def settings(self) -> dict[str, Any]:
        return self._settings.summary()

    def stream(self, sink: Sink) -> None:
        if self._dongle is None:
            self._open()

        def take(transfer: Any, _: object) -> None:
            self._heard_s = time.monotonic()
            sink.deliver(np.frombuffer(transfer, np.uint8).copy())

        self._heard_s, has_returned = time.monotonic(), threading.Event()
        watchdog = threading.Thread(target=self._cancel_when_due, args=(sink, has_returned), daemon=True)
        watchdog.start()
        try:
            # After an unplugging, librtlsdr returns with or without an error.
            with contextlib.suppress(OSError):
                self._dongle.read_bytes_async(take, _TRANSFER_BYTES)
        finally:
            has_returned.set()
            watchdog.join()
            self.close()
        if not sink.stopping.is_set():
            raise LinkError("it was unplugged, or has stopped sending")

    def close(self) -> None:
        dongle, self._dongle = self._dongle, None
        if dongle is not None:
            with contextlib.suppress(OSError):  # it outlives the program otherwise
                dongle.set_bias_tee(False)
            self._rtlsdr.RtlSdr.close(dongle)

    def _open(self) -> None:
        settings = self._settings
        if (count := self._rtlsdr.librtlsdr.rtlsdr_get_device_count()) <= self._index:
            raise LinkError(
                f"there are only {count}, counted from 0" if count else "no RTL-SDR is plugged in"
            )
        try:
            self._dongle = dongle = self._rtlsdr.RtlSdr(self._index)
            # pyrtlsdr frees the device in whichever thread meets an error, while the other may be using it.
            dongle.close = lambda: None
            dongle.DEFAULT_ASYNC_BUF_NUMBER = _TRANSFERS
            dongle.set_sample_rate(settings.asked_rate_hz)
            if settings.ppm:  # librtlsdr refuses the value that it already has
                dongle.set_freq_correction(settings.ppm)
            dongle.set_center_freq(settings.centre_hz)
            dongle.set_agc_mode(False)
            dongle.set_gain(settings.gain_db)
            dongle.set_bias_tee(settings.bias)
            self._settings = dataclasses.replace(settings, gain_db=dongle.get_gain())
        except OSError as error:
            self.close()
            raise LinkError(_ADVICE.get(error.errno or 0, str(error))) from None

    def _cancel_when_due(self, sink: Sink, has_returned: threading.Event) -> None:
        while not has_returned.wait(POLL_S):
            if sink.stopping.is_set() or time.monotonic() - self._heard_s > GIVE_UP_S:
                with contextlib.suppress(OSError):
                    self._dongle.cancel_read_async()
