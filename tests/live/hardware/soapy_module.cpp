// A SoapySDR module with two stand-in radios: one that answers as a HackRF does, and a plain one.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Errors.h>
#include <SoapySDR/Registry.hpp>
#include <algorithm>
#include <cstdint>
#include <map>

#include "antenna.h"

namespace {

class Radio : public SoapySDR::Device {
 public:
  explicit Radio(bool is_hackrf) : is_hackrf_(is_hackrf) { antenna::note("open", 0); }
  ~Radio() override { antenna::note("close", 0); }

  std::string getDriverKey() const override { return is_hackrf_ ? "HackRF" : "Plain"; }

  std::vector<std::string> getStreamFormats(int, size_t) const override {
    if (is_hackrf_) return {"CS8", "CS16", "CF32"};
    return {"CF32", "CS16"};
  }

  SoapySDR::ArgInfoList getSettingInfo() const override {
    SoapySDR::ArgInfo bias;
    bias.key = "bias_tx";
    return SoapySDR::ArgInfoList(is_hackrf_, bias);
  }

  void writeSetting(const std::string &key, const std::string &value) override { antenna::note(key, value); }

  std::vector<std::string> listGains(int, size_t) const override {
    if (is_hackrf_) return {"LNA", "AMP", "VGA"};
    return {"RF"};
  }

  SoapySDR::Range getGainRange(int, size_t, const std::string &name) const override {
    return {0, name == "AMP" ? 14.0 : name == "VGA" ? 62.0 : 40.0};
  }

  void setGain(int, size_t, const std::string &name, double gain) override {
    antenna::note(name, gains_[name] = gain);
  }

  double getGain(int, size_t, const std::string &name) const override { return gains_.at(name); }

  bool hasGainMode(int, size_t) const override { return !is_hackrf_; }
  void setGainMode(int, size_t, bool automatic) override { antenna::note("agc", automatic); }
  bool hasFrequencyCorrection(int, size_t) const override { return !is_hackrf_; }
  void setFrequencyCorrection(int, size_t, double ppm) override { antenna::note("ppm", ppm); }

  void setFrequency(int, size_t, double frequency, const SoapySDR::Kwargs &) override {
    antenna::note("frequency", frequency);
  }

  std::vector<double> listSampleRates(int, size_t) const override {
    if (is_hackrf_) return {1e6, 2e6, 4e6, 8e6};
    return {1.024e6, 2.048e6, 10e6};
  }

  void setSampleRate(int, size_t, double rate) override { antenna::note("rate", rate_ = rate); }
  double getSampleRate(int, size_t) const override { return rate_; }

  SoapySDR::Stream *setupStream(int direction, const std::string &format, const std::vector<size_t> &,
                                const SoapySDR::Kwargs &) override {
    if (direction != SOAPY_SDR_RX) std::abort();
    antenna::note("format", format_ = format);
    return reinterpret_cast<SoapySDR::Stream *>(this);
  }

  int activateStream(SoapySDR::Stream *, int, long long, size_t) override { return 0; }

  int readStream(SoapySDR::Stream *, void *const *buffers, size_t wanted, int &, long long &, long) override {
    std::vector<uint8_t> bytes(2 * std::min<size_t>(wanted, 30011));
    size_t count = bytes.size();
    switch (antenna::read(bytes.data(), count)) {
      case antenna::Read::kOverflow: return SOAPY_SDR_OVERFLOW;
      case antenna::Read::kUnplugged: return SOAPY_SDR_STREAM_ERROR;
      case antenna::Read::kSilence: return SOAPY_SDR_TIMEOUT;
      case antenna::Read::kSamples: break;
    }
    for (size_t n = 0; n < count; ++n) {
      if (format_ == "CS8") static_cast<int8_t *>(buffers[0])[n] = bytes[n] - 128;
      if (format_ == "CS16") static_cast<int16_t *>(buffers[0])[n] = (bytes[n] - 128) * 16;
    }
    return count / 2;
  }

 private:
  bool is_hackrf_;
  double rate_ = 0;
  std::string format_;
  std::map<std::string, double> gains_;
};

SoapySDR::KwargsList find(const SoapySDR::Kwargs &) { return SoapySDR::KwargsList(antenna::is_plugged_in()); }
SoapySDR::Device *make_hackrf(const SoapySDR::Kwargs &) { return new Radio(true); }
SoapySDR::Device *make_plain(const SoapySDR::Kwargs &) { return new Radio(false); }

SoapySDR::Registry hackrf("hackrf", &find, &make_hackrf, SOAPY_SDR_ABI_VERSION);
SoapySDR::Registry plain("plain", &find, &make_plain, SOAPY_SDR_ABI_VERSION);

}  // namespace
