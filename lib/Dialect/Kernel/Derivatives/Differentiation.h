// One sweep over some ops, which gives values their cotangents, or their tangents.
#pragma once

#include "Real.h"
#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "mlir/IR/SymbolTable.h"

namespace kernelfuse::kernel {

enum class Mode { Reverse, Forward };

/// The type of the elements of a value's tangent or cotangent.
mlir::Type getLinearType(mlir::Value value);

/// Whether it is a maximum on which the results of its block provably do not depend.
bool cancelsOut(mlir::Operation *op);

/// A tensor's tangent or cotangent has its shape. So has a scalar's, but for the cotangent of one
/// outside all bodies: that comes from a reduction, and is a tensor of rank 0.
class Differentiation {
public:
  using Operations = llvm::SmallVector<mlir::Operation *>;

  Differentiation(Emitter &e, const mlir::SymbolTable &symbols, Mode mode)
      : e(e), t(e), mode(mode), symbols(symbols) {}
  /// For the scalars of a new body. In a named combiner, a tie goes to the later element.
  Differentiation nest(bool isNamedCombiner = false);

  /// For the tensors of a new step.
  Differentiation enterStep();
  /// In reverse mode, what a step adds to the cotangents of values from outside it. Each has the
  /// shape to which its value was broadcast, so that one sum serves that and all steps.
  llvm::ArrayRef<std::pair<mlir::Value, Linear>> getOwed() const { return owed; }

  /// Whether it depends on what is varied.
  bool isActive(mlir::Value value) const {
    return active.contains(value) || (outer && outer->isActive(value));
  }
  void activate(mlir::Value value);
  /// The active scalars that an op's bodies use from outside.
  Values getCaptured(mlir::Operation *op) const;

  Linear get(mlir::Value value) const;
  Linears get(mlir::ValueRange values) const;
  /// With zeros for none. A scalar's is a scalar.
  mlir::Value getOrZeros(mlir::Value value);
  /// Adds to what an active value has.
  void add(mlir::Value value, Linear linear);
  /// The same for a cotangent of the shape to which the value was broadcast.
  void addBroadcast(mlir::Value value, Linear cotangent);

  /// Emits ops, and finds which of their results are active.
  Operations record(llvm::function_ref<void()> emit);
  void markActive(mlir::Operation *op);
  void sweep(llvm::ArrayRef<mlir::Operation *> ops);
  /// Differentiates the op by way of others that give the same results.
  void differentiateAs(mlir::Operation *op, llvm::function_ref<Values()> emit);

  /// A map like `like`, whose body gets an element of each operand and of each linear value.
  Linears mapLinear(mlir::Value like, mlir::ValueRange operands, llvm::ArrayRef<Linear> linears,
                    llvm::function_ref<Linears(mlir::ValueRange, llvm::ArrayRef<Linear>)> compute);

  /// After an error.
  bool hasFailed() const { return failed; }
  void fail() { outer ? outer->fail() : void(failed = true); }

  Emitter &e;
  Tensors t;
  const Mode mode;

private:
  void differentiate(mlir::Operation *op);
  bool isOwed(mlir::Value value) const {
    return step && mode == Mode::Reverse && value.getParentBlock() != step;
  }
  void differentiateBranch(mlir::Operation *op);
  void differentiateCall(mlir::Operation *op);
  /// `apply` multiplies by the derivative of one result by one operand.
  void applySlopes(mlir::Operation *op,
                   llvm::function_ref<Linear(mlir::OpResult, unsigned, Linear)> apply);

  const mlir::SymbolTable &symbols;
  Differentiation *outer = nullptr;
  /// The block that it is for, if that is a step.
  mlir::Block *step = nullptr;
  llvm::SmallVector<std::pair<mlir::Value, Linear>, 0> owed;
  bool splitsTies = true, failed = false;
  llvm::DenseSet<mlir::Value> active;
  llvm::DenseMap<mlir::Value, Linear> linears;
};

} // namespace kernelfuse::kernel
