// The rules that choose schedules and tiles, from bytes per element, state width and the target.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Target/Architecture.h"

namespace kernelfuse::plan {

/// A schedule, and the sizes that it suits.
struct Choice {
  Int guard;
  ScheduleAttr schedule;
};

class TileRules {
public:
  TileRules(FusedOp fused, const Phases &phases, bool vector, bool isBatched,
            const Architecture &target, const KernelChooseVariantsOptions &options, Emitter &host);

  // Each list is in order of preference, and the last entry of a strided one suits any size.

  /// For a region whose neighbours in memory are in one line.
  llvm::SmallVector<Choice> chooseAlongLines() const;
  /// For a region whose neighbours in memory are in different lines.
  llvm::SmallVector<Choice> chooseAcrossLines() const;

private:
  /// The fields of a TileAttr.
  struct Shape {
    int threads, run, lanes, stripes, warps, columns = 1, columnLanes = 1;
    bool across = false;
    int getLength() const { return run * lanes * stripes * warps; }
  };

  void measure();
  Shape getRowShape(int vectors, int run, int mostThreads) const;
  Shape getColumnShape(int columns, int columnLanes) const;
  int64_t estimateRegisters(const Shape &shape) const;
  Shape relieveRegisters(Shape shape) const;
  bool fitsSharedMemory(const Shape &shape) const;
  ScheduleAttr getSchedule(ScheduleKind kind, const Shape &shape) const;
  bool needsOneSweep() const { return phases.size() == 1; }

  mutable FusedOp fused;
  const Phases &phases;
  bool vector, isBatched;
  const Architecture &target;
  const KernelChooseVariantsOptions &options;
  Emitter &host;
  Extent extent;

  /// Per element: its widest access, all that it loads, and all that waits for a collective.
  int64_t widestBytes = 1, loadedBytes = 0, heldBytes = 0;
  /// The widest state, and all states together, in 32-bit words.
  int stateWords = 0, allStateWords = 0;
  /// The most elements for a thread, the elements of a vector, and the most threads for a block.
  int elements = 1, width = 1, threads = 0;
  /// The most elements that unrolling and the options allow.
  int elementLimit = 1;
  int64_t busyThreads = 0;
};

} // namespace kernelfuse::plan
