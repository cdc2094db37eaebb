// Differentiates programs. docs/gradients.md gives the method.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse::kernel {

/// On a function that `kernel-differentiate` has added.
constexpr llvm::StringLiteral derivedAttrName = "kernel.derived";
/// On an argument of a backward program: only its shape is used.
constexpr llvm::StringLiteral unreadAttrName = "kernel.unread";
/// On a backward program: the location of the forward ops that it runs again.
constexpr llvm::StringLiteral recomputesAttrName = "kernel.recomputes";

/// Makes plain loops of the block's recurrences, which in reverse mode keep states.
void prepareRecurrences(mlir::Block &block, bool isForward);

/// Adds ops before the terminator of a block that has been through that and `expandPrograms`. In
/// reverse mode the seeds are the cotangents of the outputs, and it gives those of the inputs. In
/// forward mode it goes the other way. It gives tensors, of rank 0 for a scalar.
mlir::FailureOr<Values> differentiateBlock(mlir::Block &block, mlir::ValueRange inputs,
                                           mlir::ValueRange outputs, mlir::ValueRange seeds,
                                           bool isForward, const mlir::SymbolTable &symbols);

/// Replaces each `kernel.vjp` and `kernel.jvp`. Gives whether there was any.
mlir::FailureOr<bool> expandDerivatives(mlir::func::FuncOp program,
                                        const mlir::SymbolTable &symbols);

/// Turns a gradient into its backward program, and gives the forward one, which is in no module.
/// `primal` has the values of the program that was differentiated, with its `results`.
mlir::func::FuncOp splitGradient(mlir::func::FuncOp gradient,
                                 const llvm::DenseSet<mlir::Value> &primal,
                                 mlir::ValueRange results, unsigned argumentCount);

} // namespace kernelfuse::kernel
