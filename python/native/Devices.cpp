// Devices, and memory that belongs to no library which the package knows.

#include "Devices.h"

#include "Gate.h"
#include "Runner.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace kernelfuse::python {

/// They last as long as the device.
static Flags allocateFlags(const kf::Device &device, size_t count) {
  void *memory = nullptr;
  {
    Work work;
    kf::call(kfDeviceAllocateHost, device.get(), count * sizeof(int64_t), &memory);
  }
  std::fill_n(static_cast<int64_t *>(memory), count, 0);
  return Flags(memory, {count});
}

namespace {
struct Allocation {
  Allocation(const kf::Device &device, size_t bytes) {
    Work work;
    memory = device.allocate(bytes);
  }
  std::shared_ptr<void> memory;
};

/// Keeps another library's memory.
struct Held {
  Memory memory;
};

/// DLPack's numbers: the type's code and bits, the kind of device and its ordinal.
using Kinds = std::tuple<uint8_t, uint8_t, int32_t, int32_t>;
} // namespace

static auto describe(nb::handle capsule) {
  auto memory = nb::cast<Memory>(capsule, /*convert=*/false);
  kf::Shape shape(memory.shape_ptr(), memory.shape_ptr() + memory.ndim()), strides;
  for (size_t d = 0; d < memory.ndim(); ++d)
    strides.push_back(getStride(memory, d));
  return std::tuple(Kinds(memory.dtype().code, memory.dtype().lanes == 1 ? memory.dtype().bits : 0,
                          memory.device_type(), memory.device_id()),
                    reinterpret_cast<uintptr_t>(memory.data()), shape, strides, Held{memory});
}

static nb::ndarray<nb::array_api> view(nb::handle owner, Kinds kinds, uintptr_t address,
                                       const std::vector<size_t> &shape, const kf::Shape &strides) {
  if (shape.size() != strides.size())
    throw nb::value_error("a view needs a stride for each size");
  auto [code, bits, deviceType, ordinal] = kinds;
  return {reinterpret_cast<void *>(address),
          shape.size(),
          shape.data(),
          owner,
          strides.data(),
          {code, bits, 1},
          deviceType,
          ordinal};
}

void defineDevices(nb::module_ &module) {
  nb::enum_<KfDeviceKind>(module, "DeviceKind")
      .value("CUDA", KfDeviceCuda)
      .value("SIM", KfDeviceSim)
      .value("CPU", KfDeviceCpu)
      .value("REFERENCE", KfDeviceReference);
  nb::class_<kf::Device>(module, "Device")
      .def(nb::init<KfDeviceKind, int32_t>())
      .def("allocate_flags", allocateFlags, nb::rv_policy::reference)
      .def("synchronize", [](const kf::Device &device, uintptr_t stream) {
        Work work;
        device.synchronize(reinterpret_cast<KfStream>(stream));
      });
  nb::class_<Allocation>(module, "Allocation")
      .def(nb::init<const kf::Device &, size_t>(), nb::keep_alive<1, 2>())
      .def_prop_ro("address", [](const Allocation &own) {
        return reinterpret_cast<uintptr_t>(own.memory.get());
      });
  const nb::class_<Held> held(module, "Held");
  module.def("describe", describe);
  module.def("view", view, nb::rv_policy::reference);
}

} // namespace kernelfuse::python
