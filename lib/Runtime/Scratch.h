// Lays out the temporaries, look-back state and constants of a sequence of launches.
#pragma once

#include "Selection.h"
#include "kernelfuse/Runtime/Device.h"

namespace kernelfuse {

/// Stale bytes could pass for look-back tags, so what lasts between runs is apart from temporaries.
struct ScratchLayout {
  /// Each allocation's offset in its block, or -1 if no launch uses it.
  std::vector<int64_t> offsets;
  int64_t temporaryBytes = 0;
  int64_t lastingBytes = 0;
};

/// Temporaries whose lifetimes do not meet may share bytes.
Result<ScratchLayout> layOutScratch(const format::PlanT &plan, const Selection &selection);

struct Scratch {
  Memory temporaries, lasting;
  /// Each allocation's address.
  std::vector<int64_t> addresses;
};

Result<Scratch> allocateScratch(Device &device, const format::PlanT &plan,
                                const ScratchLayout &layout);

} // namespace kernelfuse
