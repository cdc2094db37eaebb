// The kernel dialect. KernelOps.td describes it.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/Meaning.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelDialect.h.inc"
#include "kernelfuse/Dialect/Kernel/IR/KernelInterfaces.h.inc"
#define GET_OP_CLASSES
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h.inc"

namespace kernelfuse::kernel {

/// On an argument: the number of the result that may share its memory.
constexpr llvm::StringLiteral aliasAttrName = "kernel.alias";

/// On a function of scalars: for each float argument, the function that gives its partial
/// derivative.
constexpr llvm::StringLiteral derivativesAttrName = "kernel.derivatives";

/// On a program: for each of its last results, the place and the message of an assertion that has
/// failed if that result is written.
constexpr llvm::StringLiteral assertionsAttrName = "kernel.assertions";

/// On a private function that `kernel-outline-programs` has made, or that is to be compiled alike.
constexpr llvm::StringLiteral programAttrName = "kernel.program";

/// For messages.
constexpr llvm::StringLiteral elementTypeNames =
    "i1, i8, i16, i32, i64, index, f16, bf16, f32 or f64";

/// Whether tensors may hold elements of this type.
bool isElementType(mlir::Type type);

/// A scalar has the empty shape.
llvm::ArrayRef<int64_t> getShape(mlir::Type type);

/// The shape to which the types broadcast, if they do.
std::optional<llvm::SmallVector<int64_t>> getBroadcastShape(mlir::TypeRange types);

/// Checks that the op is one that a body may hold: scalar arith, math, scf.if or func.call.
mlir::LogicalResult verifyScalarOp(mlir::Operation *root);

/// Whether the op stands among a function's tensors, and in no body of scalars.
bool isAmongTensors(mlir::Operation *op);

/// Creates a map, whose body `compute` fills in from one element of each input. Its results have
/// `shape`, or by default the shape to which the inputs broadcast.
using BodyBuilder = llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::ValueRange)>;
MapOp createMap(mlir::OpBuilder &builder, mlir::Location loc, mlir::ValueRange inputs,
                BodyBuilder compute, std::optional<llvm::ArrayRef<int64_t>> shape = std::nullopt);

/// Fills an empty region with a block that takes `types` and yields what `compute` returns.
void buildBody(mlir::OpBuilder &builder, mlir::Location loc, mlir::Region &region,
               mlir::TypeRange types, BodyBuilder compute);

llvm::SmallVector<mlir::Type> getElementTypes(mlir::ValueRange values);

} // namespace kernelfuse::kernel
