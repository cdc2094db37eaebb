// Finds, makes or updates the binding for a call, and launches it.

#include "Runner.h"

#include <algorithm>

namespace nb = nanobind;

namespace kernelfuse::python {

static constexpr size_t maxSlots = 16;
/// A binding that holds more is not multiplied. Its run takes far longer than an update.
static constexpr size_t maxSpareBytes = 64 << 10;

Runner::Runner(const kf::Program &program, const kf::Device &device) : executable(program, device) {
  while (const KfOperand *argument = kfProgramGetArgument(program.get(), scalars.size()))
    scalars.push_back(argument->isScalar != 0);
}

void Runner::run(const nb::list &values, uintptr_t stream, const nb::callable &allocate) {
  Operands operands(values, scalars);
  Memory temporaries;
  nb::gil_scoped_release unlocked;
  std::scoped_lock lock(running);
  Slot &slot = bind(operands);
  if (size_t bytes = slot.binding.getTemporaryBytes()) {
    {
      nb::gil_scoped_acquire locked;
      temporaries = nb::cast<Memory>(allocate(bytes), /*convert=*/false);
    }
    slot.lend(const_cast<void *>(temporaries.data()), bytes);
  }
  slot.binding.launch(reinterpret_cast<KfStream>(stream));
}

size_t Runner::countLaunches() {
  nb::gil_scoped_release unlocked;
  std::scoped_lock lock(running);
  return slots.empty() ? 0 : kfBindingGetLaunchCount(slots.front().binding.get());
}

static bool isLarge(const kf::Binding &binding) {
  return kfBindingGetScratchBytes(binding.get()) - binding.getTemporaryBytes() > maxSpareBytes;
}

Runner::Slot &Runner::bind(const Operands &operands) {
  auto slot = std::ranges::find(slots, operands.getFingerprint(), &Slot::fingerprint);
  if (slot == slots.end()) {
    const kf::Tensors &all = operands.getTensors();
    size_t count = std::min(scalars.size(), all.size());
    const DLTensor *results = all.data() + count;
    slot = std::ranges::find_if(slots, isLarge, &Slot::binding);
    if (slot == slots.end() && slots.size() == maxSlots)
      --slot;
    if (slot == slots.end())
      slot = slots.insert(slot, {{executable, kf::Tensors(all.data(), results),
                                  kf::Tensors(results, all.data() + all.size())}});
    else
      kf::call(kfBindingUpdate, slot->binding.get(), all.data(), count, results,
               all.size() - count);
    slot->fingerprint = operands.getFingerprint();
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
