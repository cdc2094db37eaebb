// Chooses the dimension along which the CPU's vectors run, and the tile that goes with it.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/CpuGrid.h"
#include "kernelfuse/Dialect/Plan/Transforms/Tuning.h"
#include "kernelfuse/Target/InstructionSet.h"

namespace kernelfuse::plan {

struct LaneChoice {
  /// A dimension, or -1 for scalar code.
  int lanes;
  /// Whether it is cheaper than the later choices. The last one's is true.
  Int guard;
};

class CpuTiles {
public:
  CpuTiles(FusedOp fused, const InstructionSet &set, const Tuning &tuning,
           const mlir::SymbolTable &symbols);

  llvm::SmallVector<LaneChoice> chooseLanes(Emitter &host) const;
  /// Whether a tile would have many vectors side by side, so that its states are not in registers.
  bool canBeWide(int lanes) const;
  /// `level` is as in `#plan.cpu_tile`.
  CpuTileAttr getTile(int lanes, bool isWide, int level) const;

  const Variance variance;

private:
  llvm::SmallVector<int> listCandidates() const;
  Int estimate(int lanes, Emitter &host) const;
  Operations listStaged(int lanes) const;
  /// Along the dimensions that a tile has whole, but for one.
  int64_t countWhole(Dims dims, int except) const;
  int64_t countStateBytes(int lanes) const;
  int64_t getShare(int64_t dimension) const;

  const InstructionSet &set;
  const Tuning &tuning;
  llvm::DenseMap<mlir::Operation *, int64_t> costs;
};

} // namespace kernelfuse::plan
