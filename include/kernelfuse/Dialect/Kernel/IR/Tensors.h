// A small vocabulary for the passes that write ops on tensors.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

namespace kernelfuse::kernel {

/// Each size is an attribute where the type states it.
using MixedSizes = llvm::SmallVector<mlir::OpFoldResult>;

/// A scalar has rank 0.
inline int64_t getRank(mlir::Value value) { return std::ssize(getShape(value.getType())); }

Values join(mlir::ValueRange first, mlir::ValueRange second, mlir::ValueRange third = {});

/// Erases the ops of a body, and of those in it, that nothing uses.
void eraseUnused(mlir::Block &body);

/// Whether the op reads the operand's elements, and not just its shape.
bool readsElements(mlir::OpOperand &use);
/// The values, and those of the block whose elements depend on theirs.
llvm::DenseSet<mlir::Value> findFollowers(mlir::Block &block, mlir::ValueRange values);
/// With a usual size for each dynamic one.
double estimateBytes(mlir::Value value);

class Tensors {
public:
  explicit Tensors(Emitter &e) : e(e) {}

  MixedSizes getSizes(mlir::Value value);
  Int toIndex(mlir::OpFoldResult size);

  /// A map with the shape of `like`, to which the operands broadcast. It takes only those that its
  /// body uses. There is none if `compute` gives nothing.
  Values map(mlir::Value like, mlir::ValueRange operands, BodyBuilder compute);
  mlir::Value mapOne(mlir::Value like, mlir::ValueRange operands,
                     llvm::function_ref<mlir::Value(mlir::ValueRange)> compute);
  mlir::Value broadcast(mlir::Value value, mlir::Value like);
  /// Between float types. A scalar stays one.
  mlir::Value convert(mlir::Value value, mlir::Type element);
  /// For a tensor with the sizes of `like`: it gets that shape, and the sizes become one.
  mlir::Value conform(mlir::Value tensor, mlir::Value like);
  mlir::Value splat(mlir::Value scalar, llvm::ArrayRef<mlir::OpFoldResult> sizes);
  /// A tensor with the shape to which the operands broadcast. Only that shape is of use.
  mlir::Value getCommon(mlir::ValueRange operands);
  /// The i64 indices along an axis, with size 1 on the others.
  mlir::Value iota(mlir::OpFoldResult size, int64_t axis, int64_t rank);

  // Views.
  mlir::Value cast(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  /// With these dimensions of the result added, of size 1.
  mlir::Value addUnits(mlir::Value tensor, llvm::ArrayRef<int64_t> dimensions);
  mlir::Value dropUnits(mlir::Value tensor, llvm::ArrayRef<int64_t> dimensions);
  /// Aligned from the right.
  mlir::Value toRank(mlir::Value value, int64_t rank);
  mlir::Value slice(mlir::Value tensor, int64_t axis, mlir::OpFoldResult offset,
                    mlir::OpFoldResult size, int64_t stride = 1);
  mlir::Value pad(mlir::Value tensor, int64_t axis, mlir::OpFoldResult low, mlir::OpFoldResult high,
                  mlir::Value fill);
  /// Each element's predecessor along the axis, or with `reverse` its successor.
  mlir::Value shift(mlir::Value tensor, int64_t axis, bool reverse, mlir::Value fill);
  mlir::Value transpose(mlir::Value tensor, llvm::ArrayRef<int64_t> order);
  /// Makes these dimensions one, at the place of the last of them, and so lowers the rank.
  mlir::Value merge(mlir::Value tensor, llvm::ArrayRef<int64_t> dimensions);

  mlir::Value reduce(Combiner combiner, mlir::Value tensor, llvm::ArrayRef<int64_t> axes);
  /// Sums over what `like` was broadcast along.
  mlir::Value sumTo(mlir::Value tensor, mlir::Value like);
  struct Scanning {
    int64_t axis;
    bool exclusive = false, reverse = false;
    mlir::Value heads;
  };
  mlir::Value scan(Combiner combiner, mlir::Value tensor, const Scanning &how,
                   mlir::ValueRange init = {});
  /// The body takes the earlier state and then the later, and is trusted to be associative.
  Values scan(mlir::Value like, mlir::ValueRange inputs, mlir::ValueRange init, const Scanning &how,
              BodyBuilder combine);
  mlir::Value gather(mlir::Value source, mlir::Value indices, int64_t axis, mlir::Value fill = {});
  mlir::Value scatter(std::optional<Combiner> combiner, mlir::Value values, mlir::Value base,
                      mlir::Value indices, int64_t axis, bool unique = false);

  Emitter &e;
};

} // namespace kernelfuse::kernel
