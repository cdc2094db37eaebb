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

static LogicalResult expand(func::FuncOp function, plan::FusedOp fused) {
  plan::Phases phases(fused);
  if (failed(verifySchedule(fused, phases)))
    return failure();
  Emitter e(fused.getLoc(), &function.front());
  e.setInsertionPoint(fused);
  plan::ScheduleAttr schedule = fused.getScheduleAttr();
  Kernel kernel{e,
                fused,
                phases,
                schedule,
                plan::Operations(llvm::make_pointer_range(*fused.getBody())),
                e(fused.getBlock() ? Value(fused.getBlock()) : block::IndexOp::create(e))};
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
  }
  fused.erase();
  for (plan::ReadTableOp read : llvm::to_vector(function.getOps<plan::ReadTableOp>()))
    expandReadTable(e, read);
  function->setAttr(plan::sharedBytesAttrName, e.getI64IntegerAttr(schedule.getSharedBytes()));
  function->setAttr("nvvm.reqntid", e.getDenseI32ArrayAttr(schedule.getTile().threads));
  if (int blocks = schedule.getTile().blocks; blocks > 1)
    function->setAttr("nvvm.cluster_dim", e.getDenseI32ArrayAttr({blocks, 1, 1}));
  if (schedule.getResidents() > 0)
    function->setAttr("nvvm.minctasm", e.getI32IntegerAttr(schedule.getResidents()));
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
