// The block dialect. BlockOps.td describes it.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelEnums.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "kernelfuse/Dialect/Block/IR/BlockDialect.h.inc"
#define GET_OP_CLASSES
#include "kernelfuse/Dialect/Block/IR/BlockOps.h.inc"
