// What in a fused region is the same along a line, and in how many sweeps a line can be done.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Accesses.h"
#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/IR/UsedValues.h"

namespace kernelfuse::plan {

using Operations = llvm::SmallVector<mlir::Operation *>;

/// A line that stays on chip is done at once. Otherwise it is swept once per phase: a reduction's
/// total is known only in the phase after its own, and a phase goes in one direction.
class Phases {
public:
  explicit Phases(FusedOp fused);

  int size() const { return count; }
  /// The phase in which an op first runs. For one that is per line, the phase before which it can.
  int getPhase(mlir::Operation *op) const { return phases.lookup(op); }
  /// Whether the op's results, or what it stores, are the same for all elements of a line.
  bool isPerLine(mlir::Operation *op) const { return perLine.contains(op); }
  bool isPerLine(mlir::Value value) const;

  llvm::ArrayRef<mlir::Operation *> getCollectives() const { return collectives; }
  /// Whether lines are swept from their ends.
  bool isReverse() const { return backwards && !forwards; }
  /// Whether some collectives must go forwards and some backwards.
  bool mixesDirections() const { return backwards && forwards; }
  bool storesPerLine() const;
  /// Whether it has collectives, all of which are reductions that may combine in any order.
  bool onlyCommutes() const;
  /// Whether the schedule can run the region in one launch.
  bool allows(ScheduleKind kind) const;

  /// What a phase must leave behind: its reductions and stores.
  Operations getGoals(int phase) const;
  /// The ops that `goals` need, in order, less those for which `isKnown`.
  Operations getSlice(llvm::ArrayRef<mlir::Operation *> goals,
                      llvm::function_ref<bool(mlir::Operation *)> isKnown) const;

  /// For each phase, the ops that a walk runs. What is per line is made once, and the rest again.
  llvm::SmallVector<Operations> getSweeps() const;

  /// The dimensions that are neither axes nor serial.
  llvm::SmallVector<int64_t> lineDimensions;
  /// Whether a line's last vector may be partial. Where not, guards make sure that it is whole.
  bool allowsPartialVectors() const { return lineDimensions.empty() && axes == 1 && !backwards; }

private:
  bool findPerLine(mlir::Operation *op, llvm::ArrayRef<int64_t> axisList) const;

  mlir::Block *body;
  size_t axes;
  int count = 1;
  bool forwards = false, backwards = false, keepsCarries = true;
  Operations collectives;
  llvm::DenseMap<mlir::Operation *, int> phases;
  llvm::DenseSet<mlir::Operation *> perLine;
};

} // namespace kernelfuse::plan
