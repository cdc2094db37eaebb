// kernel-expand-schedules: replaces each scheduled region by the code of one thread.

#include "Schedules.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELEXPANDSCHEDULES
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::schedule {

static LogicalResult verifySchedule(plan::FusedOp fused, const plan::Phases &phases) {
  if (!fused.getSchedule())
    return fused.emitOpError("has no schedule; run kernel-choose-variants");
  plan::ScheduleKind kind = fused.getSchedule()->getKind();
  if (!phases.allows(kind))
    return fused.emitOpError() << "has collectives that the " << stringifyScheduleKind(kind)
                               << " schedule cannot run";
  if (fused.getSchedule()->getGrid() > 0 && (!phases.onlyCommutes() || !fused.getSerial().empty()))
    return fused.emitOpError("has a grid, so it needs reductions that commute, and no other work");
  return success();
}

static void setBounds(func::FuncOp function, int threads, int blocks, int residents,
                      int64_t sharedBytes) {
  Builder builder(function);
  function->setAttr(plan::sharedBytesAttrName, builder.getI64IntegerAttr(sharedBytes));
  function->setAttr("nvvm.reqntid", builder.getDenseI32ArrayAttr(threads));
  if (blocks > 1)
    function->setAttr("nvvm.cluster_dim", builder.getDenseI32ArrayAttr({blocks, 1, 1}));
  if (residents > 0)
    function->setAttr("nvvm.minctasm", builder.getI32IntegerAttr(residents));
}

static LogicalResult expandLoop(func::FuncOp function, plan::FusedOp fused, Emitter &e, Int block) {
  if (!fused.getLayout())
    return fused.emitOpError("has no layout; run kernel-choose-variants");
  plan::Layout layout = plan::Layout::get(fused.getLayoutAttr());
  if (layout.spread.size() != fused.getSizes().size())
    return fused.emitOpError("needs a layout with its own number of dimensions");
  plan::Loop loop(fused, layout.staging);
  plan::LoopTile tile(loop, layout);
  if (!tile.isSound() || (!tile.hasStashOnChip() && !loop.replayed.empty() && !fused.getState()))
    return fused.emitOpError(
        "has a layout that does not suit it; let kernel-choose-variants choose one");
  emitLoop(e, tile, block);
  setBounds(function, layout.threads, /*blocks=*/1, layout.residents, tile.getSharedBytes());
  return success();
}

static LogicalResult expandTiles(func::FuncOp function, plan::FusedOp fused, Emitter &e,
                                 Int block) {
  plan::Phases phases(fused);
  if (failed(verifySchedule(fused, phases)))
    return failure();
  plan::ScheduleAttr schedule = fused.getScheduleAttr();
  Kernel kernel{
      e,    fused, phases, schedule, plan::Operations(llvm::make_pointer_range(*fused.getBody())),
      block};
  switch (schedule.getKind()) {
  case plan::ScheduleKind::Pointwise:
    emitPointwise(kernel);
    break;
  case plan::ScheduleKind::Row:
    emitRow(kernel);
    break;
  case plan::ScheduleKind::Walk:
    emitWalk(kernel);
    break;
  case plan::ScheduleKind::LookBack:
    emitLookBack(kernel);
    break;
  case plan::ScheduleKind::Loop:
    return fused.emitOpError("has no plan.carry, so it is no loop");
  }
  setBounds(function, schedule.getTile().threads, schedule.getTile().blocks,
            schedule.getResidents(), schedule.getSharedBytes());
  return success();
}

static LogicalResult expand(func::FuncOp function, plan::FusedOp fused) {
  Emitter e(fused.getLoc(), &function.front());
  e.setInsertionPoint(fused);
  Int block = e(fused.getBlock() ? Value(fused.getBlock()) : block::IndexOp::create(e));
  if (failed((fused.isLoop() ? expandLoop : expandTiles)(function, fused, e, block)))
    return failure();
  fused.erase();
  for (plan::ReadTableOp read : llvm::to_vector(function.getOps<plan::ReadTableOp>()))
    expandReadTable(e, read);
  return success();
}

namespace {
struct ExpandSchedules : impl::KernelExpandSchedulesBase<ExpandSchedules> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (plan::FusedOp fused : llvm::to_vector(function.getOps<plan::FusedOp>()))
        if (failed(expand(function, fused)))
          return signalPassFailure();
  }
};
} // namespace

} // namespace kernelfuse::schedule
