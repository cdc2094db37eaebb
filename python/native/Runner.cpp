// Finds, makes or updates the binding for a call, and launches it.

#include "Runner.h"

#include "Gate.h"

#include <algorithm>
#include <span>

namespace nb = nanobind;

namespace kernelfuse::python {

static constexpr size_t maxSlots = 16;
/// A binding that holds more is not multiplied. Its run takes far longer than an update.
static constexpr size_t maxSpareBytes = 64 << 10;

static kf::Executable load(const kf::Program &program, const kf::Device &device) {
  Work work;
  return {program, device};
}

Runner::Runner(const kf::Program &program, const kf::Device &device, const Flags &flags)
    : device(device), executable(load(program, device)), flags(flags) {
  while (const KfOperand *argument = kfProgramGetArgument(program.get(), scalars.size()))
    scalars.push_back(argument->isScalar != 0);
  scalars.resize(scalars.size() - flags.size());
}

void Runner::run(const nb::list &values, uintptr_t stream, const nb::callable &allocate,
                 bool waits) {
  Operands operands(values, scalars);
  std::vector<Memory> owners = operands.disown();
  Memory temporaries;
  Work work;
  std::unique_lock lock(running);
  Slot &slot = bind(std::move(operands));
  if (size_t bytes = slot.binding.getTemporaryBytes()) {
    work.call(allocate, bytes,
              [&](nb::handle made) { temporaries = nb::cast<Memory>(made, /*convert=*/false); });
    slot.lend(const_cast<void *>(temporaries.data()), bytes);
  }
  slot.binding.launch(reinterpret_cast<KfStream>(stream));
  lock.unlock();
  if (waits)
    device.synchronize(reinterpret_cast<KfStream>(stream));
}

std::vector<std::string> Runner::listKernels() {
  Work work;
  std::scoped_lock lock(running);
  std::vector<std::string> kernels;
  if (!slots.empty())
    for (const KfLaunch &launch : slots.front().binding.getLaunches())
      kernels.emplace_back(launch.kernel);
  return kernels;
}

static bool isLarge(const kf::Binding &binding) {
  return kfBindingGetScratchBytes(binding.get()) - binding.getTemporaryBytes() > maxSpareBytes;
}

std::pair<kf::Tensors, kf::Tensors> Runner::separate(const Operands &operands) {
  const kf::Tensors &all = operands.getTensors();
  auto firstResult = all.begin() + std::min(std::ssize(scalars), std::ssize(all));
  kf::Tensors arguments(all.begin(), firstResult), results(firstResult, all.end());
  static int64_t one = 1;
  DLDevice place{device.getKind() == KfDeviceCuda ? kDLCUDAHost : kDLCPU, 0};
  for (int64_t &flag : std::span(flags.data(), flags.size()))
    results.push_back(arguments.emplace_back(DLTensor{&flag, place, 1, {kDLInt, 64, 1}, &one}));
  return {arguments, results};
}

nb::bytes Runner::explain(const kf::Program &planned, const std::optional<nb::list> &values) {
  std::optional<Operands> given;
  if (values)
    given.emplace(*values, scalars);
  std::string text;
  {
    Work work;
    std::scoped_lock lock(running);
    if (given || !slots.empty()) {
      auto [arguments, results] = separate(given ? *given : slots.front().operands);
      text = planned.emitChosen(KfOutputExplanation, arguments, results);
    } else {
      text = planned.emit(KfOutputExplanation);
    }
  }
  return nb::bytes(text.data(), text.size());
}

Runner::Slot &Runner::bind(Operands operands) {
  auto slot = std::ranges::find_if(slots, [&](const Slot &known) {
    return known.operands.getFingerprint() == operands.getFingerprint();
  });
  if (slot == slots.end()) {
    auto [arguments, results] = separate(operands);
    slot = std::ranges::find_if(slots, isLarge, &Slot::binding);
    if (slot == slots.end() && slots.size() == maxSlots)
      --slot;
    if (slot == slots.end()) {
      slot = slots.insert(slot, {{executable, arguments, results}, std::move(operands)});
    } else {
      kf::call(kfBindingUpdate, slot->binding.get(), arguments.data(), arguments.size(),
               results.data(), results.size());
      slot->operands = std::move(operands);
    }
  }
  slots.splice(slots.begin(), slots, slot);
  return *slot;
}

void Runner::Slot::lend(void *memory, size_t bytes) {
  if (memory == lent.memory && bytes <= lent.bytes)
    return;
  KfTemporaries wanted{.size = sizeof wanted, .memory = memory, .bytes = bytes};
  binding.setTemporaries(wanted);
  lent = wanted;
}

} // namespace kernelfuse::python
