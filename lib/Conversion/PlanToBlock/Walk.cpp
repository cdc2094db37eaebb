// The walk schedule: a block moves along its lines tile by tile and carries the states, once for
// each phase.

#include "Schedules.h"
#include "kernelfuse/Dialect/Plan/IR/Folding.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// Runs `ops` on so many tiles in turn, and leaves the last carries in the evaluator.
static void sweep(Kernel &kernel, Cursor &cursor, Evaluator &evaluator, ArrayRef<Operation *> ops,
                  Int count, function_ref<std::pair<Int, Int>(Int)> locate) {
  Emitter &e = cursor.e;
  // Those in a serial loop have a carry for each turn, which the loop keeps.
  plan::Folding folding(*kernel.fused.getBody(), kernel.fused.getSerial());
  auto collectives = llvm::filter_to_vector(ops, [&](Operation *op) {
    return isa<plan::CollectiveOpInterface>(op) && !folding.isInLoop(op);
  });
  auto save = [&] {
    Values carried;
    for (Operation *op : collectives)
      for (const Maybe &carry : evaluator.carries[op])
        carried.append(carry.state);
    return carried;
  };
  auto restore = [&](ValueRange carried, Int started) {
    for (Operation *op : collectives)
      for (Maybe &carry : evaluator.carries[op]) {
        carry = {Values(carried.take_front(carry.state.size())), carry.exists | started};
        carried = carried.drop_front(carry.state.size());
      }
  };
  for (Operation *op : collectives)
    evaluator.carries[op] = evaluator.getFirstCarries(op);
  Values last = e.loop(e.i64(0), count, 1, save(), [&](Int number, ValueRange carried) {
    restore(carried, evaluator.walked = number > 0);
    cursor.moveToTile(locate(number).second);
    // A serial loop has stores for each line, which may combine, and so must be made once.
    llvm::SaveAndRestore once(evaluator.storesLines, evaluator.storesLines & !evaluator.walked);
    evaluator.startLoads(ops);
    prefetchAhead(kernel, cursor, number, count, locate);
    evaluator.run(ops);
    return save();
  });
  restore(last, e.boolean(true));
}

void walkTiles(Kernel &kernel, Cursor &cursor, Evaluator &evaluator, Int chain, Int first,
               Int step) {
  const plan::Phases &phases = kernel.phases;
  Int count = (cursor.tiles - first + (step - 1)) / step;
  auto locate = [&](Int number) { return std::pair(chain, number * step + first); };
  plan::Folding folding(*kernel.fused.getBody(), kernel.fused.getSerial());
  for (auto [phase, ops] : llvm::enumerate(phases.getSweeps())) {
    // What is per line is made outside the loop.
    plan::Operations before, during, after;
    for (Operation *op : ops) {
      if (!phases.isPerLine(op) || isa<plan::ReduceOp>(op) || folding.isInLoop(op) ||
          folding.isAfterLoop(op))
        during.push_back(op);
      else
        (std::cmp_greater(phases.getPhase(op), phase) ? after : before).push_back(op);
    }
    evaluator.run(before);
    sweep(kernel, cursor, evaluator, during, count, locate);
    for (Operation *reduce : llvm::make_filter_range(during, llvm::IsaPred<plan::ReduceOp>))
      evaluator.finishWalk(cast<plan::ReduceOp>(reduce));
    evaluator.run(after);
  }
}

void emitWalk(Kernel &kernel) {
  Cursor cursor(kernel.e, kernel.fused, kernel.phases, kernel.schedule.getTile());
  cursor.moveToChain(kernel.block);
  Evaluator evaluator(cursor, kernel.phases, kernel.schedule);
  walkTiles(kernel, cursor, evaluator, kernel.block, kernel.e.i64(0), kernel.e.i64(1));
}

} // namespace kernelfuse::schedule
