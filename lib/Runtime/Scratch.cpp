// Lays out the temporaries, look-back state and constants of a sequence of launches.

#include "Scratch.h"

#include <map>

namespace kernelfuse {

using format::AllocationKind;

namespace {
/// Hands out the smallest free range that fits, or else a new one at the end.
class Arena {
public:
  int64_t take(int64_t bytes) {
    auto fit = free.lower_bound(bytes);
    if (fit == free.end())
      return std::exchange(end, end + bytes);
    auto [size, offset] = *fit;
    free.erase(fit);
    give(offset + bytes, size - bytes);
    return offset;
  }
  void give(int64_t offset, int64_t bytes) {
    if (bytes > 0)
      free.emplace(bytes, offset);
  }
  int64_t getBytes() const { return end; }

private:
  /// From size to offset.
  std::multimap<int64_t, int64_t> free;
  int64_t end = 0;
};
} // namespace

/// The allocations that each launch uses. Those of a batch's members last from before its first
/// launch until after its last.
static std::vector<std::span<const uint32_t>> getUses(const Selection &selection) {
  std::vector<std::span<const uint32_t>> uses;
  for (const Cohort &cohort : selection.cohorts) {
    uses.emplace_back(cohort.step->allocations);
    for (size_t i = 0; i < cohort.grids.size(); ++i)
      if (cohort.grids[i] > 0)
        uses.emplace_back(cohort.variant->launches[i]->allocations);
    uses.emplace_back(cohort.step->allocations);
  }
  return uses;
}

Result<ScratchLayout> layOutScratch(const format::PlanT &plan, const Selection &selection) {
  std::vector<std::span<const uint32_t>> uses = getUses(selection);
  std::vector<size_t> lastUse(plan.allocations.size());
  for (size_t use = 0; use < uses.size(); ++use)
    for (uint32_t index : uses[use])
      lastUse[index] = use;
  auto isTemporary = [&](uint32_t index) {
    return plan.allocations[index]->kind == AllocationKind::Temporary;
  };

  std::vector<int64_t> offsets(plan.allocations.size(), -1);
  Arena temporaries, lasting;
  for (size_t use = 0; use < uses.size(); ++use) {
    for (uint32_t index : uses[use]) {
      if (offsets[index] >= 0)
        continue;
      Arena &arena = isTemporary(index) ? temporaries : lasting;
      if (selection.bytes[index] > maxScratchBytes - arena.getBytes())
        return makeError(StatusCode::OutOfMemory, "'", plan.name,
                         "' needs more scratch memory than any device has; use smaller sizes");
      offsets[index] = arena.take(selection.bytes[index]);
    }
    for (uint32_t index : uses[use])
      if (lastUse[index] == use && isTemporary(index))
        temporaries.give(offsets[index], selection.bytes[index]);
  }
  return ScratchLayout{std::move(offsets), temporaries.getBytes(), lasting.getBytes()};
}

Result<Scratch> allocateScratch(Device &device, const format::PlanT &plan,
                                const ScratchLayout &layout) {
  KERNELFUSE_LET(temporaries, device.allocate(layout.temporaryBytes));
  KERNELFUSE_LET(lasting, device.allocate(layout.lastingBytes));
  KERNELFUSE_TRY(device.clear(lasting.get(), layout.lastingBytes));
  Scratch scratch{temporaries, lasting, std::vector<int64_t>(plan.allocations.size())};
  for (size_t i = 0; i < plan.allocations.size(); ++i) {
    if (layout.offsets[i] < 0)
      continue;
    const format::AllocationT &allocation = *plan.allocations[i];
    Memory &block = allocation.kind == AllocationKind::Temporary ? temporaries : lasting;
    char *address = static_cast<char *>(block.get()) + layout.offsets[i];
    scratch.addresses[i] = reinterpret_cast<int64_t>(address);
    KERNELFUSE_TRY(device.upload(address, allocation.contents.data(), allocation.contents.size()));
  }
  return scratch;
}

} // namespace kernelfuse
