// Turns the bodies of scans and reductions into functions, one for each distinct body.
#pragma once

#include "kernelfuse/IR/DistinctFunctions.h"
#include "mlir/IR/SymbolTable.h"

namespace kernelfuse::fusion {

class CombinerFunctions {
public:
  explicit CombinerFunctions(mlir::SymbolTable &symbols) : functions(symbols) {}

  /// For the body of an expanded scan or reduction.
  mlir::FlatSymbolRefAttr outline(mlir::Region &body);
  /// The sum of i64.
  mlir::FlatSymbolRefAttr getCount(mlir::Location loc);
  /// It gives the later of two values.
  mlir::FlatSymbolRefAttr getLater(mlir::Location loc, mlir::Type type);

private:
  DistinctFunctions functions;
};

} // namespace kernelfuse::fusion
