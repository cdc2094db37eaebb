// Rewrites of a recurrence that keep its results. Those that take it by reference may replace it.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

namespace kernelfuse::kernel {

/// The type of `length` slices like this one.
mlir::RankedTensorType getStackType(mlir::Value slice, int64_t length);

// Steps.cpp
/// What a step yields.
struct Yields {
  Values states, replayed, outputs;
};
struct Recurring {
  mlir::ValueRange init, inputs;
  bool reverse = false;
  mlir::ValueRange replayed;
  std::optional<uint64_t> interval;
};
/// `compute` gets the step's arguments.
RecurOp createRecur(Tensors &t, const Recurring &how,
                    llvm::function_ref<Yields(mlir::ValueRange)> compute);
/// Gives the step's slice of it.
mlir::Value addInput(RecurOp op, mlir::Value input);
/// Gives the stack of each of these values of the step.
Values addOutputs(RecurOp &op, mlir::ValueRange slices);
/// Drops the outputs that nothing uses, and the ops that only they need.
void dropUnused(RecurOp &op);
/// Drops the replayed states, the kept ones and the inputs that no result needs, with the checks of
/// their sizes.
void dropUnneeded(RecurOp &op);
/// The op also gives its states at every so many steps.
void keepStates(RecurOp &op, int64_t interval);

// Resets.cpp: these leave a plain loop.
void expandHeads(Tensors &t, RecurOp &op);
/// The plain loop stores every state.
void expandIntervals(Tensors &t, RecurOp &op);

// Hoisting.cpp
/// Moves out what is the same in every step, and the collectives and gathers that need no state.
void hoistFromStep(Tensors &t, RecurOp &op);
/// Moves out all on which no state depends, but for maps that only lead to outputs.
void sinkFromStep(Tensors &t, RecurOp &op);

// Collectives.cpp: these emit a loop, and give what replaces the op's results. The op has a body.
Values writeAsLoop(Tensors &t, ScanOp op);
/// It has one axis.
Values writeAsLoop(Tensors &t, ReduceOp op);

// Contraction.cpp
/// Makes one `math.fma` of a sum and a product that nothing else uses. Each map has one result.
void contractStep(RecurOp op);

// Merging.cpp
void mergeLoops(mlir::func::FuncOp program);

// Stacking.cpp
/// Emits a step's op for all steps at once. `stacks` maps the values that differ between steps.
void stackOp(Tensors &t, mlir::Operation *op, mlir::OpFoldResult length, mlir::IRMapping &stacks);

} // namespace kernelfuse::kernel
