// How long each stage of a compilation has taken.
#pragma once

#include "kernelfuse/Support/Status.h"

#include <array>
#include <chrono>
#include <utility>

namespace kernelfuse {

enum class Stage { Read, Plan, Lower, Optimize, Emit, Assemble };

class StageTimes {
public:
  void start() { last = Clock::now(); }
  /// Gives the stage the time since the last call.
  void finish(Stage stage) {
    Clock::time_point now = Clock::now();
    times[static_cast<size_t>(stage)] += now - std::exchange(last, now);
  }

  void operator+=(const StageTimes &other) {
    for (size_t i = 0; i < times.size(); ++i)
      times[i] += other.times[i];
  }

  /// In milliseconds, written so that no locale changes them.
  std::string toJson() const {
    std::string text;
    for (size_t i = 0; i < times.size(); ++i)
      text += concatenate(i == 0 ? "{\"" : ", \"", names[i],
                          "\": ", times[i] / std::chrono::microseconds(1), "e-3");
    return text + "}\n";
  }

private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::array names{"read", "plan", "lower", "optimize", "emit", "assemble"};

  Clock::time_point last;
  std::array<Clock::duration, names.size()> times{};
};

} // namespace kernelfuse
