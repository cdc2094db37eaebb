// Keeps one function for each distinct body.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OperationSupport.h"

namespace kernelfuse {

class DistinctFunctions {
public:
  explicit DistinctFunctions(mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// Takes a detached function. Gives the name of an earlier one that is the same, or else inserts
  /// it, with its number between `prefix` and `suffix`.
  mlir::FlatSymbolRefAttr insert(mlir::func::FuncOp function, const std::string &prefix,
                                 const std::string &suffix = "") {
    using Equivalence = mlir::OperationEquivalence;
    llvm::hash_code hash = hash_value(function.getFunctionType());
    function.getBody().walk([&](mlir::Operation *op) {
      hash = llvm::hash_combine(hash, Equivalence::computeHash(op, Equivalence::ignoreHashValue,
                                                               Equivalence::ignoreHashValue,
                                                               Equivalence::IgnoreLocations));
    });
    for (mlir::func::FuncOp earlier : known[hash])
      if (Equivalence::isRegionEquivalentTo(&earlier.getBody(), &function.getBody(),
                                            Equivalence::IgnoreLocations)) {
        function.erase();
        return mlir::FlatSymbolRefAttr::get(earlier);
      }
    function.setName(prefix + std::to_string(count++) + suffix);
    known[hash].push_back(function);
    return mlir::FlatSymbolRefAttr::get(symbols.insert(function));
  }

private:
  mlir::SymbolTable &symbols;
  llvm::DenseMap<llvm::hash_code, llvm::SmallVector<mlir::func::FuncOp, 1>> known;
  int count = 0;
};

} // namespace kernelfuse
