// kernelfuse._native: as much of the C API as the package needs, with one call for a launch.

#include "Operands.h"
#include "kernelfuse/kernelfuse.hpp"

#include <nanobind/stl/string.h>

#include <mutex>
#include <optional>

namespace nb = nanobind;
using namespace kernelfuse::python;

namespace {
/// Runs one program on one device, from any thread, through a binding that each call updates.
class Runner {
public:
  Runner(const kf::Program &program, const kf::Device &device)
      : executable(program, device), argumentCount(kfProgramGetArgumentCount(program.get())) {}

  /// `values` are the arguments and then the results. `allocate` gives that many bytes, which may
  /// be reused in stream order once it is dropped.
  void run(const nb::list &values, uintptr_t stream, const nb::callable &allocate) {
    Operands operands(values);
    Memory temporaries;
    nb::gil_scoped_release unlocked;
    std::scoped_lock lock(running);
    bind(operands);
    if (size_t bytes = binding->getTemporaryBytes()) {
      {
        nb::gil_scoped_acquire locked;
        temporaries = nb::cast<Memory>(allocate(bytes), /*convert=*/false);
      }
      lend(const_cast<void *>(temporaries.data()), bytes);
    }
    binding->launch(reinterpret_cast<KfStream>(stream));
  }

  size_t countLaunches() {
    nb::gil_scoped_release unlocked;
    std::scoped_lock lock(running);
    return binding ? kfBindingGetLaunchCount(binding->get()) : 0;
  }

private:
  void bind(const Operands &operands) {
    if (binding && operands.getFingerprint() == fingerprint)
      return;
    const kf::Tensors &all = operands.getTensors();
    size_t count = std::min(argumentCount, all.size());
    const DLTensor *results = all.data() + count;
    if (binding)
      kf::call(kfBindingUpdate, binding->get(), all.data(), count, results, all.size() - count);
    else
      binding.emplace(executable, kf::Tensors(all.data(), results),
                      kf::Tensors(results, all.data() + all.size()));
    fingerprint = operands.getFingerprint();
  }

  void lend(void *memory, size_t bytes) {
    if (memory == lent.memory && bytes <= lent.bytes)
      return;
    KfTemporaries wanted{.size = sizeof wanted, .memory = memory, .bytes = bytes};
    binding->setTemporaries(wanted);
    lent = wanted;
  }

  kf::Executable executable;
  size_t argumentCount;
  std::mutex running;
  std::optional<kf::Binding> binding;
  std::vector<int64_t> fingerprint;
  KfTemporaries lent{};
};
} // namespace

static kf::Program compile(const std::string &source, const kf::Device &device,
                           const nb::bytes &cacheDirectory) {
  auto options = kf::defaults<KfCompileOptions>();
  options.device = device.get();
  options.cacheDirectory = cacheDirectory.c_str();
  nb::gil_scoped_release unlocked;
  return kf::Program::compile(source, options, "<traced>");
}

static nb::bytes emit(const kf::Program &program, KfOutputKind kind) {
  std::string text;
  {
    nb::gil_scoped_release unlocked;
    text = program.emit(kind);
  }
  return nb::bytes(text.data(), text.size());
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
  module.attr("VERSION") = kfGetVersion();

  nb::enum_<KfDeviceKind>(module, "DeviceKind")
      .value("CUDA", KfDeviceCuda)
      .value("SIM", KfDeviceSim)
      .value("CPU", KfDeviceCpu);
  nb::enum_<KfOutputKind>(module, "OutputKind")
      .value("PTX", KfOutputPtx)
      .value("EXPLANATION", KfOutputExplanation);

  nb::class_<kf::Device>(module, "Device")
      .def(nb::init<KfDeviceKind, int32_t>())
      .def(
          "synchronize", [](const kf::Device &device) { device.synchronize(); },
          nb::call_guard<nb::gil_scoped_release>());
  nb::class_<kf::Program>(module, "Program").def("emit", emit);
  module.def("compile", compile);
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const kf::Program &, const kf::Device &>())
      .def("run", &Runner::run)
      .def("count_launches", &Runner::countLaunches);
}
