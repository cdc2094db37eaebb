// How the ops of a fused region touch memory.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

namespace kernelfuse::plan {

inline bool isLoad(mlir::Operation *op) { return llvm::isa<LoadOp, GatherOp>(op); }
inline bool isStore(mlir::Operation *op) { return llvm::isa<StoreOp, ScatterOp>(op); }

bool isConstantZero(mlir::Value value);
/// The address of the whole buffer that an address points into.
mlir::Value getBuffer(mlir::Value address);

/// A direct access, as `plan.load` and `plan.store` make them.
struct View {
  mlir::OpOperand *address;
  mlir::MutableOperandRange strides;
  mlir::Type element;
  /// Null for a view whose packed elements are neighbours.
  ComponentAttr component;
  /// Null until a variant is chosen.
  AccessAttr access;
  llvm::SmallVector<WithinOp, 1> bounds;
  /// Whether dimension 0 numbers the parts of a loop.
  bool isDistributed;

  bool hasMode(AccessMode mode) const { return access && access.getMode() == mode; }
  /// The elements from one to the next, where it is packed.
  int getPitch() const { return component ? component.getCount() : 1; }
  /// Whether several elements of the region are one of the view.
  bool isBroadcast() const {
    return llvm::any_of(strides.getAsOperandRange().drop_front(isDistributed), isConstantZero);
  }
};
std::optional<View> getView(mlir::Operation *op);
void setAccess(mlir::Operation *op, AccessAttr access);

/// The dimension whose index a `plan.index` or `plan.within` depends on.
std::optional<unsigned> getIndexedDimension(mlir::Operation *op);
void setIndexedDimension(mlir::Operation *op, unsigned dimension);

/// An access at a computed offset, as `plan.gather` and `plan.scatter` make them.
struct Indexed {
  mlir::Value address, offset, condition;
  mlir::ValueRange row;
  mlir::Type element;
};
std::optional<Indexed> getIndexed(mlir::Operation *op);

/// Drops the `row` of a gather or scatter, when another dimension becomes the last.
void forgetRows(mlir::Operation *op);

/// Gives the region these dimensions, each of which is one of its own, or new if it is -1. A new
/// one has `newSize`, and strides of `zero`.
void setDimensions(FusedOp fused, llvm::ArrayRef<int64_t> from, mlir::Value newSize,
                   mlir::Value zero);

/// Whether a staged tile copies the view. It leaves alone what is broadcast within a warp, and
/// what has bounds other than along the line.
bool isStaged(FusedOp fused, const View &view);

} // namespace kernelfuse::plan
