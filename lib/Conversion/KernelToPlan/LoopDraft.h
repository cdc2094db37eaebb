// Emits the scalar program of a loop: its step, and what joins it.
#pragma once

#include "Draft.h"

namespace kernelfuse::fusion {

/// It changes nothing in the region until it is committed.
class LoopDraft {
public:
  /// Gives a value's buffer if an earlier region has stored it, or it is there from the start.
  using Locate = std::function<const Buffer *(mlir::Value)>;

  LoopDraft(Region &region, Dataflow &flow, Emitter &host, CombinerFunctions &combiners,
            Locate locate, mlir::Location loc);
  ~LoopDraft();
  LoopDraft(const LoopDraft &) = delete;
  LoopDraft &operator=(const LoopDraft &) = delete;

  void emitStates();
  /// Finds the loop's indices for a shape that needs these elements, and adds dimensions for the
  /// rest.
  std::optional<Exprs> embed(llvm::ArrayRef<mlir::AffineExpr> sizes,
                             llvm::ArrayRef<Element> wanted);
  /// Nothing if the loop cannot have them. `refusal` then says why.
  std::optional<Values> emit(llvm::ArrayRef<Element> wanted);
  /// `sources` are the inputs and then the identity.
  Values createTotal(kernel::ReduceOp reduce, mlir::ValueRange sources, plan::Dims dims,
                     bool isPartial);
  /// Whether a block can hold these dimensions whole too, and still leave many blocks.
  bool canHold(plan::Dims dims) const;
  /// The dimensions that `embed` has added.
  plan::Dims getAdded() const;
  void commit();

  Draft draft;
  /// The dimensions that this draft makes whole.
  plan::Dims whole = 0;
  bool usesSteps = false, usesFinals = false, exchanges = false;
  std::string refusal;

private:
  Elements collect(llvm::ArrayRef<Element> wanted, bool stopsAtSlices);
  /// The state whose final value this is, or else the value.
  mlir::Value getResident(mlir::Value value) const;
  bool emitResident(const Element &element);

  Region &region;
  LoopShape &shape;
  Dataflow &flow;
  CombinerFunctions &combiners;
  Locate locate;
  /// The region's rank without the draft.
  size_t rank;
};

/// The dimensions of the region that a reduction's axes are, at these indices of its domain.
plan::Dims getReducedDims(kernel::ReduceOp reduce, llvm::ArrayRef<mlir::AffineExpr> indices);

} // namespace kernelfuse::fusion
