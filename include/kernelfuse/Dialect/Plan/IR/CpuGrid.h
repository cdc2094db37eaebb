// How a region is cut into tiles and tasks on the CPU. The host and the kernel both follow it.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Loop.h"

namespace kernelfuse::plan {

/// What varies along which dimensions, in a region of any kind with no serial dimensions.
class Variance {
public:
  explicit Variance(FusedOp fused);

  Dims getDims(mlir::Operation *op) const { return dims.lookup(op); }
  Dims getDims(mlir::Value value) const { return getDims(value.getDefiningOp()); }
  /// With the dimensions that it reduces.
  Dims getWorkDims(mlir::Operation *op) const;
  /// The longest chain of scans and reductions that one of them waits for.
  int getLevel(mlir::Operation *collective) const { return levels.lookup(collective); }
  /// What the kernel of a level runs, where lines are cut into chunks.
  Operations getOpsOfLevel(int level) const;
  /// The dimensions along which tiles differ.
  Dims getDivided() const { return all & ~steps & ~whole; }

  mutable FusedOp fused;
  std::optional<Loop> loop;
  /// `steps` are taken in order: a loop's, or the axes of scans and reductions. `whole` and
  /// `shared` are a loop's. Along those in `lacked` some store does not vary, so it is made even
  /// if they are empty.
  Dims all, steps = 0, whole = 0, shared = 0, lacked = 0;
  int levelCount = 0;

private:
  llvm::DenseMap<mlir::Operation *, Dims> dims;
  llvm::DenseMap<mlir::Operation *, int> levels;
};

/// About how many instructions the op takes, with what it calls.
int64_t estimateCost(mlir::Operation *op, const mlir::SymbolTable &symbols);
/// Whether it is a call of the vector math library on the CPU.
bool isLibraryMath(mlir::Operation *op);

/// Where a view's elements are for the lanes of a vector.
enum class Reach : uint8_t {
  /// It is the same for all lanes.
  Uniform,
  Contiguous,
  /// A block of it is copied to or from a buffer, in which the lanes are neighbours.
  Staged
};
Reach getReach(const Variance &variance, mlir::Operation *view, int lanes);

class CpuGrid {
public:
  CpuGrid(const Variance &variance, CpuTileAttr tile, Emitter &e);

  /// The elements of a tile's buffer along a dimension that is no step.
  int64_t getCapacity(int64_t dimension) const;
  /// Of the totals that one chunk of one tile leaves in the region's `state`.
  int64_t getEntryBytes() const;
  Int countTasks() const;

  const Variance &variance;
  CpuTileAttr tile;
  /// For each dimension: the indices of a tile, and the number of tiles.
  llvm::SmallVector<Int> extents, counts;
  Int tiles;
  /// The chunks into which long lines are cut along their first axis, and the length of each.
  Int chunks, chunkLength;
  /// Those that this kernel visits, which is one if it only stores totals.
  Int visitedChunks;

private:
  Emitter &e;
};

} // namespace kernelfuse::plan
