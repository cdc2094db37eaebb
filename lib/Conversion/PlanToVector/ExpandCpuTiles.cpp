// kernel-expand-cpu-tiles: turns each kernel into a function that runs the tiles of one task.

#include "Tile.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Layout/TableSearch.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Target/CpuKernel.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELEXPANDCPUTILES
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::cpu {

/// Replaces each of the values by its word in an array.
static void readWords(Lanes &lanes, ValueRange values, Value array) {
  Emitter &e = lanes.e;
  for (auto [number, value] : llvm::enumerate(values)) {
    Value word = lanes.advance(array, e.getI64Type(), e.i64(static_cast<int64_t>(number)));
    Value(value).replaceAllUsesWith(
        e.fromBits(e(lanes.load(e.getI64Type(), word)), value.getType()));
  }
}

static void readTable(Lanes &lanes, plan::ReadTableOp read, Int task) {
  Emitter &e = lanes.e;
  auto [own, row] = table::findMember(
      e, e(read.getAddress()), read.getMembers(), std::ssize(read.getRow()), task.toWidth(32),
      [&](Int address) { return e(lanes.load(e.getI32Type(), lanes.toPointer(address))); });
  read.getBlock().replaceAllUsesWith(own);
  readWords(lanes, read.getRow(), lanes.toPointer(row));
  read.erase();
}

/// Gives the bytes of scratch that it needs.
static int64_t emitTask(Lanes &lanes, plan::FusedOp fused, const SymbolTable &symbols, Int task,
                        Value scratch) {
  Emitter &e = lanes.e;
  plan::Variance variance(fused);
  e.setInsertionPoint(fused);
  plan::CpuGrid grid(variance, fused.getCpuTileAttr(), e);
  Tile tile(grid, lanes, scratch);
  Int items = grid.tiles * grid.visitedChunks, tasks = grid.countTasks().max(1);
  Int from = items * task / tasks, to = items * (task + 1) / tasks;
  // What runs once for the task goes before the region.
  e.setInsertionPointAfter(fused);
  e.loop(from, to, 1, {}, [&](Int item, ValueRange) {
    Int number = item / grid.visitedChunks;
    tile.place(number);
    if (variance.loop)
      emitSteps(tile);
    else
      emitSweeps(tile, symbols, number, item % grid.visitedChunks);
    return Values();
  });
  return tile.scratchBytes;
}

static LogicalResult expand(func::FuncOp kernel, plan::FusedOp fused, const InstructionSet &set,
                            SymbolTable &symbols) {
  if (!fused.getCpuTile() || plan::Phases(fused).mixesDirections())
    return fused.emitOpError("has no cpu_tile that suits it; run kernel-choose-variants with isa");
  Block &body = kernel.front();
  Emitter e(fused.getLoc(), &body);
  e.setInsertionPointToStart(&body);
  Lanes lanes(e, fused.getCpuTile()->getWidth(), set.hasMasks, symbols);
  unsigned parameters = body.getNumArguments();
  Type pointer = e.getType<LLVM::LLVMPointerType>();
  Value values = body.addArgument(pointer, e.getLoc());
  Int task = e(body.addArgument(e.getI64Type(), e.getLoc()));
  Value scratch = body.addArgument(pointer, e.getLoc());
  readWords(lanes, body.getArguments().take_front(parameters), values);
  body.eraseArguments(0, parameters);
  kernel.setType(e.getFunctionType(body.getArgumentTypes(), {}));
  kernel.setArgAttr(2, LLVM::LLVMDialect::getNoAliasAttrName(), e.getUnitAttr());
  kernel->removeAttr(plan::kernelAttrName);
  kernel->setAttr(plan::taskAttrName, e.getUnitAttr());
  for (plan::ReadTableOp read : llvm::to_vector(kernel.getOps<plan::ReadTableOp>())) {
    e.setInsertionPoint(fused);
    readTable(lanes, read, task);
    task = e(fused.getBlock()).toWidth(64);
  }
  int64_t bytes = emitTask(lanes, fused, symbols, task, scratch);
  fused.erase();

  auto query = func::FuncOp::create(kernel.getLoc(), getScratchQueryName(kernel.getName().str()),
                                    e.getFunctionType({}, e.getI64Type()));
  Emitter own(kernel.getLoc(), query.addEntryBlock());
  func::ReturnOp::create(own, Value(own.i64(bytes)));
  symbols.insert(query, std::next(kernel->getIterator()));
  return success();
}

namespace {
struct ExpandCpuTiles : impl::KernelExpandCpuTilesBase<ExpandCpuTiles> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<const InstructionSet *> set = requireInstructionSet(module, isa);
    if (failed(set))
      return signalPassFailure();
    SymbolTable symbols(module);
    bool hasExpanded = false;
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
      for (plan::FusedOp fused : llvm::to_vector(function.getOps<plan::FusedOp>())) {
        if (failed(expand(function, fused, **set, symbols)))
          return signalPassFailure();
        hasExpanded = true;
      }
    // All calls of these have been inlined.
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (hasExpanded && function.isPrivate() && !function.isExternal())
        symbols.erase(function);
  }
};
} // namespace

} // namespace kernelfuse::cpu
