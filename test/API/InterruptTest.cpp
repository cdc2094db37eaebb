// Work stops when the caller's check says so, and can then be done again.

#include "Harness.h"

namespace kernelfuse::testing {
namespace {

/// While it lives, the check fires at one of its calls.
struct Interrupter {
  explicit Interrupter(int calls) : left(calls) {
    kfSetInterruptCheck([](void *count) -> int { return (*static_cast<int *>(count))-- == 0; },
                        &left);
  }
  Interrupter(const Interrupter &) = delete;
  Interrupter &operator=(const Interrupter &) = delete;
  ~Interrupter() { kfSetInterruptCheck(nullptr, nullptr); }

  int left;
};

using Interrupts = OnDevice;

TEST_P(Interrupts, StopEachStageAndLeaveAllUsable) {
  constexpr int64_t length = 40'000;
  Branches operands(*device, length);
  std::optional<kf::Executable> executable;
  std::optional<kf::Binding> binding;
  int stops = 0;
  auto retry = [&](auto stage) {
    for (int calls = 0;; ++calls) {
      Interrupter interrupter(calls);
      try {
        stage();
        EXPECT_GE(interrupter.left, 0) << "the check has fired in vain";
        return;
      } catch (const kf::Error &error) {
        ASSERT_EQ(error.getStatus(), KfInterrupted) << error.what();
        ++stops;
      }
    }
  };
  retry([&] { executable.emplace(compile(branchesProgram, "", &*device), *device); });
  retry([&] { binding.emplace(operands.bind(*executable, length)); });
  for (int replay = 0; replay < 2; ++replay) {
    operands.down.clear();
    retry([&] { binding->launch(); });
    EXPECT_TRUE(operands.holds(length));
  }
  EXPECT_GT(stops, 3);
}

INSTANTIATE_TEST_SUITE_P(, Interrupts, onDevices({KfDeviceReference, KfDeviceCpu, KfDeviceSim}),
                         getDeviceName);

} // namespace
} // namespace kernelfuse::testing
