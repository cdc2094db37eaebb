// The names of combiners. Combiners.h says what they do.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelEnums.h.inc"
