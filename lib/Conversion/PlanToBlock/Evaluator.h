// Runs the ops of a fused region on all the elements that one thread holds.
#pragma once

#include "Collectives.h"
#include "Transfers.h"

namespace kernelfuse::schedule {

class Evaluator {
public:
  Evaluator(Cursor &cursor, const plan::Phases &phases, plan::ScheduleAttr schedule);

  /// Emits the ops for the cursor's tile, in order.
  void run(llvm::ArrayRef<mlir::Operation *> ops);
  /// Emits the first few loads among the ops, which `run` then skips.
  void startLoads(llvm::ArrayRef<mlir::Operation *> ops);
  /// Whether the op's results are at hand.
  bool has(mlir::Operation *op) const {
    return op->getNumResults() > 0 && values.contains(op->getResult(0));
  }

  /// What comes before a line's first element in a scan or reduction, for each column.
  llvm::SmallVector<Maybe> getFirstCarries(mlir::Operation *collective);
  /// After a walk: turns a reduction's last carries into its results.
  void finishWalk(plan::ReduceOp reduce);

  /// A walk sets the carries before each tile, and reads them after it. Other schedules have none.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<Maybe>> carries;
  /// In a walk, whether there has been an earlier tile.
  Int walked;
  /// Set by the look-back schedule.
  llvm::DenseMap<mlir::Operation *, LookBackLink> lookBacks;
  /// Set by the row schedule.
  Int rankInCluster;
  /// Whether this thread makes the stores per line.
  Int storesLines;

private:
  void runInOrder(llvm::ArrayRef<mlir::Operation *> ops);
  // SerialLoop.cpp
  void runWithLoop(llvm::ArrayRef<mlir::Operation *> ops);
  Values loadAhead(llvm::ArrayRef<plan::LoadOp> loads, Int turn);
  void runTurn(llvm::ArrayRef<mlir::Operation *> ops, Int turn);

  mlir::Value get(mlir::Value value, int element) const;
  /// Whether the element has the same value as the one before.
  bool repeats(mlir::Value value, int element) const {
    return get(value, element) == get(value, element - 1);
  }
  States getStates(mlir::ValueRange operands, int count) const;
  void setStates(mlir::ValueRange results, const States &states);
  States getMaskedStates(plan::ReduceOp reduce);
  States reduceInThread(plan::ReduceOp reduce);
  Collective getCollective(plan::CollectiveOpInterface op, bool backward = false);
  void runOne(mlir::Operation *op, llvm::ArrayRef<mlir::Operation *> earlier,
              llvm::ArrayRef<mlir::Operation *> later);
  void loadTogether(llvm::ArrayRef<mlir::Operation *> ops, Int shift, bool isLastLook);
  void redo(llvm::ArrayRef<mlir::Operation *> earlier, mlir::Operation *collective);
  void runDivision(mlir::Operation *op);
  void runScalar(mlir::Operation *op);
  void runIndexed(mlir::Operation *op);
  void runStore(plan::StoreOp store, llvm::ArrayRef<mlir::Operation *> later);
  Values getAll(mlir::Value value, mlir::Operation *user) const;
  void runScan(plan::ScanOp scan, llvm::ArrayRef<mlir::Operation *> earlier,
               llvm::ArrayRef<mlir::Operation *> later);
  void runReduce(plan::ReduceOp reduce);
  void runFoldInLanes(plan::FoldOp fold);
  int count(mlir::Operation *op) const;
  bool isTouchedOnce(mlir::Operation *op) const;

  Cursor &cursor;
  Transfers transfers;
  Emitter &e;
  const plan::Phases &phases;
  plan::ScheduleAttr schedule;
  /// Whether states are carried from tile to tile.
  bool walks;
  /// One for each element, or for each column if the value is the same along a line.
  llvm::DenseMap<mlir::Value, Values> values;
  llvm::DenseSet<mlir::Operation *> started;
  /// Stores that wait for the rest of their chunk.
  plan::Operations waiting;
};

} // namespace kernelfuse::schedule
