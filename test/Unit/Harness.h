// What the tests of the runtime's and the simulator's insides share.
#pragma once

#include "Programs.h"
#include "kernelfuse/Runtime/Binding.h"

#include <gtest/gtest.h>

namespace kernelfuse::testing {

// OnSimulator.cpp and OnGpu.cpp each define these.
Result<std::shared_ptr<Device>> openDevice();
std::shared_ptr<Executable> load(const std::shared_ptr<Device> &device, const std::string &source,
                                 const char *tuning = "");

/// gtest reports the exception as the test's failure.
inline void check(const Status &status) {
  if (!status.ok())
    throw std::runtime_error(status.describe());
}

template <typename T>
T take(Result<T> result) {
  check(result.getStatus());
  return std::move(*result);
}

inline bool mentions(const Status &status, std::string_view text) {
  return !status.ok() && status.describe().find(text) != std::string::npos;
}

/// A vector of i32 on a device.
struct Words {
  Words(Device &device, const std::vector<int32_t> &values)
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

} // namespace kernelfuse::testing
