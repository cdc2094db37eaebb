// The plan dialect. PlanOps.td describes it.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelEnums.h"
#include "kernelfuse/Dialect/Plan/IR/Tile.h"
#include "kernelfuse/Support/Hardware.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/SetVector.h"

#include "kernelfuse/Dialect/Plan/IR/PlanDialect.h.inc"
#include "kernelfuse/Dialect/Plan/IR/PlanEnums.h.inc"
#include "kernelfuse/Dialect/Plan/IR/PlanInterfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "kernelfuse/Dialect/Plan/IR/PlanAttributes.h.inc"
#define GET_OP_CLASSES
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h.inc"

namespace kernelfuse::plan {

/// Marks a function as a kernel.
constexpr llvm::StringLiteral kernelAttrName = "plan.kernel";
/// Takes its place on one of the CPU's kernels, once that reads its parameters from memory.
constexpr llvm::StringLiteral taskAttrName = "plan.task";
/// On a kernel whose schedule has been expanded: the shared memory that was predicted for it.
constexpr llvm::StringLiteral sharedBytesAttrName = "plan.shared_bytes";

/// Whether it is one of ours, or is marked as a kernel for NVVM.
inline bool isKernelFunction(mlir::Operation *op) {
  return op->hasAttr(kernelAttrName) || op->hasAttr("nvvm.kernel");
}

/// As users read it.
std::string getName(ScheduleKind kind);

/// Erases the block's ops that have neither a use nor an effect.
void eraseDeadOps(mlir::Block &block);

/// The values that a kernel for this region takes, widest first so that none needs padding.
llvm::SmallVector<mlir::Value> getParameters(FusedOp fused);

/// The bytes of those parameters.
int64_t getParameterBytes(FusedOp fused);

} // namespace kernelfuse::plan
