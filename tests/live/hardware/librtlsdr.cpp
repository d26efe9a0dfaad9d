// Stands in for librtlsdr and its dongle, with the return values of the real library.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "antenna.h"

namespace {

struct Dongle {
  int ppm = 0, gain = 0;
  bool is_lost = false;
  std::atomic<bool> is_streaming{false}, is_cancelled{false};
};

int told(Dongle *dongle, const char *what, double value) {
  if (dongle->is_lost) return -4;
  antenna::note(what, value);
  return 0;
}

}  // namespace

#define SETTER(name) \
  int rtlsdr_set_##name(Dongle *dongle, int value) { return told(dongle, #name, value); }
// pyrtlsdr looks these up as it is imported.
#define UNUSED(name) \
  int rtlsdr_##name() { std::abort(); }

extern "C" {

SETTER(center_freq) SETTER(sample_rate) SETTER(tuner_gain_mode) SETTER(agc_mode) SETTER(bias_tee)
SETTER(testmode) SETTER(dithering)

UNUSED(get_device_name) UNUSED(get_device_usb_strings) UNUSED(get_index_by_serial) UNUSED(get_center_freq)
UNUSED(get_freq_correction) UNUSED(get_tuner_type) UNUSED(set_direct_sampling) UNUSED(set_gpio_output)
UNUSED(set_gpio_input) UNUSED(set_gpio_bit) UNUSED(get_gpio_bit) UNUSED(set_gpio_byte) UNUSED(get_gpio_byte)
UNUSED(set_gpio_status) UNUSED(get_sample_rate) UNUSED(read_sync) UNUSED(wait_async) UNUSED(set_xtal_freq)
UNUSED(get_xtal_freq)

uint32_t rtlsdr_get_device_count() { return antenna::is_plugged_in(); }

int rtlsdr_open(Dongle **dongle, uint32_t index) {
  if (index >= rtlsdr_get_device_count()) return -1;
  if (antenna::setting("RADIO_USB_ERROR") > 0) return -antenna::setting("RADIO_USB_ERROR");
  return told(*dongle = new Dongle, "open", index);
}

int rtlsdr_close(Dongle *dongle) {
  if (dongle->is_streaming) std::abort();
  antenna::note("close", 0);
  delete dongle;
  return 0;
}

int rtlsdr_reset_buffer(Dongle *) { return 0; }

int rtlsdr_set_freq_correction(Dongle *dongle, int ppm) {
  return dongle->ppm == ppm ? -2 : told(dongle, "ppm", dongle->ppm = ppm);
}

int rtlsdr_get_tuner_gains(Dongle *, int *gains) {
  const int steps[] = {0, 197, 297, 402, 496};
  std::copy(steps, steps + 5, gains);
  return 5;
}

int rtlsdr_set_tuner_gain(Dongle *dongle, int gain) { return told(dongle, "tuner_gain", dongle->gain = gain); }

int rtlsdr_get_tuner_gain(Dongle *dongle) { return dongle->gain; }

int rtlsdr_read_async(Dongle *dongle, void (*take)(unsigned char *, uint32_t, void *), void *context,
                      uint32_t, uint32_t transfer_bytes) {
  std::vector<unsigned char> transfer(transfer_bytes && transfer_bytes % 512 == 0 ? transfer_bytes : 1 << 18);
  dongle->is_streaming = true;
  while (!dongle->is_cancelled && !dongle->is_lost) {
    size_t count = transfer.size();
    const antenna::Read result = antenna::read(transfer.data(), count);
    if (result == antenna::Read::kSamples) take(transfer.data(), count, context);
    dongle->is_lost = result == antenna::Read::kUnplugged;  // an overflow goes unreported
  }
  dongle->is_streaming = false;
  return dongle->is_lost ? -5 : 0;
}

int rtlsdr_cancel_async(Dongle *dongle) {
  return dongle->is_streaming && !dongle->is_cancelled.exchange(true) ? 0 : -2;
}
}
