// The evaluator's loop over a region's serial dimensions. Each turn runs the scans and reductions
// of one index, and adds to the folds, whose totals stay in registers. It runs within any schedule.

#include "Evaluator.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Dialect/Plan/IR/Folding.h"
#include "kernelfuse/Emit/Words.h"
#include "kernelfuse/Layout/SharedLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::schedule {

namespace {
/// In a walk, the carries of one scan for every turn. Each warp has its own, in shared memory.
class KeptCarries {
public:
  KeptCarries(Cursor &cursor, Operation *scan, Int turn)
      : cursor(cursor), e(cursor.e), types(scan->getResultTypes()), words(countWords(types)),
        lines(warpLanes / cursor.tile.lanes * cursor.tile.columns) {
    plan::Tile tile = cursor.tile;
    Int buffer = e(block::BufferOp::create(
        e, getCarryBytes(*cursor.turns.getConstant(), words, lines), tile.threads / warpLanes));
    Int inWarp = cursor.laneInWarp / (tile.lanes * tile.columnLanes) * tile.columnLanes +
                 cursor.laneInWarp % tile.columnLanes;
    address = buffer + (turn * (words * lines) + inWarp.toWidth(64)) * 4;
  }

  /// Replaces the first carries, once a tile has been `walked`.
  void read(SmallVector<Maybe> &carries, Int walked) {
    for (auto [column, carry] : llvm::enumerate(carries)) {
      Values loaded;
      for (int word = 0; word < words; ++word)
        loaded.push_back(block::LoadOp::create(e, e.getI32Type(), locate(column, word), e.i64(1),
                                               walked.toWidth(32), /*from=*/Value(),
                                               /*vector=*/false,
                                               /*whole=*/true, /*constant=*/false, /*once=*/false,
                                               /*shared=*/true)
                             .getResult(0));
      carry = {e.selectEach(walked, unpackWords(e, loaded, types), carry.state),
               carry.exists | walked};
    }
  }

  void write(ArrayRef<Maybe> carries) {
    for (auto [column, carry] : llvm::enumerate(carries))
      for (auto [word, value] : llvm::enumerate(packWords(e, carry.state)))
        block::StoreOp::create(e, value, locate(column, word), e.i64(1),
                               cursor.lane.equals(0).toWidth(32), /*from=*/Value(),
                               /*vector=*/false,
                               /*whole=*/true, /*once=*/false, /*shared=*/true);
  }

private:
  Int locate(size_t column, size_t word) const {
    return address +
           static_cast<int64_t>(word * lines + column * warpLanes / cursor.tile.lanes) * 4;
  }

  Cursor &cursor;
  Emitter &e;
  TypeRange types;
  int64_t words, lines;
  Int address;
};
} // namespace

void Evaluator::runTurn(ArrayRef<Operation *> ops, Int turn) {
  llvm::SaveAndRestore ownLinks(lookBacks);
  SmallVector<std::pair<Operation *, KeptCarries>, 1> kept;
  size_t done = 0;
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (auto link = lookBacks.find(op); link != lookBacks.end())
      link->second.slots = link->second.slots + turn * link->second.turnBytes;
    if (!walks || !isa<plan::ScanOp>(op))
      continue;
    // What the scan starts from may be made in this turn.
    runInOrder(ops.slice(done, position - done));
    done = position;
    kept.emplace_back(op, KeptCarries(cursor, op, turn))
        .second.read(carries[op] = getFirstCarries(op), walked);
  }
  runInOrder(ops.drop_front(done));
  if (kept.empty())
    return;
  block::SyncWarpOp::create(e);
  for (auto &[op, memory] : kept)
    memory.write(carries[op]);
}

/// The words that the loads give in a turn, which may be past the last.
Values Evaluator::loadAhead(ArrayRef<plan::LoadOp> loads, Int turn) {
  Values words;
  cursor.inTurn(turn, /*mayBePast=*/true, [&](Int) {
    for (plan::LoadOp load : loads)
      words.append(toWords(e, transfers
                                  .load(load, phases.isPerLine(load.getOperation()),
                                        schedule.getStreamsLoads() && isTouchedOnce(load), e.i64(0))
                                  .front()));
  });
  return words;
}

void Evaluator::runWithLoop(ArrayRef<Operation *> ops) {
  plan::FusedOp fused = cursor.fused;
  plan::Folding folding(*fused.getBody(), fused.getSerial());
  plan::Operations before, during, after;
  SmallVector<plan::FoldOp> folds;
  for (Operation *op : ops)
    if (auto fold = dyn_cast<plan::FoldOp>(op))
      folds.push_back(fold);
    else
      (folding.isInLoop(op) ? during : folding.isAfterLoop(op) ? after : before).push_back(op);
  runInOrder(before);
  if (during.empty() && folds.empty())
    return runInOrder(after);

  // What is loaded a turn ahead is on its way while the threads synchronize.
  SmallVector<plan::LoadOp> early;
  for (Operation *op : during)
    if (auto load = dyn_cast<plan::LoadOp>(op); load && schedule.getPrefetch() > 0 &&
                                                load.getBounds().empty() && !load.getComponent() &&
                                                !load.getAliased())
      early.push_back(load);
  Values first = loadAhead(early, e.i64(0));
  size_t earlyWords = first.size();
  for (plan::FoldOp fold : folds)
    for (const Values &state : getStates(fold.getIdentity(), count(fold)))
      first.append(state);
  auto takeStates = [&](plan::FoldOp fold, ValueRange &totals) {
    States states;
    for (int element = 0; element < count(fold); ++element) {
      states.emplace_back(totals.take_front(fold.getNumResults()));
      totals = totals.drop_front(fold.getNumResults());
    }
    return states;
  };
  if (walks)
    block::SyncWarpOp::create(e);
  Values last =
      e.loop(e.i64(0), cursor.countOwnTurns(), 1, first, [&](Int turn, ValueRange totals) {
        llvm::SaveAndRestore ownValues(values);
        Values next = loadAhead(early, turn + 1);
        for (plan::LoadOp load : early) {
          size_t words = llvm::divideCeil(count(load) * getByteSize(load.getType()), 4);
          values[load] = fromWords(e, totals.take_front(words), load.getType(), count(load));
          totals = totals.drop_front(words);
          started.insert(load);
        }
        cursor.inTurn(turn, /*mayBePast=*/false, [&](Int exists) {
          runTurn(during, turn);
          for (plan::FoldOp fold : folds)
            for (auto [total, term] : llvm::zip_equal(takeStates(fold, totals),
                                                      getStates(fold.getInputs(), count(fold))))
              next.append(
                  e.selectEach(exists, e.combine(fold.getCombinerAttr(), total, term), total));
        });
        return next;
      });
  ValueRange totals = ValueRange(last).drop_front(earlyWords);
  for (plan::FoldOp fold : folds)
    setStates(fold.getOutputs(), takeStates(fold, totals));
  runInOrder(after);
}

} // namespace kernelfuse::schedule
