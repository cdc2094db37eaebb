// The values of one run of the reference, and how its ops read and write their elements.
#pragma once

#include "Bodies.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Runtime/Tensor.h"

namespace kernelfuse::reference {

using Index = llvm::ArrayRef<int64_t>;

uint64_t read(const Tensor &tensor, Index index);
void write(const Tensor &tensor, Index index, uint64_t bits);

/// A view that repeats the tensor over `shape`, which it must fit.
Tensor broadcast(const Tensor &own, const Shape &shape);

/// In row-major order.
void forEachIndex(Index shape, llvm::function_ref<void(Index)> visit);

template <typename... Parts>
Status refuse(mlir::Operation *op, const Parts &...parts) {
  return invalidInputAt(getPlace(op->getLoc()), parts...);
}

/// A scalar is a tensor of rank 0.
struct Frame {
  const Bodies &bodies;
  llvm::DenseMap<mlir::Value, OwnedTensor> values;

  Tensor get(mlir::Value value) const { return values.at(value).view; }
  int64_t getIndex(mlir::OpFoldResult index) const;

  /// Checks the shape against the result's type, and gives it memory.
  Result<Tensor> create(mlir::OpResult result, const Shape &shape);
  Status define(mlir::OpResult result, OwnedTensor tensor);

  /// `indexed` is an operand's number, and one of its dimensions that takes no part.
  Result<Shape>
  getBroadcastShape(mlir::Operation *op, mlir::ValueRange operands,
                    std::optional<std::pair<size_t, size_t>> indexed = std::nullopt) const;
  Tensor broadcast(mlir::Value value, const Shape &shape) const {
    return reference::broadcast(get(value), shape);
  }
  /// Room for a body's `arguments`, followed by its scalars from outside.
  std::vector<uint64_t> getSlots(const Body &body, size_t arguments) const;
};

inline void copy(const Tensor &from, const Tensor &to) {
  forEachIndex(from.shape, [&](Index index) { write(to, index, read(from, index)); });
}

// Interpreter.cpp
Status runOp(Frame &frame, mlir::Operation *op);
// Recurrences.cpp
Status runRecurrence(Frame &frame, mlir::Operation *op);
// Combining.cpp
Status runScanOrReduce(Frame &frame, mlir::Operation *op);
// Indexing.cpp
Status runGatherOrScatter(Frame &frame, mlir::Operation *op);
// Views.cpp
Status runView(Frame &frame, mlir::Operation *op);

} // namespace kernelfuse::reference
