// Builds combiners: as functions, and over states that may not exist.
#pragma once

#include "kernelfuse/Emit/Emitter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse {

using CombinerBuilder =
    llvm::function_ref<Values(mlir::ValueRange earlier, mlir::ValueRange later)>;

/// A state that may not exist: combiners need no identity, so nothing can stand for "nothing".
struct Maybe {
  Values state;
  Int exists;
};

/// A state that does not exist changes nothing.
inline Maybe combineMaybes(Emitter &e, const Maybe &earlier, const Maybe &later,
                           CombinerBuilder combine) {
  if (earlier.exists.getConstant() == 0)
    return later;
  if (later.exists.getConstant() == 0)
    return earlier;
  Values both = combine(earlier.state, later.state);
  return {
      e.selectEach(later.exists, e.selectEach(earlier.exists, both, later.state), earlier.state),
      earlier.exists | later.exists};
}

/// The same, for states whose last value says whether they exist.
inline Values combineFlagged(Emitter &e, mlir::ValueRange earlier, mlir::ValueRange later,
                             CombinerBuilder combine) {
  Maybe both = combineMaybes(e, {earlier.drop_back(), e(earlier.back())},
                             {later.drop_back(), e(later.back())}, combine);
  both.state.push_back(both.exists);
  return both.state;
}

/// A detached, private function that takes two states and gives one.
inline mlir::func::FuncOp
createCombiner(mlir::Location loc, mlir::TypeRange state,
               llvm::function_ref<Values(Emitter &, mlir::ValueRange, mlir::ValueRange)> combine) {
  llvm::SmallVector<mlir::Type> pair(state);
  llvm::append_range(pair, state);
  auto function = mlir::func::FuncOp::create(
      loc, "combiner", mlir::FunctionType::get(loc.getContext(), pair, state));
  function.setPrivate();
  Emitter e(loc, function.addEntryBlock());
  mlir::ValueRange both = function.getArguments();
  mlir::func::ReturnOp::create(
      e, combine(e, both.take_front(state.size()), both.drop_front(state.size())));
  return function;
}

inline mlir::func::FuncOp createSum(mlir::Location loc, mlir::Type integer) {
  return createCombiner(loc, integer,
                        [](Emitter &e, mlir::ValueRange earlier, mlir::ValueRange later) {
                          return Values{e(earlier[0]) + e(later[0])};
                        });
}

} // namespace kernelfuse
