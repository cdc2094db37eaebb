// The symbolic sizes of a program's tensors, and the checks that make them true at binding.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/IRMapping.h"

namespace kernelfuse::fusion {

/// Sizes, or indices. A symbol is a value that the host knows, and a dimension is an index.
using Exprs = llvm::SmallVector<mlir::AffineExpr, 4>;

/// Computes `expr`, with `leaf` for its dimensions and for every part that the host can compute.
Int expand(mlir::AffineExpr expr, llvm::function_ref<Int(mlir::AffineExpr)> leaf);

class Shapes {
public:
  /// `host` inserts into the plan's program.
  explicit Shapes(Emitter &host) : host(host) {}

  /// Infers every shape and emits every check. Fails for a check that can never hold.
  mlir::LogicalResult infer(mlir::func::FuncOp program);

  /// Sizes that a check makes equal are the same expression.
  Exprs getSizes(mlir::Value tensor);
  /// The shape to which the operands broadcast. `indexed` is an operand's number, and one of its
  /// dimensions that takes no part.
  Exprs broadcast(mlir::ValueRange operands,
                  std::optional<std::pair<size_t, size_t>> indexed = std::nullopt);
  /// An offset, size, stride or padding of a view.
  mlir::AffineExpr getExpr(mlir::OpFoldResult index);
  unsigned getNumSymbols() const { return symbols.size(); }

  Int onHost(mlir::AffineExpr expr);
  Values onHost(llvm::ArrayRef<mlir::AffineExpr> exprs);
  /// The host's value of a scalar argument, or of integer arithmetic on those and on sizes. Else
  /// null.
  mlir::Value getScalar(mlir::Value scalar) const;

private:
  Exprs inferSizes(mlir::Operation *op);
  Exprs inferView(mlir::Operation *op);
  Exprs inferCombining(mlir::ValueRange inputs, mlir::ValueRange init);

  void inferScalar(mlir::Operation *op);
  void define(mlir::Value tensor, Exprs inferred);
  mlir::AffineExpr createSymbol(mlir::Value onHost);
  mlir::AffineExpr find(mlir::AffineExpr size);

  void require(Int condition, const llvm::Twine &message, llvm::ArrayRef<mlir::AffineExpr> shown);
  void requireEqual(mlir::AffineExpr one, mlir::AffineExpr other, const llvm::Twine &message);
  /// Checks the limit on elements, unless one of `counted` has the same shape.
  void requireCountable(llvm::ArrayRef<mlir::AffineExpr> shape, mlir::ValueRange counted);

  Emitter &host;
  llvm::DenseMap<mlir::Value, Exprs> sizes;
  llvm::DenseMap<mlir::Value, mlir::AffineExpr> indices;
  llvm::DenseMap<mlir::AffineExpr, mlir::AffineExpr> equalTo;
  llvm::DenseMap<mlir::AffineExpr, mlir::Value> computed;
  llvm::DenseSet<mlir::Value> required;
  Values symbols;
  /// From the program's integer scalars to the host's.
  mlir::IRMapping scalars;
  bool refused = false;
};

} // namespace kernelfuse::fusion
