// kernel-fuse-ops: turns each program into a plan of fused regions.

#include "BinnedSums.h"
#include "InPlace.h"
#include "Interleaving.h"
#include "LoopParts.h"
#include "SecondAxis.h"
#include "kernelfuse/Conversion/KernelToPlan.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Dialect/Plan/IR/Accesses.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Remarks.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELFUSEOPS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::fusion {

/// Drops the stores of kept values that no other region reads, and all that only they need.
static void dropUnreadStores(Grouping &grouping) {
  DenseSet<const Buffer *> read;
  for (Region &region : llvm::reverse(grouping.regions)) {
    DenseMap<Operation *, const Buffer *> loads;
    for (const Access &access : std::exchange(region.accesses, {})) {
      if (plan::isLoad(access.op))
        loads[access.op] = access.buffer;
      else if (access.buffer->address.getDefiningOp<plan::TemporaryOp>() &&
               !read.contains(access.buffer))
        access.op->erase();
    }
    plan::eraseDeadOps(*region.body);
    for (Operation &op : *region.body)
      read.insert(loads.lookup(&op));
  }
}

static LogicalResult createFused(Region &region, Shapes &shapes, Emitter &host,
                                 const RegionLimits &limits) {
  SetVector<Location> sources;
  for (Operation &op : *region.body)
    if (!isa<arith::ConstantOp>(op))
      sources.insert(op.getLoc());
  Location loc = host.getFusedLoc(sources.getArrayRef());
  auto remarkOptions = remark::RemarkOpts::name("region").category("fusion");
  if (!region.reason.empty())
    remark::missed(sources.front(), remarkOptions) << "starts a new kernel, as " + region.reason;
  remark::passed(sources.front(), remarkOptions)
      << concatenate("fused ", sources.size(), " source location(s) into one kernel");

  // Without a collective, all elements make up one line.
  if (region.axes.empty())
    region.axes = llvm::to_vector(llvm::seq<int64_t>(std::ssize(region.sizes)));
  auto fused =
      plan::FusedOp::create(host, loc, shapes.onHost(region.sizes), region.axes, region.reason);
  Block &body = *fused.getBody();
  body.getOperations().splice(body.end(), region.body->getOperations());
  SmallVector<plan::FusedOp, 2> parts{fused};
  if (!region.serial.empty())
    parts = createSerialLoop(fused, region, limits, host);
  if (region.loop) {
    auto loops = separateLoops(fused, host);
    if (failed(loops))
      return failure();
    parts = *loops;
    for (plan::FusedOp part : parts)
      surroundBinnedSums(part, host);
  }
  for (plan::FusedOp part : parts)
    part.setTable((region.mayUseTable || part.getDistributed() || part != fused) &&
                  plan::getParameterBytes(part) > limits.parameterBytes);
  return success();
}

/// With a signature, but no body yet.
static OwningOpRef<plan::ProgramOp> createProgram(func::FuncOp function) {
  SmallVector<int64_t> aliases;
  for (unsigned number = 0; number < function.getNumArguments(); ++number) {
    auto alias = function.getArgAttrOfType<IntegerAttr>(number, kernel::aliasAttrName);
    aliases.push_back(alias ? alias.getValue().getSExtValue() : -1);
  }
  OpBuilder detached(function.getContext());
  auto program = plan::ProgramOp::create(detached, function.getLoc(), function.getName(),
                                         function.getFunctionType(), aliases);
  if (Attribute assertions = function->getAttr(kernel::assertionsAttrName))
    program->setAttr(kernel::assertionsAttrName, assertions);
  program.getRegion().emplaceBlock();
  return program;
}

OwningOpRef<plan::ProgramOp> describeProgram(func::FuncOp function) {
  OwningOpRef<plan::ProgramOp> program = createProgram(function);
  Emitter host(function.getLoc(), program->getBody(), /*straightLine=*/true);
  if (failed(Shapes(function, host).check()))
    return nullptr;
  plan::eraseDeadOps(*program->getBody());
  return program;
}

static LogicalResult fuse(func::FuncOp function, const SymbolTable &symbols,
                          CombinerFunctions &combiners, const RegionLimits &limits,
                          plan::ProgramOp program) {
  Emitter host(function.getLoc(), program.getBody(), /*straightLine=*/true);
  // The checks are those of the program as it was written, so ops may go from here on.
  Shapes shapes(function, host);
  auto isStopped = [&] { return failed(checkInterrupt(function.getLoc())); };
  if (isStopped() || failed(shapes.check()) || isStopped())
    return failure();
  kernel::simplifyProgram(function);
  if (isStopped())
    return failure();
  kernel::widenProducts(function, symbols);
  kernel::trimSteps(function);
  if (!limits.isCpu)
    kernel::sortScatters(function);
  kernel::orderScatters(function);
  kernel::expandCombiners(function, /*sumsInF64=*/limits.isCpu);
  kernel::flattenWideOps(function, symbols);
  kernel::splitDimensions(function);
  if (isStopped())
    return failure();
  shapes.update();

  Dataflow flow(function, shapes);
  DenseSet<unsigned> delayed;
  for (int attempt = 0;; ++attempt) {
    Grouping grouping(function, flow, host, combiners, limits, delayed);
    if (failed(grouping.placeAll()))
      return failure();
    SmallVector<unsigned> unsafe = orderInPlaceAccesses(grouping, program.getAliases());
    if (unsafe.empty()) {
      for (Region &region : grouping.regions)
        if (!region.loop)
          markInterleavedAccesses(region);
      dropUnreadStores(grouping);
      for (Region &region : grouping.regions)
        if (!region.body->empty() && failed(createFused(region, shapes, host, limits)))
          return failure();
      break;
    }
    // Delaying some results regroups the others. If that goes on, delay all that are in place.
    delayed.insert_range(unsafe);
    if (attempt == 2)
      delayed.insert_range(llvm::make_filter_range(program.getAliases(),
                                                   [](int64_t result) { return result >= 0; }));
  }
  plan::eraseDeadOps(*program.getBody());
  return success();
}

namespace {
struct FuseOps : impl::KernelFuseOpsBase<FuseOps> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<ModuleTarget> target = ModuleTarget::get(module, arch, paramBudget);
    if (failed(target) || failed(kernel::normalizePrograms(module)))
      return signalPassFailure();
    FailureOr<const InstructionSet *> cpu = findInstructionSet(module, isa);
    if (failed(cpu))
      return signalPassFailure();
    target->attach(module);
    if (*cpu)
      stateIsa(module, **cpu);
    kernel::approximateMath(module);
    if (!*cpu || (*cpu)->hasFma)
      kernel::contractArithmetic(module);
    SymbolTable symbols(module);
    CombinerFunctions combiners(symbols);
    for (func::FuncOp function : kernel::getPrograms(module)) {
      OwningOpRef<plan::ProgramOp> program = createProgram(function);
      if (failed(fuse(function, symbols, combiners,
                      {target->budget, target->architecture->multiprocessors, *cpu != nullptr},
                      *program)))
        return signalPassFailure();
      Block::iterator after = std::next(function->getIterator());
      symbols.erase(function);
      symbols.insert(program.release(), after);
    }
  }
};
} // namespace

} // namespace kernelfuse::fusion
