// Runs a scalar body on sample values, with no code generation.
#pragma once

#include "mlir/IR/SymbolTable.h"

namespace kernelfuse::kernel {

/// An integer, extended with its sign, or a float of any type. Floats are not rounded to their
/// types, so that only what the body means shows.
struct Number {
  int64_t integer = 0;
  double real = 0;
};

class Evaluation {
public:
  /// Nothing if the body calls an extern, looks at a float's bits, or is very long.
  static std::optional<Evaluation> create(mlir::Block &body, const mlir::SymbolTable &symbols);

  /// The inputs are the body's arguments, and then the values in `outside`.
  llvm::SmallVector<Number> run(llvm::ArrayRef<Number> inputs);
  size_t getSize() const { return steps.size(); }

  /// The unknowns from which the scalars that the body uses from outside follow.
  llvm::SmallVector<mlir::Value> outside;
  /// Its ops, with those of the functions that it calls.
  llvm::SmallVector<mlir::Operation *> operations;

  struct Step;
  using Rule = Number (*)(const Step &, Number, Number, Number);
  struct Step {
    Rule rule;
    /// Each is a place in `values`.
    std::array<uint32_t, 3> operands;
    uint32_t result;
    /// Of the first operand and of the result. 64 for floats.
    unsigned operandBits, bits;
    uint64_t predicate;
  };

private:
  using Places = llvm::DenseMap<mlir::Value, uint32_t>;
  uint32_t addValue(Number value = {});
  uint32_t find(mlir::Value value, Places &places, int depth);
  bool addBlock(mlir::Block &block, Places &places, int depth,
                llvm::SmallVector<uint32_t> &yielded);
  bool addOp(mlir::Operation *op, Places &places, int depth);

  const mlir::SymbolTable *symbols = nullptr;
  std::vector<Step> steps;
  std::vector<Number> values;
  llvm::SmallVector<uint32_t> inputPlaces, resultPlaces;
};

} // namespace kernelfuse::kernel
