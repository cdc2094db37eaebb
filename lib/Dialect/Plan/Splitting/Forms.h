// The closed forms of a step: those in which a few numbers summarise any run of steps.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Loop.h"

namespace kernelfuse::plan {

/// A summary is more precise than the states. One that starts at the line's start needs only its
/// last values, its outcome.
class Form {
public:
  virtual ~Form() = default;

  virtual llvm::StringRef getName() const = 0;
  virtual size_t countOutcome() const = 0;
  virtual Values getIdentity(Emitter &e) const = 0;
  /// The summary that leads to these states from any.
  virtual Values getConstant(Emitter &e, mlir::ValueRange states) const = 0;
  virtual Values combine(Emitter &e, mlir::ValueRange earlier, mlir::ValueRange later) const = 0;
  /// Adds the step from which the form was derived.
  virtual Values advance(Emitter &e, mlir::ValueRange summary) const = 0;
  virtual Values getStates(Emitter &e, mlir::ValueRange outcome) const = 0;
  /// Whether a chunk leads from one outcome to another, to well within the states' own rounding.
  virtual Int leads(Emitter &e, mlir::ValueRange before, mlir::ValueRange chunk,
                    mlir::ValueRange after) const = 0;
};

/// Each gives the form in which these states follow from themselves, or null. It emits the step's
/// coefficients, which treat any other state as known.
std::unique_ptr<Form> deriveAffine(Emitter &e, const Loop &loop, llvm::ArrayRef<CarryOp> states);
std::unique_ptr<Form> deriveRatio(Emitter &e, const Loop &loop, llvm::ArrayRef<CarryOp> states);

/// Follows values that depend on the states through the step. `follow` gets each op that uses one,
/// and gives its result's terms. Values that have none are in the map too.
template <typename Terms>
using TermMap = llvm::DenseMap<mlir::Value, std::optional<Terms>>;
template <typename Terms>
void followStates(const Loop &loop, TermMap<Terms> &terms,
                  llvm::function_ref<std::optional<Terms>(mlir::Operation *)> follow) {
  for (mlir::Operation *op : Operations(llvm::make_pointer_range(*loop.fused.getBody()))) {
    if (llvm::isa<CarryOp>(op) ||
        llvm::none_of(getUsedValues(op), [&](mlir::Value used) { return terms.contains(used); }))
      continue;
    std::optional<Terms> own = op->getNumResults() == 1 ? follow(op) : std::nullopt;
    for (mlir::Value result : op->getResults())
      terms[result] = own;
  }
}

} // namespace kernelfuse::plan
