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

private:
  /// Instructions for each element, by the dimensions along which the elements lie.
  using Work = llvm::SmallMapVector<Dims, double, 4>;
  /// What a thread does in one step, or in one tile.
  struct Effort {
    double instructions = 0, waits = 0, registers = 0;
  };
  Work addUp(llvm::ArrayRef<mlir::Operation *> ops) const;
  Effort getStep(const LoopTile &tile) const;
  Effort getStages(const LoopTile &tile) const;
  double getMovedBytes(const LoopTile &tile) const;

  const Loop &loop;
  llvm::SmallVector<int64_t> sizes;
  double multiprocessors;
  Work own, replayed, held;
  llvm::SmallVector<Work, 0> stages;
  Operations accesses;
  /// The cycles from one state to the next, less those of meetings.
  double chain = 0;
};

/// The cheapest layout that a search finds, if any is sound.
std::optional<Layout> chooseLayout(const Loop &loop, llvm::ArrayRef<int64_t> sizes,
                                   const Architecture &architecture);

} // namespace kernelfuse::plan
