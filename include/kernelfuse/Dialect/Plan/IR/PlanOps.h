// The plan dialect. PlanOps.td describes it.
#pragma once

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
#define GET_ATTRDEF_CLASSES
#include "kernelfuse/Dialect/Plan/IR/PlanAttributes.h.inc"
#define GET_OP_CLASSES
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h.inc"

namespace kernelfuse::plan {

/// Marks a function as a kernel.
constexpr llvm::StringLiteral kernelAttrName = "plan.kernel";

/// On a fused region and its step: why fusion could not add it to an earlier one.
constexpr llvm::StringLiteral reasonAttrName = "reason";

/// As users read it.
std::string getName(ScheduleKind kind);

/// Erases the block's ops that have neither a use nor an effect.
void eraseDeadOps(mlir::Block &block);

/// The values that a kernel for this region takes, widest first so that none needs padding.
llvm::SmallVector<mlir::Value> getParameters(FusedOp fused);

/// The bytes of those parameters.
int64_t getParameterBytes(FusedOp fused);

/// A direct access, as `plan.load` and `plan.store` make them.
struct View {
  mlir::OpOperand *address;
  mlir::MutableOperandRange strides;
  mlir::Type element;
  /// Null for a view whose packed elements are neighbours.
  ComponentAttr component;

  /// The elements from one to the next, where it is packed.
  int getPitch() const { return component ? component.getCount() : 1; }
};
std::optional<View> getView(mlir::Operation *op);

/// An access at a computed offset, as `plan.gather` and `plan.scatter` make them.
struct Indexed {
  mlir::Value address, offset, condition;
  mlir::ValueRange row;
  mlir::Type element;
};
std::optional<Indexed> getIndexed(mlir::Operation *op);

} // namespace kernelfuse::plan
