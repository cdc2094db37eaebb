// Lays out the temporaries, look-back state and constants of a selection's launches.
#pragma once

#include "Selection.h"

namespace kernelfuse {

/// Stale bytes could pass for look-back tags, so what lasts between runs is apart from temporaries.
struct ScratchLayout {
  /// Each allocation's offset in its block, or -1 if no launch uses it.
  std::vector<int64_t> offsets;
  int64_t temporaryBytes = 0;
  int64_t lastingBytes = 0;
};

/// Temporaries whose lifetimes do not meet may share bytes. Where that needs an order between
/// launches which had none, it is added to the selection.
Result<ScratchLayout> layOutScratch(const format::PlanT &plan, Selection &selection);

} // namespace kernelfuse
