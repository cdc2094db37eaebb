// One tile of a region on the CPU: its buffers, and the loops that compute its values.
//
// Ops that vary along the same dimensions share one nest of loops. A value that another nest needs
// goes through a buffer, which LLVM keeps in registers if it holds one vector.
#pragma once

#include "Lanes.h"
#include "kernelfuse/Dialect/Plan/IR/CpuGrid.h"

namespace kernelfuse::cpu {

using plan::Dims;
using plan::Operations;

/// A value at each point of the tile.
struct Buffer {
  mlir::Value pointer;
  mlir::Type element;
  /// In elements, and 0 where the value does not vary. Lanes are neighbours.
  llvm::SmallVector<int64_t> strides;
  bool hasLanes = false;
  int64_t bytes = 0;
  /// If it is set, the value lies in the memory of this store instead.
  mlir::Operation *view = nullptr;
};
using Buffers = llvm::SmallVector<Buffer, 1>;

/// Work at each point along some dimensions. It comes after all else at that point.
struct Goal {
  Dims dims;
  Values needs;
  std::function<void(mlir::ValueRange)> emit;
  /// The store that it makes, or the state that it overwrites, if any.
  mlir::Operation *subject = nullptr;
};
using Goals = llvm::SmallVector<Goal, 0>;

/// A total that is being combined. Where it is along the lanes, each of those has a part.
struct Sum {
  mlir::FlatSymbolRefAttr combiner;
  Dims dims;
  bool crossesLanes;
  Buffers parts, totals;
};

class Tile {
public:
  Tile(const plan::CpuGrid &grid, Lanes &lanes, mlir::Value scratch);

  // Tile.cpp
  /// Makes it the tile with this number.
  void place(Int number);
  /// The tile's values that vary along `dims`, at one step. With `spansBlock`, at a block of them.
  Buffer createBuffer(mlir::Type element, Dims dims, bool spansBlock = false);
  Buffers createBuffers(mlir::TypeRange elements, Dims dims);
  /// Holds what a buffer does at each of so many steps, from the current one.
  Buffer createStash(Buffer like, int64_t steps);
  /// At the current point.
  mlir::Value locate(const Buffer &buffer);
  Values read(llvm::ArrayRef<Buffer> buffers);
  void write(llvm::ArrayRef<Buffer> buffers, mlir::ValueRange values);
  void forEachPoint(Dims dims, llvm::function_ref<void()> body);
  /// Goes through the indices of a dimension from `from` to `to`, by vectors if it has the lanes.
  void forEachIndex(int64_t dimension, Int from, Int to, bool reverse,
                    llvm::function_ref<void()> body);
  /// Goes through the innermost steps by blocks, for each of which the goals' views are staged.
  void forEachBlock(Int from, Int to, bool reverse, llvm::ArrayRef<Goal> goals,
                    llvm::function_ref<void(Int from, Int to)> body);
  /// Goes through a range by pieces, of which the last may be shorter.
  void forEachPiece(Int from, Int to, int64_t length, bool reverse,
                    llvm::function_ref<void(Int from, Int to)> body);

  Sum createSum(mlir::FlatSymbolRefAttr combiner, mlir::TypeRange types, Dims dims, Dims along);
  Goal startSum(const Sum &sum, mlir::ValueRange identity);
  void add(const Sum &sum, mlir::ValueRange terms);
  void finish(const Sum &sum);

  // Nests.cpp
  /// Reaches the goals at the current step, whose views are staged already.
  void run(llvm::ArrayRef<Goal> goals);
  /// The same, and stages their views for this step alone.
  void runAlone(llvm::ArrayRef<Goal> goals);
  /// Computes what the goals need and what is the same at all steps, once and for all.
  void hoist(llvm::ArrayRef<Goal> goals);
  /// The ops that the goals need, down to those that are held.
  Operations getSlice(llvm::ArrayRef<Goal> goals) const;
  Goal fill(llvm::ArrayRef<Buffer> buffers, Dims dims, mlir::ValueRange values);
  Goal makeStore(mlir::Operation *store);
  void hold(mlir::ValueRange values, llvm::ArrayRef<Buffer> buffers);

  // Accesses.cpp
  void withStaged(llvm::ArrayRef<Goal> goals, bool spansBlock, llvm::function_ref<void()> body);

  const plan::CpuGrid &grid;
  const plan::Variance &variance;
  plan::FusedOp fused;
  Lanes &lanes;
  Emitter &e;
  /// The dimension that has the lanes, as a set too, and the innermost of the steps. Either may be
  /// -1.
  int laneDimension;
  Dims laneDims;
  int64_t stepDimension;
  /// For each dimension: the tile's indices, which along the innermost steps are the block's, and
  /// the current index, in the region and in the tile.
  llvm::SmallVector<Int> starts, ends, indices, locals;
  /// Gives the results of a scan at the current point.
  std::function<Values(plan::ScanOp, mlir::ValueRange inputs)> scan;
  /// Whether loads prefetch the next line, as theirs is in the cache from an earlier sweep.
  bool isRevisiting = false;
  /// Whether the steps that are being emitted go from the end.
  bool isBackwards = false;
  int64_t scratchBytes = 0;

private:
  class Nests;
  mlir::Value allocate(int64_t bytes);
  /// Whether it is cheap enough to do again in each nest that needs it.
  bool isRepeated(mlir::Operation *op) const;
  bool isStaged(mlir::Operation *op) const;
  mlir::Value get(mlir::Value value, mlir::IRMapping &point);
  void evaluate(mlir::Operation *op, mlir::IRMapping &point);
  mlir::Value exchange(plan::ExchangeOp op, mlir::IRMapping &point);

  // Accesses.cpp
  Int getIndex(int64_t dimension);
  mlir::Value isWithin(plan::WithinOp bound);
  mlir::Value locate(mlir::Operation *view, llvm::ArrayRef<Int> at);
  Int isMine(mlir::Operation *store);
  Span findSpan(mlir::Operation *view);
  mlir::Value loadDirectly(mlir::Operation *view);
  mlir::Value load(plan::LoadOp op);
  void store(plan::StoreOp op, mlir::Value value);
  mlir::Value gather(plan::GatherOp op, mlir::Value offset, mlir::Value condition);
  void scatter(plan::ScatterOp op, mlir::ValueRange operands);
  void move(mlir::Operation *view, bool spansBlock);
  void moveBlocks(mlir::Operation *view, Dims ranged, llvm::ArrayRef<Span> ranges);

  /// The dimensions along which the tile has loops.
  Dims looped = 0;
  mlir::Value scratch;
  int64_t stackBytes = 0;
  llvm::DenseMap<mlir::Value, Buffer> held;
  llvm::DenseMap<mlir::Operation *, Buffer> stages;
};

// Sweeps.cpp and Steps.cpp
/// For a region that is no loop.
void emitSweeps(Tile &tile, const mlir::SymbolTable &symbols, Int number, Int chunk);
void emitSteps(Tile &tile);

} // namespace kernelfuse::cpu
