// Integer `arith` ops as nodes of the runtime's evaluator.
#pragma once

#include "kernelfuse/Artifact/Artifact_generated.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace kernelfuse {

/// A value's node holds its bits, extended with zeros.
class HostArithmetic {
public:
  explicit HostArithmetic(std::vector<format::Node> &nodes) : nodes(nodes) {}

  /// Gives false if the op is not integer arithmetic.
  bool translate(mlir::Operation *op);

  uint32_t add(format::Opcode opcode, uint32_t a, uint32_t b = 0, uint32_t c = 0,
               int64_t immediate = 0);
  uint32_t constant(int64_t value) { return add(format::Opcode::Constant, 0, 0, 0, value); }
  void define(mlir::Value value, uint32_t node) { known[value] = node; }
  uint32_t get(mlir::Value value) const { return known.lookup(value); }

private:
  std::optional<uint32_t> compute(mlir::Operation *op);
  uint32_t extend(format::Opcode how, uint32_t node, mlir::Type type);
  uint32_t getSigned(mlir::Value value) {
    return extend(format::Opcode::SignExtend, get(value), value.getType());
  }
  uint32_t compare(mlir::arith::CmpIPredicate predicate, mlir::Value left, mlir::Value right);
  uint32_t divideRounding(mlir::Operation *op, bool up);
  uint32_t negate(uint32_t condition) { return add(format::Opcode::Equal, condition, constant(0)); }

  std::vector<format::Node> &nodes;
  llvm::DenseMap<mlir::Value, uint32_t> known;
};

} // namespace kernelfuse
