// kernel-choose-variants: gives each fused region its guarded variants, and outlines their kernels.

#include "Dependences.h"
#include "Guards.h"
#include "Modes.h"
#include "Orders.h"
#include "Siblings.h"
#include "Sums.h"
#include "Sweeps.h"
#include "VariantBuilder.h"
#include "kernelfuse/Dialect/Plan/Transforms/SplitLoops.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Support/TableLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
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

VariantBuilder::VariantBuilder(Block &block, SymbolTable &symbols, const ModuleTarget &target,
                               const InstructionSet *instructionSet, Tuning options,
                               StringRef program, DistinctFunctions &kernels,
                               DistinctFunctions &combiners, Expectation &expectation)
    : symbols(symbols), target(target), instructionSet(instructionSet), options(std::move(options)),
      prefix(toIdentifier(program)),
      host(block.getParentOp()->getLoc(), &block, /*straightLine=*/true),
      batch(dyn_cast<BatchOp>(block.getParentOp())), kernels(kernels), combiners(combiners),
      expectation(expectation) {}

/// For the sizes that the kernel divides by, if any is unknown and the budget has room.
static void addReciprocals(FusedOp fused, const Phases &phases, int64_t budget, Emitter &host) {
  Values reciprocals(fused.getSizes().size(), host.i64(0));
  bool isUnknown = false;
  for (ArrayRef<int64_t> dimensions :
       {fused.getAxes(), fused.getSerial(), ArrayRef(phases.lineDimensions)})
    for (int64_t d : dimensions.drop_front(!dimensions.empty())) {
      Int size = host(fused.getSizes()[d]);
      reciprocals[d] = host.i64(INT64_MAX) / size.max(1) + 1;
      isUnknown |= !size.getConstant();
    }
  if (!isUnknown)
    return;
  fused.getReciprocalsMutable().assign(reciprocals);
  if (getParameterBytes(fused) > budget)
    fused.getReciprocalsMutable().clear();
}

/// Gives the grid.
Int VariantBuilder::applySchedule(FusedOp fused, ScheduleAttr schedule) {
  fused.setScheduleAttr(schedule);
  Tile tile = schedule.getTile();
  Phases phases(fused);
  Extent extent = getExtent(fused, phases, host);
  Int chains = countChains(fused, phases, tile, host),
      tiles = (extent.length + tile.getLead()).ceilDiv(tile.getLength());
  if (phases.storesPerLine())
    tiles = tiles.max(1);
  tiles = countSharers(schedule, chains, tiles, host);
  if (schedule.getKind() == ScheduleKind::LookBack)
    fused.getStateMutable().assign(StateOp::create(
        host, layOutLookBack(phases, schedule, chains * countTurnsOfPart(fused, host).max(1), tiles,
                             host.i64(0))));
  addReciprocals(fused, phases, target.budget - (batch ? table::addressBytes : 0), host);
  return countBlocks(schedule, chains, tiles);
}

void VariantBuilder::outline(FusedOp fused, LaunchOp launch) {
  auto kernel = func::FuncOp::create(fused.getLoc(), prefix,
                                     host.getFunctionType(launch.getKernelParameterTypes(), {}));
  kernel->setAttr(kernelAttrName, host.getUnitAttr());
  OpBuilder builder = OpBuilder::atBlockEnd(kernel.addEntryBlock());
  IRMapping mapping;
  mapping.map(launch.getParameters(),
              kernel.getArguments().take_back(launch.getParameters().size()));
  Value block;
  if (unsigned members = launch.getTableMembers()) {
    auto read = ReadTableOp::create(builder, fused.getLoc(), host.getI32Type(),
                                    launch.getRow().getTypes(), kernel.getArgument(0), members);
    mapping.map(launch.getRow(), read.getRow());
    block = read.getBlock();
  }
  for (Value value : getUsedValues(fused))
    if (!mapping.contains(value))
      builder.clone(*value.getDefiningOp(), mapping);
  auto copy = cast<FusedOp>(builder.clone(*fused, mapping));
  copy.removeReasonAttr();
  if (block)
    copy.getBlockMutable().assign(block);
  func::ReturnOp::create(builder, fused.getLoc());
  launch.setKernelAttr(kernels.insert(kernel, prefix + "_",
                                      (batch ? "_batch_" : "_") +
                                          stringifyScheduleKind(launch.getSchedule()).str()));
}

/// Values go into an argument table if they differ between members, or if the budget has no room.
void VariantBuilder::createLaunch(OpBuilder &builder, FusedOp fused, Value grid) {
  Values parameters, row;
  for (Value value : getParameters(fused))
    (batch && value.getParentBlock() == batch.getBody() ? row : parameters).push_back(value);
  if (ParameterLayout(TypeRange(ValueRange(parameters))).getBytes() +
          (batch ? table::addressBytes : 0) >
      target.budget)
    row.append(std::exchange(parameters, {}));
  ScheduleKind kind = fused.isLoop()         ? ScheduleKind::Loop
                      : isElementwise(fused) ? ScheduleKind::Pointwise
                                             : ScheduleKind::Walk;
  int threads = fused.getLayout() ? fused.getLayout()->getThreads() : 1, blocks = 1;
  if (ScheduleAttr schedule = fused.getScheduleAttr())
    std::tie(kind, threads, blocks) =
        std::tuple(schedule.getKind(), schedule.getTile().threads, schedule.getTile().blocks);
  outline(fused, LaunchOp::create(builder, fused.getLoc(), prefix, kind, grid, threads, parameters,
                                  row, blocks));
}

void VariantBuilder::addVariant(FusedOp fused, const Phases &phases, ScheduleAttr schedule,
                                Int guard, bool isNear) {
  SmallVector<OwningOpRef<FusedOp>> parts;
  if (!phases.allows(schedule.getKind()))
    parts = splitPhases(fused, phases, host);
  else
    parts.emplace_back(fused.clone());
  for (OwningOpRef<FusedOp> &part : parts) {
    guard = chooseModes(*part, Phases(*part), schedule.getTile(), expected, host) & guard;
    if (isNear)
      guard = assumeNear(*part, getNearElements(), host) & guard;
  }
  if (guard.getConstant() == 0)
    return;
  // The runtime passes over a variant whose clusters the GPU has no room for.
  isCovered = guard.getConstant() == 1 && schedule.getTile().blocks == 1;
  if (schedule.getKind() == ScheduleKind::Row && phases.mixesDirections())
    flagBackwardScans(*parts.front(), combiners);

  Values grids;
  for (OwningOpRef<FusedOp> &part : parts) {
    if (schedule.getTile().warps > 1 && !part->hasComponents())
      joinReductions(*part, combiners);
    // A last phase that only applies totals has nothing to look back for.
    bool waits =
        schedule.getKind() != ScheduleKind::LookBack || !Phases(*part).getCollectives().empty();
    grids.push_back(
        applySchedule(*part, waits ? schedule
                                   : ScheduleAttr::get(host.getContext(), ScheduleKind::Pointwise,
                                                       schedule.getTileAttr(), 0, 0, warpLanes, 1,
                                                       false, false, schedule.getStreamsLoads(),
                                                       schedule.getSharedBytes(), 0)));
  }
  OpBuilder builder = OpBuilder::atBlockEnd(dispatch.getBody());
  builder.setInsertionPointToEnd(
      &VariantOp::create(builder, fused.getLoc(), guard).getRegion().emplaceBlock());
  for (auto [part, grid] : llvm::zip(parts, grids))
    createLaunch(builder, *part, grid);
}

/// Tiles reach a little past the end of a line, for which this leaves room.
int64_t VariantBuilder::getNearElements() const {
  return floorToPowerOfTwo(options.nearElements > 0 ? options.nearElements : 1 << 30);
}

/// With several axes each access has an address of its own, which in 64 bits takes three times the
/// instructions. Such a variant is there only for lines that may be too long, and as a last resort.
void VariantBuilder::addVariants(FusedOp fused, const Phases &phases, ArrayRef<Choice> choices,
                                 Int guard) {
  bool hasAxes = fused.getAxes().size() > 1;
  for (const Choice &choice : choices) {
    hasFailed |= !choice.schedule;
    if (isCovered || hasFailed)
      return;
    if (Int all = choice.guard & guard; all.getConstant() != 0) {
      addVariant(fused, phases, choice.schedule, all, /*isNear=*/hasAxes);
      if (hasAxes && !isCovered &&
          (all.getConstant() == 1 ||
           (choice.schedule.getKind() != ScheduleKind::Row &&
            (getExtent(fused, phases, host).length < getNearElements()).getConstant() != 1)))
        addVariant(fused, phases, choice.schedule, all, /*isNear=*/false);
    }
    if (choice.guard.getConstant() == 1)
      return;
  }
}

LogicalResult VariantBuilder::replaceWithDispatch(FusedOp fused, ArrayRef<size_t> after) {
  if (failed(checkInterrupt(fused.getLoc())))
    return failure();
  host.setInsertionPoint(fused);
  host.setLoc(fused.getLoc());
  dispatch = DispatchOp::create(host, SmallVector<int64_t>(after.begin(), after.end()),
                                fused.getReasonAttr());
  dispatch.getRegion().emplaceBlock();
  host.setInsertionPoint(dispatch);
  if (fused.isLoop() && !instructionSet)
    return addLoopVariants(fused);

  // The base of a scatter that is in place needs no launch.
  if (Int isIdle = copiesInPlace(fused, host); isIdle.getConstant() != 0) {
    OpBuilder builder = OpBuilder::atBlockEnd(dispatch.getBody());
    VariantOp::create(builder, fused.getLoc(), isIdle).getRegion().emplaceBlock();
  }
  isCovered = false;
  if (instructionSet) {
    addCpuVariants(fused);
    fused.erase();
    return success();
  }
  foldOneHotSums(fused, symbols, host);
  foldExponentialSums(fused, symbols, combiners);
  mirrorDimensions(fused, expectation, host);
  if (SmallVector<int64_t> order = findMemoryOrder(fused, expectation); !order.empty()) {
    // An operand that is itself transposed may undo what the program does.
    addVectorVariants(fused, host.boolean(true));
    setDimensions(fused, order, Value(), Value());
  }
  for (auto add : {&VariantBuilder::addFewColumnVariants, &VariantBuilder::addPackedVariants,
                   &VariantBuilder::addPeeledVariants, &VariantBuilder::addTurnedVariants,
                   &VariantBuilder::addPitchedVariants, &VariantBuilder::addUnalignedVariants,
                   &VariantBuilder::addNarrowVariants, &VariantBuilder::addOddRowVariants,
                   &VariantBuilder::addPlaneVariants, &VariantBuilder::addStridedVariants})
    if (!isCovered && !hasFailed)
      (this->*add)(fused);
  fused.erase();
  return failure(hasFailed);
}

namespace {
struct ChooseVariants : impl::KernelChooseVariantsBase<ChooseVariants> {
  Option<std::string> schedule{*this, "schedule",
                               llvm::cl::desc("pointwise, row, walk or look_back")};
  // NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name that is declared.
#define OPTION(member, name, initial, meaning)                                                     \
  Option<int64_t> member{*this, name, llvm::cl::desc(meaning), llvm::cl::init(initial)};
#include "kernelfuse/Dialect/Plan/Transforms/Tuning.def"
  // NOLINTEND(bugprone-macro-parentheses)

  using Base::Base;
  ChooseVariants() = default;
  // Cloning copies the options' values.
  ChooseVariants(const ChooseVariants &other) : Base(other) {}

  void runOnOperation() override {
    FailureOr<ModuleTarget> target = ModuleTarget::get(getOperation());
    FailureOr<const InstructionSet *> cpu = findInstructionSet(getOperation(), isa);
    if (failed(target) || failed(cpu))
      return signalPassFailure();
    if (!schedule.empty() &&
        symbolizeScheduleKind(schedule).value_or(ScheduleKind::Loop) == ScheduleKind::Loop) {
      getOperation().emitError() << "there is no schedule '" << schedule.getValue()
                                 << "'; use pointwise, row, walk or look_back";
      return signalPassFailure();
    }
    Tuning options{schedule};
#define OPTION(member, name, initial, meaning) options.member = member;
#include "kernelfuse/Dialect/Plan/Transforms/Tuning.def"
    SymbolTable symbols(getOperation());
    DistinctFunctions combiners(symbols);
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      splitLoops(program, chunk, symbols, combiners, *cpu);
      DistinctFunctions kernels(symbols);
      Expectation expectation(program);
      auto createBuilder = [&](Block &block) {
        return VariantBuilder(block, symbols, *target, *cpu, options, program.getName(), kernels,
                              combiners, expectation);
      };
      VariantBuilder builder = createBuilder(*program.getBody());
      SmallVector<FusedOp> regions;
      program.walk([&](FusedOp fused) { regions.push_back(fused); });
      for (auto [fused, after] : llvm::zip(regions, findDependences(program, regions))) {
        auto batch = dyn_cast<BatchOp>(fused->getParentOp());
        if (failed(batch ? createBuilder(*batch.getBody()).replaceWithDispatch(fused, after)
                         : builder.replaceWithDispatch(fused, after)))
          return signalPassFailure();
      }
      // Only now, as the expectation knows values by their addresses.
      for (BatchOp batch : program.getOps<BatchOp>())
        eraseDeadOps(*batch.getBody());
      eraseDeadOps(*program.getBody());
    }
  }
};
} // namespace

} // namespace kernelfuse::plan

std::unique_ptr<Pass> kernelfuse::createKernelChooseVariants(const Tuning &tuning,
                                                             const std::string &isa) {
  auto pass = std::make_unique<plan::ChooseVariants>(KernelChooseVariantsOptions{isa});
  pass->schedule = tuning.schedule;
#define OPTION(member, name, initial, meaning) pass->member = tuning.member;
#include "kernelfuse/Dialect/Plan/Transforms/Tuning.def"
  return pass;
}
