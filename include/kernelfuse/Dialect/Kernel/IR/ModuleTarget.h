// The architecture and parameter budget that a module is compiled for.
#pragma once

#include "kernelfuse/Target/Architecture.h"
#include "kernelfuse/Target/InstructionSet.h"

#include "mlir/IR/BuiltinOps.h"

namespace kernelfuse {

struct ModuleTarget {
  const Architecture *architecture;
  int64_t budget;

  /// Takes each from the arguments, else from the module's attributes, else from the defaults.
  static mlir::FailureOr<ModuleTarget> get(mlir::ModuleOp module, llvm::StringRef arch = "",
                                           int64_t budget = 0);
  void attach(mlir::ModuleOp module) const;
};

/// For a pass's option `isa`. It is null if that is empty, and so the target is a GPU.
mlir::FailureOr<const InstructionSet *> findInstructionSet(mlir::ModuleOp module,
                                                           llvm::StringRef name);
/// The same for a pass that serves the CPU alone, and takes the host's by default.
mlir::FailureOr<const InstructionSet *> requireInstructionSet(mlir::ModuleOp module,
                                                              llvm::StringRef name);

/// That of a module which has been planned for the CPU, or else empty. Both of the above default to
/// it.
llvm::StringRef getStatedIsa(mlir::ModuleOp module);
void stateIsa(mlir::ModuleOp module, const InstructionSet &set);

} // namespace kernelfuse
