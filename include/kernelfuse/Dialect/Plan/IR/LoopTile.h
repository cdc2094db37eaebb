// Where a layout puts a loop's values: in which threads, and where in shared memory. The rules that
// choose a layout and the kernel must agree on it.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Loop.h"
#include "kernelfuse/Support/Hardware.h"

namespace kernelfuse::plan {

/// One number for each dimension of a loop.
using Counts = llvm::SmallVector<int, 8>;

/// The fields of `#plan.layout`, which a search can change.
struct Layout {
  static Layout get(LayoutAttr attribute);
  LayoutAttr toAttribute(mlir::MLIRContext *context) const;
  bool operator==(const Layout &) const = default;
  /// The indices of a dimension that a tile has.
  int getExtent(int64_t dimension) const {
    return dimension == 0 ? steps : spread[dimension] * each[dimension];
  }

  bool isStaged() const { return staging != Staging::None; }

  int threads, steps, unroll;
  Counts spread, each;
  Staging staging;
  int residents = 1;
};

/// Along each dimension, `threads` threads that are `apart` in the block hold `each` neighbours.
struct Distribution {
  Counts threads, apart, each;

  /// The bits of a thread's number that give its place along these dimensions.
  int getBits(Dims dims) const;
  int countWarps(Dims dims) const {
    return 1 << llvm::popcount(static_cast<unsigned>(getBits(dims) / warpLanes));
  }
  /// The elements that a thread has of a value that varies along these dimensions.
  int countPoints(Dims dims) const;
};

/// A block's elements of a value, in shared memory. A total has a part for each warp.
struct SharedArray {
  /// In elements, for a number or an Int. Offsets add where the indices have no bit in common.
  template <typename Index>
  Index getOffset(int64_t dimension, Index index) const {
    return dimension == minor && gap > 0 ? index + index / (gap * vectorsInBanks) * gap
                                         : index * pitches[dimension];
  }

  Dims dims;
  /// The dimension along which neighbours are adjacent, or -1.
  int minor;
  /// In elements.
  Counts pitches;
  int parts;
  int64_t partPitch, bytes;
  /// A long row skips so many elements after each turn through the banks, so that the threads' runs
  /// start in different ones.
  int64_t gap = 0;
};

class LoopTile {
public:
  LoopTile(const Loop &loop, const Layout &layout);

  /// Whether the layout can run the loop.
  bool isSound() const;
  Distribution distribute(const Stage &stage) const;
  /// For a value that is fed or handed on.
  SharedArray getArray(mlir::Value value) const;
  /// For one step of a value that threads exchange, or of its total along `over`.
  SharedArray getScratch(mlir::Value value, const Distribution &distribution, Dims over) const;
  /// Whether each thread has all that it could take, and picks from its registers.
  bool isInThread(ExchangeOp exchange) const;
  /// Whether the threads that hold the states synchronize at the block's barrier. All threads then
  /// do.
  bool meetsInSteps() const;
  /// The threads that run the steps: whole warps.
  int countWorkers() const { return std::max(holders.getBits(~Dims{0}) + 1, warpLanes); }

  /// The steps of a stretch that can be in use, or of a tile if that is longer or nothing is
  /// replayed.
  int64_t getStretch() const;
  /// The stash holds the replayed states before each group of steps, and before each step that is
  /// left over.
  int64_t countSlots() const {
    return getStretch() / layout.unroll + std::max(layout.unroll - 2, 0);
  }
  /// The steps that the code replays at a time, on its way to fill the stash.
  int countReplayedAtOnce() const;
  int64_t getStashBytes() const;
  bool hasStashOnChip() const { return stagedBytes + getStashBytes() <= maxSharedBytes; }
  int64_t getSharedBytes() const { return stagedBytes + (hasStashOnChip() ? getStashBytes() : 0); }

  /// The blocks along a dimension. Where a store does not vary along it, there is at least one.
  Int countBlocksAlong(int64_t dimension, Emitter &e) const;

  const Loop &loop;
  Layout layout;
  /// Of the threads that hold the states.
  Distribution holders;

private:
  SharedArray layOut(mlir::Value value, Dims dims, int minor, int parts) const;
  int64_t addUpStagedBytes() const;

  int64_t stagedBytes;
};

} // namespace kernelfuse::plan
