// kernelfuse._native: as much of the C API as the package needs, with one call for a launch.

#include "Devices.h"
#include "Gate.h"
#include "Programs.h"
#include "Xla.h"
#include "kernelfuse/kernelfuse.hpp"

namespace nb = nanobind;
using namespace kernelfuse::python;

static void translate(const std::exception_ptr &thrown, void *) {
  try {
    std::rethrow_exception(thrown);
  } catch (const kf::Error &error) {
    if (error.getStatus() == KfInterrupted && PyErr_Occurred())
      return;
    std::string_view text = error.what();
    nb::object message = nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
    nb::object kind = nb::module_::import_("kernelfuse").attr("Error");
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
  defineDevices(module);
  definePrograms(module);
  defineXla(module);
}
