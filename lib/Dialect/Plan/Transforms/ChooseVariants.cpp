// kernel-choose-variants: gives each fused region its guarded variants, and outlines their kernels.

#include "Sweeps.h"
#include "Tiles.h"
#include "Views.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Emit/LookBackState.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELCHOOSEVARIANTS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::plan {

/// A program's name as a PTX identifier. The symbol table keeps the kernels' names distinct.
static std::string toIdentifier(StringRef name) {
  std::string identifier = name.take_front(64).str();
  std::ranges::replace_if(identifier, std::not_fn(llvm::isAlnum), '_');
  return identifier.empty() || !llvm::isAlpha(identifier.front()) ? "kernel_" + identifier
                                                                  : identifier;
}

namespace {
class VariantBuilder {
public:
  VariantBuilder(ProgramOp program, SymbolTable &symbols, const ModuleTarget &target,
                 KernelChooseVariantsOptions options)
      : symbols(symbols), target(target), options(options), prefix(toIdentifier(program.getName())),
        host(program.getLoc(), program.getBody(), /*straightLine=*/true) {}

  void replaceWithStep(FusedOp fused);

private:
  /// Adds the choices as variants under `guard`. Gives whether nothing can get past them.
  bool addVariants(FusedOp fused, const Phases &phases, ArrayRef<Choice> choices, Int guard);
  void addVariant(FusedOp fused, const Phases &phases, ScheduleAttr schedule, Int guard);
  Int applySchedule(FusedOp fused, ScheduleAttr schedule);
  func::FuncOp outline(FusedOp fused, ValueRange parameters);

  SymbolTable &symbols;
  const ModuleTarget &target;
  KernelChooseVariantsOptions options;
  std::string prefix;
  Emitter host;
  StepOp step;
  int kernels = 0;
};
} // namespace

/// Gives the grid.
Int VariantBuilder::applySchedule(FusedOp fused, ScheduleAttr schedule) {
  fused.setScheduleAttr(schedule);
  TileAttr tile = schedule.getTile();
  Phases phases(fused);
  Extent extent = getExtent(fused, phases, host);
  Int chains = extent.lines.ceilDiv(tile.getLines()),
      tiles = extent.length.ceilDiv(tile.getLength());
  if (phases.storesPerLine())
    tiles = tiles.max(1);
  if (schedule.getKind() == ScheduleKind::Row || schedule.getKind() == ScheduleKind::Walk)
    return chains * tiles.min(1);
  if (schedule.getKind() == ScheduleKind::LookBack) {
    Int bytes = host.i64(ticketBytes);
    for (Operation *collective : phases.getCollectives())
      bytes = chains * getChainBytes(collective->getResultTypes(), tile.getLines(), tile.getLanes(),
                                     tiles) +
              bytes;
    fused.getStateMutable().assign(StateOp::create(host, bytes));
  }
  return chains * tiles;
}

func::FuncOp VariantBuilder::outline(FusedOp fused, ValueRange parameters) {
  std::string name = concatenate(prefix, "_", kernels++, "_",
                                 stringifyScheduleKind(fused.getSchedule()->getKind()).str());
  auto kernel =
      func::FuncOp::create(fused.getLoc(), name, host.getFunctionType(parameters.getTypes(), {}));
  kernel->setAttr(kernelAttrName, host.getUnitAttr());
  OpBuilder builder = OpBuilder::atBlockEnd(kernel.addEntryBlock());
  IRMapping mapping;
  mapping.map(parameters, kernel.getArguments());
  for (Value value : getUsedValues(fused))
    if (!mapping.contains(value))
      builder.clone(*value.getDefiningOp(), mapping);
  builder.clone(*fused, mapping)->removeAttr(reasonAttrName);
  func::ReturnOp::create(builder, fused.getLoc());
  symbols.insert(kernel);
  return kernel;
}

void VariantBuilder::addVariant(FusedOp fused, const Phases &phases, ScheduleAttr schedule,
                                Int guard) {
  SmallVector<OwningOpRef<FusedOp>> parts;
  if (schedule.getKind() == ScheduleKind::LookBack && phases.size() > 1)
    parts = splitPhases(fused, phases, host);
  else
    parts.emplace_back(fused.clone());
  if (schedule.getKind() == ScheduleKind::Row && phases.mixesDirections())
    maskBackwardScans(*parts.front(), symbols);

  Values grids;
  for (OwningOpRef<FusedOp> &part : parts) {
    // A last phase that only applies totals has nothing to look back for.
    bool waits =
        schedule.getKind() != ScheduleKind::LookBack || !Phases(*part).getCollectives().empty();
    grids.push_back(
        applySchedule(*part, waits ? schedule
                                   : ScheduleAttr::get(host.getContext(), ScheduleKind::Pointwise,
                                                       schedule.getTile(), 0, 0)));
    // Merged sizes can cost a parameter. Fusion counted the strided variants, so they stay.
    if (schedule.getTile().getVector() &&
        ParameterLayout(TypeRange(ValueRange(getParameters(*part)))).getBytes() > target.budget)
      return;
  }
  OpBuilder builder = OpBuilder::atBlockEnd(step.getBody());
  builder.setInsertionPointToEnd(
      &VariantOp::create(builder, fused.getLoc(), guard).getRegion().emplaceBlock());
  for (auto [part, grid] : llvm::zip(parts, grids)) {
    Values parameters = getParameters(*part);
    LaunchOp::create(builder, fused.getLoc(), outline(*part, parameters).getName(),
                     part->getSchedule()->getKind(), grid, schedule.getTile().getThreads(),
                     parameters);
  }
}

bool VariantBuilder::addVariants(FusedOp fused, const Phases &phases, ArrayRef<Choice> choices,
                                 Int guard) {
  for (const Choice &choice : choices) {
    TileAttr tile = choice.schedule.getTile();
    Int all = choice.guard & guard;
    if (tile.getVector())
      all =
          allowsVectors(fused, phases, tile.getAcross() ? tile.getColumns() : tile.getRun(), host) &
          all;
    if (all.getConstant() != 0)
      addVariant(fused, phases, choice.schedule, all);
    if (choice.guard.getConstant() == 1)
      return all.getConstant() == 1;
  }
  return false;
}

void VariantBuilder::replaceWithStep(FusedOp fused) {
  host.setInsertionPoint(fused);
  host.setLoc(fused.getLoc());
  step = StepOp::create(host);
  step.getRegion().emplaceBlock();
  if (Attribute reason = fused->getAttr(reasonAttrName))
    step->setAttr(reasonAttrName, reason);
  host.setInsertionPoint(step);

  OwningOpRef<FusedOp> packed = fused.clone();
  Int isPacked = assumePacked(*packed, host);
  Phases packedPhases(*packed);
  TileRules vectors(*packed, packedPhases, /*vector=*/true, *target.architecture, options, host);
  bool alongLines = packed->getAxes().back() + 1 == std::ssize(packed->getSizes());
  addVariants(*packed, packedPhases,
              alongLines ? vectors.chooseAlongLines() : vectors.chooseAcrossLines(), isPacked);

  Phases phases(fused);
  TileRules strided(fused, phases, /*vector=*/false, *target.architecture, options, host);
  if (!addVariants(fused, phases, strided.chooseAlongLines(),
                   isDenserAlongLines(fused, phases, host)))
    addVariants(fused, phases, strided.chooseAcrossLines(), host.boolean(true));
  fused.erase();
}

namespace {
struct ChooseVariants : impl::KernelChooseVariantsBase<ChooseVariants> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ModuleTarget> target = ModuleTarget::get(getOperation());
    if (failed(target))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      VariantBuilder builder(program, symbols, *target,
                             {tileThreads, tileElements, prefetchBytes, busyThreads});
      for (FusedOp fused : llvm::to_vector(program.getOps<FusedOp>()))
        builder.replaceWithStep(fused);
      eraseDeadOps(*program.getBody());
    }
  }
};
} // namespace

} // namespace kernelfuse::plan
