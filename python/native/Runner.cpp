// Launches a program on Python's tensors, with its flags and its temporaries.

#include "Runner.h"

#include "Exchange.h"
#include "Gate.h"

#include <algorithm>

namespace nb = nanobind;

namespace kernelfuse::python {

static kf::Executable load(const kf::Program &program, const kf::Device &device) {
  Work work;
  return {program, device};
}

Runner::Runner(const kf::Program &program, const kf::Device &device, const Flags &flags,
               const std::vector<size_t> &flagArguments)
    : program(program), device(device), executable(load(program, device)), flags(flags) {
  if (flags.size() != flagArguments.size())
    throw nb::value_error("each flag needs the number of an argument");
  static int64_t one = 1;
  DLDevice place{device.getKind() == KfDeviceCuda ? kDLCUDAHost : kDLCPU, 0};
  for (size_t i = 0; i < flags.size(); ++i) {
    DLTensor flag{flags.data() + i, place, 1, {kDLInt, 64, 1}, &one};
    flagOperands.emplace_back(flagArguments[i], flag);
    if (int32_t alias = getOperand(program, flagArguments[i]).alias; alias >= 0)
      flagOperands.emplace_back(kfProgramGetArgumentCount(program.get()) + alias, flag);
  }
  std::ranges::sort(flagOperands, {}, &std::pair<size_t, DLTensor>::first);
}

bool Runner::isFlag(size_t operand) const {
  return std::ranges::binary_search(flagOperands, operand, {}, &std::pair<size_t, DLTensor>::first);
}

kf::Tensors Runner::addFlags(const kf::Tensors &given) const {
  kf::Tensors all = given;
  for (const auto &[place, flag] : flagOperands)
    all.insert(all.begin() + static_cast<ptrdiff_t>(std::min(place, all.size())), flag);
  return all;
}

void Runner::launch(const kf::Tensors &given, const KfLaunchOptions &options) const {
  kf::Tensors flagged = flagOperands.empty() ? kf::Tensors() : addFlags(given);
  const kf::Tensors &all = flagOperands.empty() ? given : flagged;
  size_t arguments = std::min(kfProgramGetArgumentCount(program.get()), all.size());
  kf::call(kfExecutableLaunch, executable.get(), all.data(), arguments, all.data() + arguments,
           all.size() - arguments, &options);
}

namespace {
/// Temporaries from Python's allocator. An exception cannot pass through the C API, so it waits.
struct Loan {
  Work *work;
  nb::handle allocate;
  nb::object made;
  Memory memory;
  std::exception_ptr failure;

  static void *lend(void *user, size_t bytes) {
    Loan &loan = *static_cast<Loan *>(user);
    try {
      void *data = nullptr;
      loan.work->call(loan.allocate, bytes, [&](nb::handle made) {
        loan.made = nb::borrow(made);
        if (std::optional<DLTensor> tensor = borrowTensor(made)) {
          data = static_cast<char *>(tensor->data) + tensor->byte_offset;
          return;
        }
        loan.memory = nb::cast<Memory>(made, /*convert=*/false);
        data = const_cast<void *>(loan.memory.data());
      });
      return data;
    } catch (const std::exception &) {
      loan.failure = std::current_exception();
      return nullptr;
    }
  }
};
} // namespace

void Runner::run(const nb::list &values, uintptr_t stream, nb::handle allocate) {
  Operands operands(values);
  std::vector<Memory> owners = operands.disown();
  Loan loan{nullptr, allocate};
  KfLaunchOptions options{sizeof options, reinterpret_cast<KfStream>(stream),
                          allocate.is_none() ? nullptr : Loan::lend, &loan};
  try {
    Work work;
    loan.work = &work;
    launch(operands.getTensors(), options);
  } catch (const kf::Error &) {
    if (loan.failure)
      std::rethrow_exception(loan.failure);
    throw;
  }
  latest = std::move(operands);
}

std::optional<nb::list> Runner::listLatest() const {
  if (!latest)
    return std::nullopt;
  return listLayouts(program, addFlags(latest->getTensors()));
}

} // namespace kernelfuse::python
