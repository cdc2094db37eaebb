// kernel-lower-block: replaces each block op and each approximate function by NVVM ops, memory
// accesses and scalar code.

#include "Lowerings.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELLOWERBLOCK
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::nvvm {

/// `zeros` counts those of the function, as equal ones would be merged.
static Values lower(Machine &machine, Operation *op, int64_t &zeros) {
  Emitter &e = machine.e;
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case([&](block::ThreadOp) { return Values{machine.getThread()}; })
      .Case([&](block::IndexOp) { return Values{machine.getBlock()}; })
      .Case([&](block::LoadOp load) { return lowerLoad(machine, load); })
      .Case([&](block::StoreOp store) {
        lowerStore(machine, store);
        return Values();
      })
      .Case([&](block::UpdateOp update) {
        lowerUpdate(machine, update);
        return Values();
      })
      .Case([&](block::PrefetchOp prefetch) {
        if (prefetch.getBytes())
          machine.prefetch(e(prefetch.getAddress()), e(prefetch.getBytes()));
        else
          machine.prefetch(e(prefetch.getAddress()));
        return Values();
      })
      .Case([&](block::ZeroOp) { return Values{machine.getBlockY() * ++zeros}; })
      .Case([&](block::JoinOp join) {
        lowerJoin(machine, join);
        return Values();
      })
      .Case([&](block::SyncWarpOp) {
        machine.warpBarrier();
        return Values();
      })
      .Case([&](block::SyncOp) {
        machine.barrier();
        return Values();
      })
      .Case([&](block::BufferOp buffer) { return Values{lowerBuffer(machine, buffer)}; })
      .Case([&](block::CopyOp copy) {
        lowerCopy(machine, copy);
        return Values();
      })
      .Case([&](block::DivideOp divide) { return lowerDivide(machine.e, divide); })
      .Case([&](block::SettleOp settle) {
        for (Value value : settle.getValues())
          LLVM::CallIntrinsicOp::create(e, e.getStringAttr("llvm.fake.use"),
                                        ValueRange{e.toBits(value)});
        return Values();
      })
      .Case([&](block::ShuffleOp shuffle) {
        return machine.shuffle(shuffle.getState(), e(shuffle.getLane()));
      })
      .Case([&](block::WarpScanOp scan) {
        return machine.scanLanes(scan.getCombinerAttr(), scan.getState(),
                                 static_cast<int>(scan.getLanes()),
                                 static_cast<int>(scan.getStride()), scan.getReverse());
      })
      .Case([&](block::ClaimOp claim) { return lowerClaim(machine, claim); })
      .Case([&](block::ScanOp scan) { return lowerBlockScan(machine, scan); })
      .Default([&](Operation *) { return Values{approximate(e, op)}; });
}

namespace {
struct LowerBlock : impl::KernelLowerBlockBase<LowerBlock> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      SmallVector<Operation *> ops, functions;
      function.walk([&](Operation *op) {
        if (isa_and_present<block::BlockDialect>(op->getDialect()))
          ops.push_back(op);
        else if (isApproximate(op))
          functions.push_back(op);
      });
      // A division looks at the ops that make its divisor, so users come first.
      ops.append(functions.rbegin(), functions.rend());
      auto predicted =
          dyn_cast_if_present<IntegerAttr>(function->removeAttr(plan::sharedBytesAttrName));
      if (ops.empty())
        continue;
      Emitter e(function.getLoc(), &function.front());
      Machine machine(e, symbols);
      int64_t zeros = 0;
      for (Operation *op : ops) {
        e.setInsertionPoint(op);
        e.setLoc(op->getLoc());
        op->replaceAllUsesWith(lower(machine, op, zeros));
        op->erase();
      }
      if (predicted && machine.sharedBytes > predicted.getInt()) {
        function.emitError() << "the kernel takes " << machine.sharedBytes
                             << " bytes of shared memory, and its schedule allows "
                             << predicted.getInt();
        return signalPassFailure();
      }
    }
  }
};
} // namespace

} // namespace kernelfuse::nvvm
