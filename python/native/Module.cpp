// kernelfuse._native: as much of the C API as the package needs, with one call for a launch.

#include "Gate.h"
#include "Preparation.h"
#include "Runner.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace kernelfuse::python;

static kf::Program compile(const std::string &source, const kf::Device &device,
                           const nb::bytes &cacheDirectory) {
  auto options = kf::defaults<KfCompileOptions>();
  options.device = device.get();
  options.cacheDirectory = cacheDirectory.c_str();
  Work work;
  return kf::Program::compile(source, options, "<traced>");
}

static nb::bytes emit(const kf::Program &program, KfOutputKind kind) {
  std::string text;
  {
    Work work;
    text = program.emit(kind);
  }
  return nb::bytes(text.data(), text.size());
}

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

static void translate(const std::exception_ptr &thrown, void *) {
  try {
    std::rethrow_exception(thrown);
  } catch (const kf::Error &error) {
    std::string_view text = error.what();
    nb::object message = nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
    nb::object kind = nb::module_::import_("kernelfuse._errors").attr("Error");
    PyErr_SetObject(kind.ptr(), message.attr("rstrip")().ptr());
  }
}

// NOLINTNEXTLINE: the macro's own code.
NB_MODULE(_native, module) {
  // Programs live in caches until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  installGate();
  module.attr("VERSION") = kfGetVersion();

  nb::enum_<KfDeviceKind>(module, "DeviceKind")
      .value("CUDA", KfDeviceCuda)
      .value("SIM", KfDeviceSim)
      .value("CPU", KfDeviceCpu);
  nb::enum_<KfOutputKind>(module, "OutputKind")
      .value("PTX", KfOutputPtx)
      .value("CUBIN", KfOutputCubin);

  nb::class_<kf::Device>(module, "Device")
      .def(nb::init<KfDeviceKind, int32_t>())
      .def("allocate_flags", allocateFlags, nb::rv_policy::reference);
  nb::class_<kf::Program>(module, "Program").def("emit", emit);
  module.def("compile", compile);
  module.def("prepare", prepare);
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const kf::Program &, const kf::Device &, const Flags &>(),
           nb::keep_alive<1, 3>())
      .def("run", &Runner::run)
      .def("explain", &Runner::explain, nb::arg(), nb::arg().none())
      .def("list_kernels", &Runner::listKernels);
}
