// What the tests of the C API share. They run against a real GPU and against the stand-in driver.
#pragma once

#include "Programs.h"
#include "kernelfuse/kernelfuse.hpp"

#include <gmock/gmock.h>

#include <optional>

namespace kernelfuse::testing {

using ::testing::HasSubstr;
using Values = std::vector<int32_t>;

constexpr DLDataType i32{kDLInt, 32, 1};

// RealGpu.cpp and StandInGpu.cpp each define these.
bool isRealGpu();
std::shared_ptr<void> createStream();
int64_t getUsedGpuBytes();
/// Before the program's kernels are loaded.
void announce(const std::string &source, const char *tuning);

inline kf::Program compile(const std::string &source, const char *tuning = "",
                           const kf::Device *device = nullptr,
                           const char *architectures = nullptr) {
  auto options = kf::defaults<KfCompileOptions>();
  options.device = device ? device->get() : nullptr;
  options.tuning = tuning;
  options.architectures = architectures;
  kf::Program program = kf::Program::compile(source, options, "test.mlir");
  announce(source, tuning);
  return program;
}

/// The message of work that must fail with the status.
template <typename Work>
std::string errorOf(Work work, KfStatus status = KfInvalidInput) {
  try {
    work();
  } catch (const kf::Error &error) {
    EXPECT_EQ(error.getStatus(), status) << error.what();
    return error.what();
  }
  return "no error";
}

/// A vector of i32 on a device.
struct Integers {
  Integers(const kf::Device &device, const Values &values)
      : device(device), memory(device.allocate(values.size() * 4)),
        view{memory.get(), device.getPlace(), i32, {std::ssize(values)}} {
    set(values);
  }
  Integers(const kf::Device &device, size_t count, int32_t value = 0)
      : Integers(device, Values(count, value)) {}

  void set(const Values &values) const {
    device.upload(view.data, values.data(), values.size() * 4);
  }
  void clear() const { set(Values(view.shape[0])); }
  Values get() const { return get(view.shape[0]); }
  Values get(int64_t count) const {
    Values values(count);
    device.download(values.data(), view.data, values.size() * 4);
    return values;
  }
  kf::Tensor slice(int64_t offset, kf::Shape shape, kf::Shape strides = {}) const {
    return {static_cast<int32_t *>(view.data) + offset, view.device, i32, std::move(shape),
            std::move(strides)};
  }
  kf::Tensor first(int64_t count) const { return slice(0, {count}); }
  operator DLTensor() const { return view; }

  const kf::Device &device;
  std::shared_ptr<void> memory;
  kf::Tensor view;
};

inline DLTensor scalar(int32_t &value) {
  return {&value, {kDLCPU, 0}, 0, i32, nullptr, nullptr, 0};
}

/// The operands of `branchesProgram`, for lengths up to `most`.
struct Branches {
  Branches(const kf::Device &device, size_t most)
      : x(device, most, 1), y(device, most, 6), down(device, most), flipped(device, most) {}

  kf::Binding bind(const kf::Executable &executable, int64_t length, int32_t k = 0) const {
    return {executable, {x.first(length), y, scalar(k)}, {down.first(length), flipped}};
  }
  void update(kf::Binding &binding, int64_t length, int32_t k) const {
    binding.update({x.first(length), y, scalar(k)}, {down.first(length), flipped});
  }
  bool holds(int64_t length, int32_t k = 0) const {
    Values wanted(length);
    std::iota(wanted.rbegin(), wanted.rend(), k + 1);
    return down.get(length) == wanted && flipped.get() == Values(flipped.view.shape[0], 6 ^ 5);
  }

  Integers x, y, down, flipped;
};

/// A test that runs on the device that is its parameter, and is skipped if there is none.
class OnDevice : public ::testing::TestWithParam<KfDeviceKind> {
protected:
  void SetUp() override {
    try {
      device.emplace(GetParam());
    } catch (const kf::Error &error) {
      if (error.getStatus() != KfUnavailable || std::getenv("KERNELFUSE_REQUIRE_GPU"))
        throw;
      GTEST_SKIP() << "needs a GPU";
    }
  }
  kf::Executable load(const std::string &source, const char *tuning = "") const {
    return {compile(source, tuning, &*device), *device};
  }
  void run(kf::Binding &binding) const {
    binding.launch();
    device->synchronize();
  }

  std::optional<kf::Device> device;
};

inline std::string getDeviceName(const ::testing::TestParamInfo<KfDeviceKind> &info) {
  return std::array{"auto", "cuda", "sim", "cpu", "reference"}[info.param];
}

/// The stand-in is here for the device cuda alone.
inline auto onDevices(std::vector<KfDeviceKind> kinds) {
  std::erase_if(kinds, [](KfDeviceKind kind) { return !isRealGpu() && kind != KfDeviceCuda; });
  return ::testing::ValuesIn(kinds);
}

} // namespace kernelfuse::testing
