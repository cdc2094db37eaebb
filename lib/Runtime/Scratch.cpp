// Lays out the temporaries, look-back state and constants of a sequence of launches.

#include "Scratch.h"

#include <map>

namespace kernelfuse {

using format::AllocationKind;

static constexpr int64_t alignment = 256;
static constexpr int64_t maxScratchBytes = int64_t{1} << 52;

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

Result<ScratchLayout> layOutScratch(const format::PlanT &plan,
                                    std::span<const format::LaunchT *const> launches,
                                    std::span<const int64_t> values) {
  std::vector<const format::LaunchT *> lastUse(plan.allocations.size());
  for (const format::LaunchT *launch : launches)
    for (uint32_t index : launch->allocations)
      lastUse[index] = launch;
  auto getBytes = [&](uint32_t index) {
    return (values[plan.allocations[index]->bytes] + alignment - 1) / alignment * alignment;
  };
  auto isTemporary = [&](uint32_t index) {
    return plan.allocations[index]->kind == AllocationKind::Temporary;
  };

  std::vector<int64_t> offsets(plan.allocations.size(), -1);
  Arena temporaries, lasting;
  for (const format::LaunchT *launch : launches) {
    for (uint32_t index : launch->allocations) {
      if (offsets[index] >= 0)
        continue;
      Arena &arena = isTemporary(index) ? temporaries : lasting;
      int64_t bytes = values[plan.allocations[index]->bytes];
      if (bytes < 0 || bytes > maxScratchBytes - arena.getBytes())
        return makeError(StatusCode::OutOfMemory, "'", plan.name,
                         "' needs more scratch memory than any device has; use smaller sizes");
      offsets[index] = arena.take(getBytes(index));
    }
    for (uint32_t index : launch->allocations)
      if (lastUse[index] == launch && isTemporary(index))
        temporaries.give(offsets[index], getBytes(index));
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
