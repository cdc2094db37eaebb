// Turns the bodies of scans and reductions into functions, one for each distinct body.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

namespace kernelfuse::fusion {

class CombinerFunctions {
public:
  explicit CombinerFunctions(mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// For an expanded scan or reduction, its combiner. For a compaction, the sum of i64.
  mlir::FlatSymbolRefAttr get(mlir::Operation *collective);

private:
  mlir::SymbolTable &symbols;
  llvm::DenseMap<llvm::hash_code, llvm::SmallVector<mlir::func::FuncOp, 1>> known;
};

} // namespace kernelfuse::fusion
