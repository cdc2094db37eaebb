// Estimates how long a loop takes with a layout.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/LoopTile.h"
#include "kernelfuse/Target/Architecture.h"

namespace kernelfuse::plan {

class LoopCosts {
public:
  /// `sizes` are those of the loop, or guesses where they are dynamic.
  LoopCosts(const Loop &loop, llvm::ArrayRef<int64_t> sizes, const Architecture &architecture);

  /// In cycles. It grows steeply where the layout is not sound, so that a search finds its way out.
  double estimate(const Layout &layout) const;
  /// The blocks that the estimate has on a multiprocessor at once.
  int countResidents(const Layout &layout) const;

private:
  /// Instructions for each element, by the dimensions along which the elements lie.
  using Work = llvm::SmallMapVector<Dims, double, 4>;
  /// What a thread does in one step, or in one tile.
  struct Effort {
    double instructions = 0, waits = 0, registers = 0;
    /// The cycles for which it occupies shared memory, which also carries shuffles.
    double shared = 0;
  };
  Work addUp(llvm::ArrayRef<mlir::Operation *> ops) const;
  double findDepth(llvm::ArrayRef<CarryOp> from, llvm::ArrayRef<CarryOp> to) const;
  Effort getStep(const LoopTile &tile) const;
  Effort getStages(const LoopTile &tile) const;
  double countBlocks(const Layout &layout) const;
  double countResidents(const LoopTile &tile, double registers) const;
  double getPartialShare(const Layout &layout) const;
  double getMovedBytes(const LoopTile &tile) const;

  const Loop &loop;
  llvm::SmallVector<int64_t> sizes;
  double multiprocessors;
  Work own, replayed, held;
  llvm::SmallVector<Work, 0> stages;
  Operations accesses;
  /// The cycles from a state to its next value, and through all of a step, less those of meetings.
  double chain = 0, depth = 0;
};

/// The cheapest sound layout that a search finds, for any of these stagings of one loop.
std::optional<Layout> chooseLayout(llvm::ArrayRef<const Loop *> loops,
                                   llvm::ArrayRef<int64_t> sizes, const Architecture &architecture);

} // namespace kernelfuse::plan
