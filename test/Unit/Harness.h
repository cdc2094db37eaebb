// What the unit tests share: devices, tensors on them, and a sum to run.
#pragma once

#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Runtime/Binding.h"
#include "kernelfuse/Runtime/Cuda/CudaDevice.h"
#include "kernelfuse/Simulator/Simulator.h"

#include <gtest/gtest.h>

#include <numeric>

namespace kernelfuse::testing {

constexpr const char *sumProgram = R"(
func.func @sum(%x: tensor<?xi32>) -> tensor<?xi32> {
  %s = kernel.scan add %x axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  return %s : tensor<?xi32>
})";

/// A batch, whose arguments go through a table.
constexpr const char *twoSumsProgram = R"(
!T = tensor<?xi32>
func.func @sums(%x: !T, %y: !T) -> (!T, !T) {
  %s = kernel.scan add %x axis = 0 : (!T) -> !T
  %t = kernel.scan add %y axis = 0 : (!T) -> !T
  return %s, %t : !T, !T
})";

/// One element a thread and one warp a block, so that a few thousand elements make several groups.
constexpr TileOptions tinyTiles{32, 1};

/// gtest reports the exception as the test's failure.
inline void check(const Status &status) {
  if (!status.ok())
    throw std::runtime_error(status.getMessage());
}

template <typename T>
T take(Result<T> result) {
  check(result.getStatus());
  return std::move(*result);
}

inline bool mentions(const Status &status, std::string_view text) {
  return !status.ok() && status.getMessage().find(text) != std::string::npos;
}

inline std::shared_ptr<Executable> load(const std::shared_ptr<Device> &device,
                                        const std::string &source, TileOptions tiles = {}) {
  return take(Program::compile({"test.mlir", source},
                               {{}, take(getArchitectureName(*device)), 0, {}, tiles}))
      .load(device);
}

/// A vector of i32 on a device.
struct Integers {
  Integers(Device &device, const std::vector<int32_t> &values)
      : device(device), memory(take(device.allocate(values.size() * 4))),
        view{ElementType::I32, memory.get(), {std::ssize(values)}, {1}} {
    set(values);
  }
  void set(const std::vector<int32_t> &values) const {
    check(device.upload(view.data, values.data(), values.size() * 4));
  }
  std::vector<int32_t> get() const {
    std::vector<int32_t> values(view.shape[0]);
    check(device.download(values.data(), view.data, values.size() * 4));
    return values;
  }

  Device &device;
  Memory memory;
  Tensor view;
};

/// step, 2 * step, and so on.
inline std::vector<int32_t> multiples(size_t count, int32_t step = 1) {
  std::vector<int32_t> values(count, step);
  std::partial_sum(values.begin(), values.end(), values.begin());
  return values;
}

/// A test that runs on the device that its parameter names, and is skipped if there is none.
class OnDevice : public ::testing::TestWithParam<std::string> {
protected:
  void SetUp() override {
    Result<std::shared_ptr<Device>> opened =
        GetParam() == "cuda" ? openCudaDevice() : createSimulator(1);
    if (!opened.ok() && !std::getenv("KERNELFUSE_REQUIRE_GPU"))
      GTEST_SKIP() << "needs a GPU";
    device = take(std::move(opened));
  }
  void run(Binding &binding) const {
    check(binding.launch());
    check(device->synchronize(nullptr));
  }

  std::shared_ptr<Device> device;
};

inline std::string getDeviceName(const ::testing::TestParamInfo<std::string> &info) {
  return info.param;
}

} // namespace kernelfuse::testing
