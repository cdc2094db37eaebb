// The kernel dialect's transformations, for the passes that begin with them.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace kernelfuse::kernel {

/// The entry points: public functions with a body, apart from kernels and what bodies call.
llvm::SmallVector<mlir::func::FuncOp> getPrograms(mlir::ModuleOp module);

/// Inlines those of the calls that are wanted, and of the calls that this brings in.
void inlineCalls(llvm::SmallVector<mlir::func::CallOp> calls, const mlir::SymbolTable &symbols,
                 llvm::function_ref<bool(mlir::func::CallOp, mlir::func::FuncOp callee)> isWanted);

/// Adds the symbols that these ops use, and those that they use in turn. Unlike MLIR's own search,
/// it looks into ops that no dialect defines.
void addReached(llvm::SetVector<mlir::Operation *> &reached, const mlir::SymbolTable &symbols);
/// Erases the symbols that are private and that nothing else reaches, or only those that `mayGo`.
void eraseUnreached(mlir::ModuleOp module, mlir::SymbolTable &symbols,
                    llvm::function_ref<bool(mlir::Operation *)> mayGo = nullptr);

/// From the modules and the functions in it, and from their arguments.
void dropKernelAttributes(mlir::Operation *root);

/// As `normalizePrograms`, but for these alone, and so that they can still be differentiated.
mlir::LogicalResult expandPrograms(mlir::ModuleOp module,
                                   llvm::ArrayRef<mlir::func::FuncOp> programs);
/// See `kernel-normalize-program`.
mlir::LogicalResult normalizePrograms(mlir::ModuleOp module);

// An assertion on data is a `cf.assert` of the element of a `tensor<i1>`.

/// That tensor, if the op is such an assertion.
mlir::Value getAsserted(mlir::Operation *op);
/// Asserts that all elements are true.
void createAssertion(Tensors &t, mlir::Value conditions, llvm::StringRef message);
void eraseAssertion(mlir::Operation *check);
/// Moves those of each step to after its loop.
void hoistAssertions(mlir::func::FuncOp program);
/// Makes each a further result, which `assertionsAttrName` describes.
void returnAssertions(mlir::func::FuncOp program);

/// Writes it as a scan, and a scatter to the places that this gives.
void expandCompact(Tensors &t, CompactOp op);
/// Writes the op with simpler ones, and gives whether it has. What is left in the end are maps,
/// iotas, gathers, scatters, named reductions of types that they work in, and recurrences with no
/// option but `reverse`.
bool expandToBasics(Tensors &t, mlir::Operation *op);

/// See `kernel-approximate-math`.
void approximateMath(mlir::ModuleOp module);
/// See `kernel-contract-arithmetic`.
void contractArithmetic(mlir::ModuleOp module);
/// The same for one addition or subtraction, which it may erase.
void contractSum(mlir::Operation *sum, bool isInCombiner);

/// Canonicalises the kernel ops, merges equal ops, and erases unused ones. With those go the checks
/// of their shapes, so these must have been taken first.
void simplifyProgram(mlir::func::FuncOp program);

/// Merges the ops of a block that are the same.
void mergeEqualOps(mlir::Block &block);

/// A scatter's indices, with its rank, and with as many on the axis as it has values.
mlir::Value spreadIndices(Tensors &t, ScatterOp scatter);
/// The same, with -1 for each that comes again later.
mlir::Value dropOverwritten(Tensors &t, ScatterOp scatter);

/// See `kernel-trim-steps`.
void trimSteps(mlir::func::FuncOp program);
/// See `kernel-widen-products`.
void widenProducts(mlir::func::FuncOp program, const mlir::SymbolTable &symbols);
/// See `kernel-sort-scatters`.
void sortScatters(mlir::func::FuncOp program);
/// See `kernel-order-scatters`.
void orderScatters(mlir::func::FuncOp program);
/// See `kernel-flatten-wide-ops`.
void flattenWideOps(mlir::func::FuncOp program, const mlir::SymbolTable &symbols);
/// See `kernel-split-dimensions`.
void splitDimensions(mlir::func::FuncOp program);
/// See `kernel-expand-combiners`. `sumsInF64` is for a target that adds in long chains, not in
/// trees.
void expandCombiners(mlir::func::FuncOp program, bool sumsInF64 = false);

} // namespace kernelfuse::kernel
