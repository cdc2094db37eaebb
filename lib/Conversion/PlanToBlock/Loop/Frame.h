// The elements that one thread has of a loop's values, for some steps.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/LoopTile.h"

namespace kernelfuse::schedule {

/// What all parts of a loop's kernel share.
struct Site {
  Site(Emitter &e, const plan::LoopTile &tile, Int block);
  /// The address of a value's array, or of its scratch. It is made at its first use.
  Int getBuffer(mlir::Value value, const plan::SharedArray &array);

  Emitter &e;
  const plan::LoopTile &tile;
  const plan::Loop &loop;
  Int thread, block;
  /// The block's first index along each dimension but the steps.
  llvm::SmallVector<Int> origins;

private:
  mlir::Operation *start;
  llvm::DenseMap<std::tuple<mlir::Value, plan::Dims, int>, Int> buffers;
};

/// One of a thread's elements, by its place among them along each dimension.
using Point = plan::Counts;
/// In place of one of a frame's steps.
constexpr int allSteps = -1;

/// One element or one vector, which moves only if it is `wanted`.
Values createLoad(Emitter &e, mlir::Type type, size_t count, Int address, Int wanted, bool constant,
                  bool shared);
void createStore(Emitter &e, mlir::ValueRange values, Int address, Int wanted, bool shared);

/// A store to shared memory. It waits for the end of the steps, whose loads could not pass it.
struct Write {
  Values values;
  Int address, wanted;
};
using Writes = llvm::SmallVector<Write, 0>;
void flush(Emitter &e, const Writes &writes);

class Frame {
public:
  Frame(Site &site, plan::Distribution distribution);
  /// For the tile from step `start`, which has `count` steps.
  Frame inTile(Int start, Int count) const;
  /// For the threads that hold the states: `steps` steps from the tile's `local`th, which all
  /// exist.
  Frame atSteps(Int start, Int local, int steps) const;

  int countSteps() const { return distribution.each.front(); }
  bool has(mlir::Value value, int step) const;
  Values get(mlir::Value value, int step) const;
  /// At the points of `like`, which varies along all that `value` does.
  Values get(mlir::Value value, mlir::Value like, int step) const;
  void set(mlir::Value value, int step, mlir::ValueRange elements);

  /// Computes all that the ops need and that is the same in each step.
  void prepare(llvm::ArrayRef<mlir::Operation *> ops);
  void run(mlir::Operation *op, int step);

  // Moves.cpp
  /// Starts a load. Its words are not touched until `accept`, so that nothing waits for them.
  Values fetch(plan::LoadOp load);
  /// Takes the load's words from the front.
  void accept(plan::LoadOp load, mlir::ValueRange &words);
  /// Between registers and the array of a value that is fed or handed on.
  void read(mlir::Value value, int step);
  void write(mlir::Value value, Writes &writes);

  // Totals.cpp
  /// Combines the thread's inputs of a total along the steps into `totals`, which starts with
  /// a state for each point.
  Values accumulate(plan::TotalOp total, int step, mlir::ValueRange totals);
  Values getIdentities(plan::TotalOp total) const;
  /// Joins the threads' `totals`, and stores the results.
  void finish(plan::TotalOp total, mlir::ValueRange totals);
  /// Hands each warp's part of a total to its drain.
  void writeParts(plan::TotalOp total, int step, Writes &writes);
  void readParts(plan::TotalOp total);

private:
  using States = llvm::SmallVector<Values>;
  /// In row-major order. Along `along`, only every `width`th.
  llvm::SmallVector<Point> getPoints(plan::Dims dims, int step, int along = 0, int width = 1) const;
  size_t getNumber(plan::Dims dims, const Point &point) const;
  mlir::Value at(mlir::Value value, const Point &point) const;
  Values at(mlir::ValueRange operands, const Point &point) const;
  void put(mlir::Value value, const Point &point, mlir::Value element);
  Int getIndex(int64_t dimension, const Point &point) const;
  Int isValid(plan::Dims dims, const Point &point) const;
  Int isWithin(plan::WithinOp bound, const Point &point) const;
  /// Whether this is the first of the threads that have the same elements.
  Int isFirst(plan::Dims dims) const;
  void runScalar(mlir::Operation *op, int step);

  // Moves.cpp
  struct Piece {
    llvm::SmallVector<Point, 1> points;
    Int address, wanted;
  };
  static llvm::SmallVector<Point, 1> getRun(Point point, int along, int width);
  int getWidth(const plan::View &view) const;
  llvm::SmallVector<Piece, 0> getPieces(mlir::Operation *access) const;
  llvm::SmallVector<Piece, 0> getPieces(Int buffer, const plan::SharedArray &array, mlir::Type type,
                                        int step, bool hasVectors = true) const;
  Int isStorer(mlir::Operation *store) const;
  void addToBins(plan::StoreOp store, llvm::ArrayRef<Piece> pieces);
  void runStore(plan::StoreOp store);
  void runIndexed(mlir::Operation *op, int step);
  Values loadShared(Int address, mlir::Type type, size_t count) const;
  void read(mlir::Value value, Int buffer, const plan::SharedArray &array, int step);
  void write(mlir::Value value, Int buffer, const plan::SharedArray &array, int step, Int wanted,
             Writes &writes);

  // Totals.cpp
  Values addInput(plan::TotalOp total, mlir::ValueRange state, const Point &point) const;
  Values combineInThread(plan::TotalOp total, const Point &point, int step,
                         mlir::ValueRange first = {}) const;
  Values shuffle(mlir::ValueRange state, int bit) const;
  Values combineLanes(plan::TotalOp total, mlir::ValueRange state, int bit) const;
  Int getPart(plan::TotalOp total, mlir::Value result, const plan::SharedArray &array) const;
  Int isFirstInPart(plan::TotalOp total, int differ) const;
  void putStates(plan::TotalOp total, int step, const States &states);
  void combineParts(plan::TotalOp total, int step, llvm::ArrayRef<plan::SharedArray> arrays);
  void combineThreads(plan::TotalOp total, int step, States states);
  void runTotal(plan::TotalOp total, int step);
  void synchronize() const;

  // Exchanges.cpp
  mlir::Value pick(plan::ExchangeOp exchange, const Point &point) const;
  void runExchange(plan::ExchangeOp exchange, int step);

  Site &site;
  Emitter &e;
  const plan::Loop &loop;
  plan::Distribution distribution;
  /// Along each dimension: the tile's first index, the thread's first within the tile, and how many
  /// from there exist.
  llvm::SmallVector<Int> origins, firsts, counts;
  llvm::DenseMap<mlir::Value, Values> values;
  /// The step of each exchanged value that its scratch holds.
  llvm::DenseMap<mlir::Value, int> published;
};

} // namespace kernelfuse::schedule
