// How much a target can hold in one fused region. The defaults are those of every GPU.
#pragma once

#include <cstdint>

namespace kernelfuse {

struct RegionLimits {
  int64_t parameterBytes, multiprocessors;
  /// The CPU has no loop over a second axis. It goes along lines and through scatters in order.
  bool isCpu = false;
  /// So many elements in flight fill the chip.
  int64_t busyElements = multiprocessors << 14;
  /// Past these a kernel compiles slowly, and has long been bound by arithmetic or latency.
  int64_t views = 256, ops = 2048;
  /// A region with collectives holds its tile in registers and their totals in shared memory.
  int64_t collectives = 8, stateBytes = 128, viewsWithCollectives = 32;
  /// The most components of a scan that one block takes in turn.
  int64_t components = 256;
};

} // namespace kernelfuse
