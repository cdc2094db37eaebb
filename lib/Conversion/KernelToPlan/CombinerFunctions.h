// Turns the bodies of scans and reductions into functions, one for each distinct body.
#pragma once

#include "kernelfuse/IR/DistinctFunctions.h"
#include "mlir/IR/SymbolTable.h"

namespace kernelfuse::fusion {

class CombinerFunctions {
public:
  explicit CombinerFunctions(mlir::SymbolTable &symbols) : functions(symbols) {}

  /// For an expanded scan or reduction, its combiner. For a compaction, the sum of i64.
  mlir::FlatSymbolRefAttr get(mlir::Operation *collective);

private:
  DistinctFunctions functions;
};

} // namespace kernelfuse::fusion
