// The part of a loop that runs in order, in the threads that hold the states.
#pragma once

#include "Frame.h"

namespace kernelfuse::schedule {

/// Takes the first `count`.
inline mlir::ValueRange take(mlir::ValueRange &values, size_t count) {
  return std::exchange(values, values.drop_front(count)).take_front(count);
}

/// The states that it takes and gives are the loop's own and then its accumulators, or else the
/// replayed ones.
class Steps {
public:
  explicit Steps(Site &site);

  Values getFirstStates();
  /// For the stretch from step `start`.
  Values getReplayedStates(Int start);
  /// Runs only the replayed states through a tile, and stashes them on the way.
  Values replay(Int start, Int count, mlir::ValueRange states);
  Values run(Int start, Int count, mlir::ValueRange states);
  void finish(mlir::ValueRange states);

private:
  /// It gets the group's first step within the tile.
  using Body = llvm::function_ref<Values(Frame &, Int local, mlir::ValueRange)>;
  Values inGroups(Int start, Int count, int most, bool reverse, mlir::ValueRange states, Body body);
  void keep(Int first, int steps, mlir::ValueRange states);
  size_t countPoints(mlir::Value value) const;
  void setStates(Frame &frame, llvm::ArrayRef<plan::CarryOp> carries, int step,
                 mlir::ValueRange &states) const;
  void feed(Frame &frame, mlir::ValueRange values, int step) const;
  Values runStep(Frame &frame, llvm::ArrayRef<plan::CarryOp> carries,
                 llvm::ArrayRef<mlir::Operation *> ops, int step, mlir::ValueRange &states);
  Values replayGroup(Frame &frame, Values states);
  Values runGroup(Frame &frame, Values states);
  /// Calls `move` with the address, type and number of each run of the states before a step.
  void inSlot(Int step, llvm::function_ref<void(Int, mlir::Type, size_t)> move);

  Site &site;
  Emitter &e;
  const plan::Loop &loop;
  const plan::LoopTile &tile;
  /// It has what is the same in each step.
  Frame holders;
  plan::Operations inOrder, replayOps, replayStarts;
  llvm::SetVector<plan::TotalOp> drained;
  Int stash;
};

} // namespace kernelfuse::schedule
