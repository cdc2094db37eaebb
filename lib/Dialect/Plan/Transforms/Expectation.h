// The values that the host will most likely have, by which modes are chosen. Guards test them.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

namespace kernelfuse::plan {

/// It takes operands to be packed in row-major order at aligned addresses, and dynamic sizes to be
/// round numbers.
class Expectation {
public:
  explicit Expectation(ProgramOp program);

  /// Nothing for what depends on a scalar argument, or on a member of a batch.
  std::optional<int64_t> get(mlir::Value value);

private:
  mlir::Attribute evaluate(mlir::Operation *op);
  std::optional<int64_t> getSize(unsigned operand, unsigned dimension);

  mlir::FunctionType signature;
  llvm::DenseMap<unsigned, ResultOp> results;
  /// The dynamic sizes that a check ties to something else.
  llvm::DenseMap<std::pair<unsigned, unsigned>, int64_t> sizes;
  llvm::DenseMap<mlir::Value, mlir::Attribute> known;
};

} // namespace kernelfuse::plan
