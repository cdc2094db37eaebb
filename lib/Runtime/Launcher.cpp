// Finds, makes or updates the binding for a call, and launches it.

#include "kernelfuse/Runtime/Launcher.h"

#include <algorithm>

namespace kernelfuse {

static constexpr size_t maxSlots = 16;
/// A binding that holds more is not multiplied. Its run takes far longer than an update.
static constexpr int64_t maxSpareBytes = 64 << 10;

Result<Launcher::Slot *> Launcher::bind(std::vector<Tensor> arguments,
                                        std::vector<Tensor> results) {
  auto slot = std::ranges::find_if(
      slots, [&](const Slot &known) { return known.binding.holds(arguments, results); });
  if (slot == slots.end()) {
    slot = std::ranges::find_if(slots, [](const Slot &known) {
      int64_t lent = known.lent ? known.binding.getTemporaryBytes() : 0;
      return known.binding.getScratchBytes() - lent > maxSpareBytes;
    });
    if (slot == slots.end() && slots.size() == maxSlots)
      --slot;
    if (slot == slots.end()) {
      KERNELFUSE_LET(made, Binding::create(executable, std::move(arguments), std::move(results)));
      slot = slots.insert(slot, {std::move(made)});
    } else {
      KERNELFUSE_TRY(slot->binding.update(std::move(arguments), std::move(results)));
    }
  }
  slots.splice(slots.begin(), slots, slot);
  return &*slot;
}

Status Launcher::launch(std::vector<Tensor> arguments, std::vector<Tensor> results, Stream stream,
                        const Lender &lend) {
  std::scoped_lock lock(running);
  KERNELFUSE_LET(slot, bind(std::move(arguments), std::move(results)));
  size_t bytes = lend ? slot->binding.getTemporaryBytes() : 0;
  KERNELFUSE_LET(memory, bytes > 0 ? lend(bytes) : nullptr);
  if (memory != slot->lent || bytes > slot->lentBytes) {
    slot->lent = memory;
    slot->lentBytes = bytes;
    KERNELFUSE_TRY(slot->binding.setTemporaries({memory, bytes}));
  }
  return slot->binding.launch(stream);
}

} // namespace kernelfuse
