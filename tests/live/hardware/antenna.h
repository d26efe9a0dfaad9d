// What both stand-in radios share: samples from a file, at a radio's pace, and a log of what they were told.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

namespace antenna {

using Clock = std::chrono::steady_clock;

constexpr double kBytesPerSecond = 8 * 2 * 2.048e6;  // eight times real time
constexpr long kLostBytes = 2 * 100100;

enum class Read { kSamples, kOverflow, kUnplugged, kSilence };

static long position = 0;
static bool has_overflowed = false, was_unplugged = false;
static Clock::time_point back_at;

static inline long setting(const char *name) {
  const char *text = std::getenv(name);
  return text ? std::atol(text) : -1;
}

static inline void note(const std::string &what, const std::string &value) {
  std::ofstream(std::getenv("RADIO_LOG"), std::ios::app) << what << " " << value << "\n";
}

static inline void note(const std::string &what, double value) { note(what, std::to_string(value)); }

static inline bool is_plugged_in() { return std::getenv("RADIO_SAMPLES") && Clock::now() >= back_at; }

static inline bool has_reached(const char *name, bool &has_happened) {
  if (has_happened || setting(name) < 0 || position < setting(name)) return false;
  position += kLostBytes;
  return has_happened = true;
}

// Sets `count` to the bytes that it read.
static inline Read read(void *out, size_t &count) {
  std::this_thread::sleep_for(std::chrono::duration<double>(count / kBytesPerSecond));
  if (has_reached("RADIO_OVERFLOW_AT", has_overflowed)) return Read::kOverflow;
  if (has_reached("RADIO_UNPLUG_AT", was_unplugged)) {
    back_at = Clock::now() + std::chrono::milliseconds(600);
    return Read::kUnplugged;
  }
  std::ifstream file(std::getenv("RADIO_SAMPLES"), std::ios::binary);
  count = file.seekg(position).read(static_cast<char *>(out), count).gcount();
  position += count;
  return count ? Read::kSamples : Read::kSilence;
}

}  // namespace antenna
