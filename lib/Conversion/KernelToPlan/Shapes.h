// The symbolic sizes of a program's tensors, and the checks that make them true at binding.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace kernelfuse::fusion {

using kernel::Exprs;
using kernel::isUnit;

/// Computes `expr`, with `leaf` for its dimensions and for every part that the host can compute.
Int expand(mlir::AffineExpr expr, llvm::function_ref<Int(mlir::AffineExpr)> leaf);

class Shapes final : public kernel::Sizes {
public:
  /// `host` inserts into the plan's program.
  Shapes(mlir::func::FuncOp program, Emitter &host);

  /// Infers every shape, and emits every check and the results' sizes. Fails for a check that can
  /// never hold.
  mlir::LogicalResult check();
  /// Infers the shapes again, after the program has been rewritten. The first checks still hold.
  void update();

  Exprs getSizes(mlir::Value tensor) override;
  mlir::AffineExpr getExpr(mlir::OpFoldResult index) override;
  mlir::AffineExpr getConstant(int64_t value) override { return host.getAffineConstantExpr(value); }
  mlir::AffineExpr createSymbol(mlir::Value onHost);

  Int onHost(mlir::AffineExpr expr) override;
  Values onHost(llvm::ArrayRef<mlir::AffineExpr> exprs);
  /// The host's value of a scalar argument, or of integer arithmetic on those and on sizes. Else
  /// null.
  mlir::Value getScalar(mlir::Value scalar) const;

private:
  void infer() { inferBlock(program.front(), {}); }
  void inferBlock(mlir::Block &block, llvm::ArrayRef<Exprs> arguments) override;
  bool inferFromEqualSizes(mlir::Operation *op);
  void inferScalar(mlir::Operation *op);
  void define(mlir::Value tensor, Exprs inferred);
  mlir::AffineExpr find(mlir::AffineExpr size);

  void require(Int condition, const llvm::Twine &message,
               llvm::ArrayRef<mlir::AffineExpr> shown) override;
  void requireEqual(mlir::AffineExpr one, mlir::AffineExpr other,
                    const llvm::Twine &message) override;
  void requireCountable(llvm::ArrayRef<mlir::AffineExpr> shape, mlir::ValueRange counted) override;

  mlir::func::FuncOp program;
  Emitter &host;
  llvm::DenseMap<mlir::Value, Exprs> sizes;
  llvm::DenseMap<mlir::Value, mlir::AffineExpr> indices;
  llvm::DenseMap<mlir::AffineExpr, mlir::AffineExpr> equalTo;
  llvm::DenseMap<mlir::AffineExpr, mlir::Value> computed;
  llvm::DenseSet<mlir::Value> required;
  llvm::MapVector<mlir::Value, unsigned> symbols;
  /// From the program's integer scalars to the host's.
  mlir::IRMapping scalars;
  bool refused = false, isChecked = false;
  /// The larger of each two sizes that has been asked for.
  llvm::DenseMap<std::pair<mlir::AffineExpr, mlir::AffineExpr>, mlir::AffineExpr> maxima;
};

} // namespace kernelfuse::fusion
