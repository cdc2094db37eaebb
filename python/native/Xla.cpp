// The handlers through which XLA runs a program, on its own buffers and stream.
//
// A call's buffers are the program's tensor arguments, then its results, and last its temporaries.
// Its attribute `numbers` has the bits of each scalar argument. For each tensor argument it has 0,
// or else 1 and its sizes if all its elements are the buffer's first. A buffer of a 64-bit operand
// may have 32-bit elements, and a last dimension of 2.

#include "Xla.h"

#include "Gate.h"
#include "Runner.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <xla/ffi/api/ffi.h>

#include <atomic>
#include <map>
#include <mutex>
#include <numeric>

namespace nb = nanobind;
namespace ffi = xla::ffi;

namespace kernelfuse::python {
namespace {

struct Entry {
  const Runner *runner;
  /// For each flag, what to say if it is set. Its value, with `mark` flipped, stands for `{}`.
  std::vector<std::string> faults;
  int64_t mark;
};

/// By name and ordinal. XLA does not tell when it drops a call, so entries are never dropped.
struct Registry {
  std::mutex changing;
  std::map<int32_t, std::map<std::string, Entry, std::less<>>> entries;
};

/// The DLTensors of a call, but for its flags.
class Buffers {
public:
  Buffers(const Runner &runner, ffi::RemainingArgs arguments, ffi::RemainingRets results,
          ffi::Span<const int64_t> numbers);

  kf::Tensors tensors;
  std::span<char> temporaries;

private:
  int64_t *takeNumbers(size_t count);

  std::span<const int64_t> numbers;
};

} // namespace

static Registry &getRegistry() {
  static auto &registry = *new Registry;
  return registry;
}

template <typename T>
static T require(ffi::ErrorOr<T> found) {
  if (found.has_error())
    throw std::invalid_argument(found.error().message());
  return *found;
}

int64_t *Buffers::takeNumbers(size_t count) {
  if (count > numbers.size())
    throw std::invalid_argument("the call has too few numbers for its program");
  return const_cast<int64_t *>(std::exchange(numbers, numbers.subspan(count)).data());
}

Buffers::Buffers(const Runner &runner, ffi::RemainingArgs arguments, ffi::RemainingRets results,
                 ffi::Span<const int64_t> given)
    : numbers(given.begin(), given.size()) {
  static std::array<int64_t, 8> noStrides{};
  size_t argumentCount = kfProgramGetArgumentCount(runner.program.get()), nextArgument = 0,
         nextResult = 0;
  for (size_t i = 0; i < argumentCount + kfProgramGetResultCount(runner.program.get()); ++i) {
    const KfOperand &wanted = getOperand(runner.program, i);
    if (runner.isFlag(i))
      continue;
    if (wanted.isScalar) {
      tensors.push_back({takeNumbers(1), {kDLCPU, 0}, 0, wanted.dtype});
      continue;
    }
    ffi::AnyBuffer buffer = i < argumentCount
                                ? require(arguments.get<ffi::AnyBuffer>(nextArgument++))
                                : *require(results.get<ffi::AnyBuffer>(nextResult++));
    DLTensor &tensor =
        tensors.emplace_back(buffer.untyped_data(), runner.device.getPlace(), wanted.rank,
                             wanted.dtype, const_cast<int64_t *>(buffer.dimensions().begin()));
    size_t bytes = wanted.dtype.bits / 8;
    if (i < argumentCount && *takeNumbers(1)) {
      tensor.shape = takeNumbers(wanted.rank);
      tensor.strides = noStrides.data();
    } else if (std::cmp_less(buffer.dimensions().size(), wanted.rank)) {
      throw std::invalid_argument("a buffer has fewer dimensions than the program's operand");
    } else {
      bytes = std::reduce(tensor.shape, tensor.shape + wanted.rank, bytes, std::multiplies());
    }
    if (buffer.size_bytes() < bytes)
      throw std::invalid_argument("a buffer is smaller than the program's operand");
  }
  ffi::AnyBuffer last = *require(results.get<ffi::AnyBuffer>(nextResult));
  temporaries = {static_cast<char *>(last.untyped_data()), last.size_bytes()};
}

static void reportFault(const Entry &entry, const std::string &when) {
  for (size_t i = 0; i < entry.faults.size(); ++i)
    if (int64_t flag = std::atomic_ref(entry.runner->getFlags()[i]).exchange(0)) {
      std::string text = entry.faults[i];
      if (size_t at = text.rfind("{}"); at != std::string::npos)
        text.replace(at, 2, std::to_string(flag ^ entry.mark));
      throw std::invalid_argument(when + text);
    }
}

static const Entry &findEntry(std::string_view name, int32_t ordinal) {
  Registry &registry = getRegistry();
  std::scoped_lock lock(registry.changing);
  const auto &own = registry.entries[ordinal];
  auto found = own.find(name);
  if (found == own.end())
    throw std::invalid_argument("this process has not compiled the Kernelfuse program for this "
                                "device; trace the function here, rather than load its export");
  return found->second;
}

static ffi::Error run(KfStream stream, int32_t ordinal, ffi::RemainingArgs arguments,
                      ffi::RemainingRets results, std::string_view name,
                      ffi::Span<const int64_t> numbers, bool reports) try {
  Admission admission;
  const Entry &entry = findEntry(name, ordinal);
  Buffers buffers(*entry.runner, arguments, results, numbers);
  auto lend = [](void *user, size_t bytes) -> void * {
    std::span<char> memory = static_cast<Buffers *>(user)->temporaries;
    return bytes <= memory.size() ? memory.data() : nullptr;
  };
  if (reports && ordinal >= 0)
    reportFault(entry, "in an earlier call on the GPU, ");
  entry.runner->launch(buffers.tensors, {sizeof(KfLaunchOptions), stream, lend, &buffers});
  if (reports && ordinal < 0)
    reportFault(entry, "");
  return ffi::Error::Success();
} catch (const std::exception &error) {
  return ffi::Error::InvalidArgument(error.what());
}

template <typename Binding>
static auto bindCall(Binding binding) {
  return std::move(binding)
      .RemainingArgs()
      .RemainingRets()
      .template Attr<std::string_view>("program")
      .template Attr<ffi::Span<const int64_t>>("numbers")
      .template Attr<bool>("reports");
}

static auto bindOnGpu() {
  return bindCall(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<KfStream>>().Ctx<ffi::DeviceOrdinal>());
}

static ffi::Error runOnHost(ffi::RemainingArgs arguments, ffi::RemainingRets results,
                            std::string_view name, ffi::Span<const int64_t> numbers, bool reports) {
  return run(nullptr, -1, arguments, results, name, numbers, reports);
}

// NOLINTBEGIN: the macro's own code.
XLA_FFI_DEFINE_HANDLER(onHost, runOnHost, bindCall(ffi::Ffi::Bind()));
// A command buffer would replay the kernels, and never look at the flags.
XLA_FFI_DEFINE_HANDLER(onGpuWithFlags, run, bindOnGpu());
XLA_FFI_DEFINE_HANDLER(onGpu, run, bindOnGpu(), {ffi::Traits::kCmdBufferCompatible});
// NOLINTEND

static void registerRunner(const std::string &name, int32_t ordinal, nb::handle runner,
                           const std::vector<std::string> &faults, int64_t mark) {
  Entry entry{nb::cast<const Runner *>(runner), faults, mark};
  if (faults.size() != entry.runner->getFlags().size())
    throw nb::value_error("each flag needs a message");
  Registry &registry = getRegistry();
  std::scoped_lock lock(registry.changing);
  if (registry.entries[ordinal].try_emplace(name, std::move(entry)).second)
    runner.inc_ref();
}

void defineXla(nb::module_ &module) {
  auto wrap = [](XLA_FFI_Handler *handler) {
    return nb::capsule(reinterpret_cast<void *>(handler));
  };
  module.attr("XLA_ON_HOST") = wrap(onHost);
  module.attr("XLA_ON_GPU") = wrap(onGpu);
  module.attr("XLA_ON_GPU_WITH_FLAGS") = wrap(onGpuWithFlags);
  module.def("register_with_xla", registerRunner);
}

} // namespace kernelfuse::python
