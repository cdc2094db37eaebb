// Goes on from the output of a pass after fusion, which a person or another pass may have changed.
#pragma once

#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Target/InstructionSet.h"

#include "mlir/IR/BuiltinOps.h"

namespace kernelfuse {

/// Whether the source is a plan for a GPU. It is read only if it may be one.
bool isPlanForGpu(const File &source, const std::string &entry);

/// What is left of `addPlanningPasses`. Fails if the plan is for another target than this one.
Status addRemainingPasses(mlir::OpPassManager &passes, mlir::ModuleOp module,
                          const std::string &name, const CompileOptions &options,
                          const InstructionSet *cpu, const Tuning &tuning);

/// Whether no kernel has been expanded yet.
bool hasRegionsInKernels(mlir::ModuleOp module);

} // namespace kernelfuse
