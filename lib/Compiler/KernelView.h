// Describes one launch: its sizes, its schedule and the bytes that it moves.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Loop.h"

namespace kernelfuse {

/// As in `model.mlir:3-5,9`.
std::string describeLines(mlir::Location loc);

class KernelView {
public:
  /// Without the `values` of a call, dynamic sizes are named n0, n1 and so on.
  KernelView(plan::LaunchOp launch, const mlir::SymbolTable &symbols,
             llvm::ArrayRef<int64_t> values = {});

  std::string describe() const;
  bool addsToBins(mlir::Operation *access) const;
  std::string describeBytes(llvm::ArrayRef<mlir::Operation *> accesses) const;
  /// What the host has for the memory of a load or store: one buffer for each member of a batch.
  Values getBuffers(mlir::Operation *access) const;

  mutable plan::LaunchOp launch;
  mutable plan::FusedOp fused;
  std::optional<plan::Loop> loop;

private:
  std::optional<int64_t> find(mlir::Value value) const;
  std::string describeTraffic() const;

  llvm::DenseMap<mlir::Value, mlir::Value> onHost;
  llvm::DenseMap<mlir::Value, int64_t> known;
};

} // namespace kernelfuse
