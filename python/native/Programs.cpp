// Programs, and the bindings that describe or time one set of operands.

#include "Programs.h"

#include "Gate.h"
#include "Runner.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace nb::literals;

namespace kernelfuse::python {

static constexpr DLDevice host{kDLCPU, 0};

static kf::Program compile(const std::string &source, const kf::Device *device,
                           const nb::bytes &cacheDirectory, const std::string &tuning,
                           KfGradient gradient, const std::vector<int64_t> &by,
                           const std::vector<int64_t> &of, const std::vector<int64_t> &mapped) {
  auto options = kf::defaults<KfCompileOptions>();
  options.device = device ? device->get() : nullptr;
  options.cacheDirectory = cacheDirectory.c_str();
  options.tuning = tuning.c_str();
  options.gradient = gradient;
  options.gradientArguments = by.data();
  options.gradientArgumentCount = by.size();
  options.gradientResults = of.data();
  options.gradientResultCount = of.size();
  options.mappedArguments = mapped.data();
  options.mappedArgumentCount = mapped.size();
  Work work;
  return kf::Program::compile(source, options, "<traced>");
}

static kf::Program load(const nb::bytes &artifact) {
  std::string_view contents(artifact.c_str(), artifact.size());
  Work work;
  return kf::Program::load(contents);
}

static nb::bytes emit(const kf::Program &program, KfOutputKind kind,
                      const std::optional<nb::list> &values) {
  std::optional<Operands> operands;
  if (values)
    operands.emplace(*values, program, host);
  std::string text;
  if (Work work; operands) {
    auto [arguments, results] = operands->separate(program);
    text = program.emitChosen(kind, arguments, results);
  } else {
    text = program.emit(kind);
  }
  return nb::bytes(text.data(), text.size());
}

static void prepare(const kf::Program &program, const nb::list &values) {
  Operands operands(values, program, host);
  auto [arguments, results] = operands.separate(program);
  Work work;
  kf::call(kfProgramPrepare, program.get(), arguments.data(), arguments.size(), results.data(),
           results.size());
}

static auto inferResults(const kf::Program &program, const nb::list &values) {
  Operands operands(values, program, host);
  std::vector<std::tuple<uint8_t, uint8_t, kf::Shape>> results;
  for (const DLTensor &result : operands.separate(program).second)
    results.emplace_back(result.dtype.code, result.dtype.bits,
                         kf::Shape(result.shape, result.shape + result.ndim));
  return results;
}

namespace {
/// It keeps its operands' memory.
struct Binding {
  Binding(const Runner &runner, const nb::list &values)
      : operands(values, runner.program, runner.device.getPlace()) {
    auto [arguments, results] = operands.separate(runner.program);
    Work work;
    own.emplace(runner.executable, arguments, results);
  }

  void launch(uintptr_t stream) {
    Work work;
    own->launch(reinterpret_cast<KfStream>(stream));
  }

  auto listLaunches() {
    std::vector<std::tuple<std::string, uint32_t, uint32_t>> launches;
    for (const KfLaunch &launch : own->getLaunches())
      launches.emplace_back(launch.schedule, launch.grid, launch.block);
    return launches;
  }

  Operands operands;
  std::optional<kf::Binding> own;
};
} // namespace

void definePrograms(nb::module_ &module) {
  nb::enum_<KfOutputKind>(module, "OutputKind")
      .value("ARTIFACT", KfOutputArtifact)
      .value("PTX", KfOutputPtx)
      .value("CUBIN", KfOutputCubin)
      .value("EXPLANATION", KfOutputExplanation)
      .value("TIMES", KfOutputTimes)
      .value("SOURCE", KfOutputSource)
      .value("SIGNATURE", KfOutputSignature);
  nb::enum_<KfGradient>(module, "Gradient")
      .value("NONE", KfGradientNone)
      .value("REVERSE", KfGradientReverse)
      .value("FORWARD", KfGradientForward)
      .value("PRIMAL", KfGradientPrimal)
      .value("BACKWARD", KfGradientBackward);

  nb::class_<kf::Program>(module, "Program")
      .def("emit", emit, "kind"_a, "operands"_a = nb::none())
      .def("prepare", prepare)
      .def("infer_results", inferResults);
  module.def("compile", compile, "source"_a, "device"_a.none(), "cache_directory"_a = nb::bytes(""),
             "tuning"_a = "", "gradient"_a = KfGradientNone, "by"_a = nb::tuple(),
             "of"_a = nb::tuple(), "mapped"_a = nb::tuple());
  module.def("load", load);
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const kf::Program &, const kf::Device &, const Flags &,
                    const std::vector<size_t> &>(),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("run", &Runner::run, nb::arg(), nb::arg(), nb::arg().none())
      .def("list_latest", &Runner::listLatest);
  nb::class_<Binding>(module, "Binding")
      .def(nb::init<const Runner &, const nb::list &>())
      .def("launch", &Binding::launch)
      .def("list_launches", &Binding::listLaunches)
      .def_prop_ro("scratch_bytes", [](Binding &bound) { return bound.own->getScratchBytes(); })
      .def_prop_ro("temporary_bytes",
                   [](Binding &bound) { return bound.own->getTemporaryBytes(); });
}

} // namespace kernelfuse::python
