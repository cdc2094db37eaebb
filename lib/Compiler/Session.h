// An MLIR context whose diagnostics become statuses, and the reading of programs into it.
#pragma once

#include "kernelfuse/Compiler/Program.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class PassManager;
} // namespace mlir

namespace kernelfuse {

class Session {
public:
  Session();

  /// Parses, verifies and imports `source`, and leaves the entry point as its only public function.
  /// With `takesPlans` it may be the output of any later pass, and is then left with one plan.
  Result<mlir::OwningOpRef<mlir::ModuleOp>> read(const File &source, const std::string &entry,
                                                 bool takesPlans = false);

  /// The errors since the last call.
  Status takeErrors();

  mlir::MLIRContext context;

private:
  std::vector<Message> errors;
  /// That of the first error.
  StatusCode code = StatusCode::InvalidInput;
};

/// Whether it has been through fusion.
bool isPlanned(mlir::ModuleOp module);

/// Marks every combiner as associative.
void trustCombiners(mlir::ModuleOp module);

/// Verifies each pass if that is asked for, and stops after one if the call is interrupted.
void configure(mlir::PassManager &passes);

} // namespace kernelfuse
