// What in a loop varies along which dimensions, and which threads compute it.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"

namespace kernelfuse::plan {

/// A set of a loop's dimensions, as bits.
using Dims = uint32_t;
constexpr Dims stepDim = 1;

Dims toDims(llvm::ArrayRef<int64_t> dimensions);
llvm::SmallVector<int64_t> listDims(Dims dims);
/// The dimensions along which an op varies even if its operands do not, by its index or its view.
Dims getOwnDims(mlir::Operation *op);

/// Work of one shape, which all of a block's threads share for a tile of steps.
struct Stage {
  Dims dims;
  /// What a feed computes for the steps.
  Values values;
  /// The stores and the totals along the steps that a drain does.
  Operations ops;
  /// The ops of each step that these need.
  Operations slice;
  /// The access whose order in memory the stage follows, if any.
  AccessAttr leading;
  /// What a drain takes from the registers of a feed with the same order, and that feed's number.
  Values kept;
  size_t feed = 0;
};

/// With `None`, the threads that hold the states do everything. For the others, see `#plan.layout`.
enum class Staging : uint8_t { None, Staged, Merged };

/// A tile goes through three parts. Feeds compute what needs no state. The threads that hold the
/// states then run the steps in order. Drains finish and store the outputs.
class Loop {
public:
  explicit Loop(FusedOp fused, Staging staging = Staging::None);

  Dims getDims(mlir::Value value) const { return facts.lookup(value.getDefiningOp()).dims; }
  Dims getDims(mlir::Operation *op) const { return facts.lookup(op).dims; }
  /// Whether it depends on a state before some step.
  bool isCarried(mlir::Value value) const { return facts.lookup(value.getDefiningOp()).isCarried; }
  /// Whether it is known only after all steps.
  bool isLate(mlir::Operation *op) const { return facts.lookup(op).isLate; }
  /// Whether the total is finished by a drain, from each warp's part.
  bool isDrained(TotalOp total) const {
    return handed.contains(total.getResult(0)) && !inOrder.contains(total);
  }
  bool isHanded(mlir::Operation *op) const {
    return llvm::any_of(op->getResults(),
                        [&](mlir::Value result) { return handed.contains(result); });
  }
  mlir::Value getNext(CarryOp carry) const { return nexts.lookup(carry); }
  bool isReverse() const { return CarryOp(carries.front()).getReverse(); }
  std::optional<int64_t> getSize(int64_t dimension) const;

  /// The indices of a dimension that a block must have, if its partial totals are laid out already.
  std::optional<int64_t> getShare(int64_t dimension) const;
  /// A tile may span several intervals, unless it is replayed from its end, which need not exist.
  int64_t getMostSteps() const { return replayed.empty() || isReverse() ? INT32_MAX : interval; }

  /// The ops of each step that the values need, down to and including states and `stopsAt`.
  Operations getSlice(mlir::ValueRange values, llvm::function_ref<bool(mlir::Value)> stopsAt) const;
  /// Those of `inOrder` that the values need.
  Operations getInOrder(mlir::ValueRange values) const;

  mutable FusedOp fused;
  Staging staging;
  llvm::SmallVector<CarryOp> carries, replayed;
  /// Of the states that are kept or replayed, or 0.
  int64_t interval = 0;
  /// The dimensions that a block holds whole, and those of which it totals its share.
  Dims whole = 0, shared = 0;
  /// The dimensions other than the steps, in the order in which a thread's number gives its places.
  llvm::SmallVector<int64_t> order;
  /// The exchanges, and the totals that are not along the steps.
  Operations meetings;

  llvm::SmallVector<Stage, 0> feeds, drains;
  /// What goes from the feeds to the steps, and from the steps to the drains.
  llvm::SetVector<mlir::Value> fed, handed;
  /// What the threads that hold the states compute in each step.
  llvm::SetVector<mlir::Operation *> inOrder;
  /// Their stores: in each step, at the start of each stretch, and at the end.
  Operations stores, keeps, finishes;
  /// The totals along the steps that they carry.
  llvm::SmallVector<TotalOp> accumulators;

private:
  struct Facts {
    Dims dims = 0;
    bool isCarried = false, isLate = false;
    /// Whether it depends on what is loaded in each step, and whether it is larger than all of
    /// that.
    bool isLoaded = false, isWide = false;
  };
  Facts findFacts(mlir::Operation *op) const;
  void note(mlir::Operation *op, Operations &outputs);
  void merge(const Operations &outputs);
  void stage(const Operations &outputs);
  void complete(Stage &stage) const;
  void keepFromFeed(Stage &drain);
  bool canFeed(mlir::Value value) const;
  void runInOrder(mlir::ValueRange values, bool staged);

  llvm::DenseMap<mlir::Operation *, Facts> facts;
  llvm::DenseMap<mlir::Operation *, mlir::Value> nexts;
};

inline bool isAlongSteps(TotalOp total) { return llvm::is_contained(total.getDimensions(), 0); }

/// Of a float sum of products, each of which it adds with one instruction.
mlir::arith::MulFOp findProducts(TotalOp total);

/// The dimensions along which a store has one element for each block.
Dims getSharedDims(mlir::Operation *store);

/// Erases all that neither the stores nor their states need.
void eraseUnneeded(FusedOp loop);

} // namespace kernelfuse::plan
