// kernel-choose-variants: gives each fused region its guarded variants, and outlines their kernels.

#include "Counts.h"
#include "Dependences.h"
#include "Guards.h"
#include "Modes.h"
#include "Sweeps.h"
#include "TileRules.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/IR/DistinctFunctions.h"
#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Support/TableLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/Support/SaveAndRestore.h"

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
  /// For the regions of `block`, which is a program's body or a batch's. `kernels` holds the
  /// program's, and `combiners` those that are added for it.
  VariantBuilder(Block &block, SymbolTable &symbols, const ModuleTarget &target,
                 KernelChooseVariantsOptions options, StringRef program, DistinctFunctions &kernels,
                 DistinctFunctions &combiners, Expectation &expectation)
      : symbols(symbols), target(target), options(std::move(options)),
        prefix(toIdentifier(program)),
        host(block.getParentOp()->getLoc(), &block, /*straightLine=*/true),
        batch(dyn_cast<BatchOp>(block.getParentOp())), kernels(kernels), combiners(combiners),
        expectation(expectation) {}

  LogicalResult replaceWithStep(FusedOp fused, ArrayRef<size_t> after);

private:
  TileRules getRules(FusedOp fused, const Phases &phases, Packing packing) {
    return {fused, phases, packing, batch != nullptr, *target.architecture, options, symbols, host};
  }
  void addFewColumnVariants(FusedOp fused);
  void addPackedVariants(FusedOp fused);
  void addVectorVariants(FusedOp fused);
  void addPeeledVariants(FusedOp fused);
  void addTurnedVariants(FusedOp fused);
  /// For an elementwise region in which some views are contiguous along `dimension`.
  void addTransposingVariants(FusedOp fused, int64_t dimension,
                              function_ref<bool(const View &)> isTurned, Int guard);
  void addUnalignedVariants(FusedOp fused);
  void addStridedVariants(FusedOp fused);
  /// Adds the choices as variants under `guard`.
  void addVariants(FusedOp fused, const Phases &phases, ArrayRef<Choice> choices, Int guard);
  void addVariant(FusedOp fused, const Phases &phases, ScheduleAttr schedule, Int guard);
  Int applySchedule(FusedOp fused, ScheduleAttr schedule);
  void createLaunch(OpBuilder &builder, FusedOp fused, Value grid);
  void outline(FusedOp fused, LaunchOp launch);

  SymbolTable &symbols;
  const ModuleTarget &target;
  KernelChooseVariantsOptions options;
  std::string prefix;
  Emitter host;
  /// Null outside a batch.
  BatchOp batch;
  DistinctFunctions &kernels, &combiners;
  Expectation &expectation;
  /// What the variants that are being added expect, if anything.
  Expectation *expected = nullptr;
  StepOp step;
  /// Whether nothing can get past the step's variants so far.
  bool isCovered = false;
  bool hasFailed = false;
};
} // namespace

/// Gives the grid.
Int VariantBuilder::applySchedule(FusedOp fused, ScheduleAttr schedule) {
  fused.setScheduleAttr(schedule);
  TileAttr tile = schedule.getTile();
  Phases phases(fused);
  Extent extent = getExtent(fused, phases, host);
  Int chains = countChains(fused, phases, tile, host),
      tiles = (extent.length + tile.getLead()).ceilDiv(tile.getLength());
  if (phases.storesPerLine())
    tiles = tiles.max(1);
  if (schedule.getKind() == ScheduleKind::LookBack)
    fused.getStateMutable().assign(StateOp::create(
        host, layOutLookBack(phases, schedule, chains * countTurnsOfPart(fused, host).max(1), tiles,
                             host.i64(0))));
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
  ScheduleAttr schedule = fused.getScheduleAttr();
  outline(fused, LaunchOp::create(builder, fused.getLoc(), prefix, schedule.getKind(), grid,
                                  schedule.getTile().getThreads(), parameters, row,
                                  schedule.getTile().getBlocks()));
}

void VariantBuilder::addVariant(FusedOp fused, const Phases &phases, ScheduleAttr schedule,
                                Int guard) {
  SmallVector<OwningOpRef<FusedOp>> parts;
  if (!phases.allows(schedule.getKind()))
    parts = splitPhases(fused, phases, host);
  else
    parts.emplace_back(fused.clone());
  for (OwningOpRef<FusedOp> &part : parts)
    guard = chooseModes(*part, phases, schedule.getTile(), expected, host) & guard;
  if (guard.getConstant() == 0)
    return;
  // The runtime passes over a variant whose clusters the GPU has no room for.
  isCovered = guard.getConstant() == 1 && schedule.getTile().getBlocks() == 1;
  if (schedule.getKind() == ScheduleKind::Row && phases.mixesDirections())
    flagBackwardScans(*parts.front(), combiners);

  Values grids;
  for (OwningOpRef<FusedOp> &part : parts) {
    // A last phase that only applies totals has nothing to look back for.
    bool waits =
        schedule.getKind() != ScheduleKind::LookBack || !Phases(*part).getCollectives().empty();
    grids.push_back(
        applySchedule(*part, waits ? schedule
                                   : ScheduleAttr::get(host.getContext(), ScheduleKind::Pointwise,
                                                       schedule.getTile(), 0, 0, warpLanes, 1,
                                                       false, false, schedule.getStreamsLoads())));
  }
  OpBuilder builder = OpBuilder::atBlockEnd(step.getBody());
  builder.setInsertionPointToEnd(
      &VariantOp::create(builder, fused.getLoc(), guard).getRegion().emplaceBlock());
  for (auto [part, grid] : llvm::zip(parts, grids))
    createLaunch(builder, *part, grid);
}

void VariantBuilder::addVariants(FusedOp fused, const Phases &phases, ArrayRef<Choice> choices,
                                 Int guard) {
  for (const Choice &choice : choices) {
    hasFailed |= !choice.schedule;
    if (isCovered || hasFailed)
      return;
    if (Int all = choice.guard & guard; all.getConstant() != 0)
      addVariant(fused, phases, choice.schedule, all);
    if (choice.guard.getConstant() == 1)
      return;
  }
}

static bool isAlongLines(FusedOp fused) {
  return fused.getAxes().back() + 1 == std::ssize(fused.getSizes());
}

static bool hasCollectives(FusedOp fused) {
  return !fused.getOps<CollectiveOpInterface>().empty() || !fused.getSerial().empty();
}

void VariantBuilder::addTransposingVariants(FusedOp fused, int64_t dimension,
                                            function_ref<bool(const View &)> isTurned, Int guard) {
  fused.setAxes({dimension});
  auto turned = llvm::filter_to_vector(getViews(fused), isTurned);
  guard = assumeContiguous(fused, host, isTurned) & guard;
  for (const View &view : turned)
    guard = assumeContiguous(view, dimension, host) & guard;
  Phases phases(fused);
  addVariants(fused, phases, getRules(fused, phases, Packing::Packed).chooseForTransposing(),
              guard);
}

/// Those views that are expected to be apart, if any, are transposed or move one by one.
void VariantBuilder::addVectorVariants(FusedOp fused) {
  OwningOpRef<FusedOp> packed = fused.clone();
  Int guard = assumeMerged(*packed, expected, host);
  auto isLeft = [&](const View &view) { return expected && isApart(view, *expected); };
  auto isDense = [&](const View &view, int64_t d) {
    return isLeft(view) && expected->get(view.strides[d].get()) == 1;
  };
  SmallVector<View> views = getViews(*packed);
  int64_t turned = packed->getAxes().front();
  for (int64_t d = 0; d + 1 < std::ssize(packed->getSizes()) && !hasCollectives(fused); ++d)
    if (llvm::any_of(views, [&](const View &view) { return isDense(view, d); })) {
      OwningOpRef<FusedOp> copy = packed->clone();
      addTransposingVariants(*copy, d, [&](const View &view) { return isDense(view, d); }, guard);
      break;
    }

  // Single stores from a thread's neighbours would each write part of a sector.
  bool transposes = !isAlongLines(*packed) && packed->getAxes().size() == 1;
  bool loadsVectors = packed->getOps<LoadOp>().empty() || !hasCollectives(fused);
  for (Operation &op : *packed->getBody())
    if (std::optional<View> view = getView(&op)) {
      if (isStore(&op) && isLeft(*view) && !(transposes && isDense(*view, turned)))
        return;
      loadsVectors |= isLoad(&op) && !isLeft(*view);
    }
  if (!loadsVectors && !transposes)
    return;
  guard = assumeContiguous(*packed, host, isLeft) & guard;
  for (const View &view : views)
    if (transposes && isDense(view, turned))
      guard = assumeContiguous(view, turned, host) & guard;
  guard = narrowCounts(*packed, symbols, combiners, host) & guard;
  Phases phases(*packed);
  TileRules rules = getRules(*packed, phases, Packing::Packed);
  addVariants(*packed, phases,
              isAlongLines(*packed) ? rules.chooseAlongLines() : rules.chooseAcrossLines(), guard);
}

void VariantBuilder::addPackedVariants(FusedOp fused) {
  bool isRegular =
      llvm::none_of(getViews(fused), [&](const View &view) { return isApart(view, expectation); });
  // An operand that is itself transposed may undo what the program does.
  if (!isRegular)
    addVectorVariants(fused);
  // A scan that has only misaligned loads is better staged.
  bool shifts = !hasCollectives(fused) || llvm::any_of(fused.getOps<LoadOp>(), [&](LoadOp load) {
    return !load.getBounds().empty() ||
           (expectation.get(load.getAddress()).value_or(0) % vectorBytes == 0 &&
            !getView(load)->isBroadcast());
  });
  llvm::SaveAndRestore expecting(expected, shifts || !isRegular ? &expectation : nullptr);
  addVectorVariants(fused);
}

/// Long lines of any length and at any address. A scan could not skip what comes before them.
void VariantBuilder::addPeeledVariants(FusedOp fused) {
  constexpr int64_t leastLength = 1024;
  Int length = host(fused.getSizes().back());
  if (fused.getAxes().size() > 1 || !isAlongLines(fused) || fused.getSizes().size() == 1 ||
      !fused.getSerial().empty() || fused.getOps<ReduceOp>().empty() ||
      !fused.getOps<ScanOp>().empty() || fused.getUnrolled() ||
      length.getConstant().value_or(1) % vectorBytes == 0 ||
      llvm::any_of(getViews(fused), [](const View &view) { return view.component != nullptr; }))
    return;
  llvm::SaveAndRestore expecting(expected, &expectation);
  OwningOpRef<FusedOp> peeled = fused.clone();
  Int guard = assumeMerged(*peeled, expected, host);
  guard = assumeContiguous(*peeled, host) & guard;
  Phases phases(*peeled);
  addVariants(*peeled, phases, getRules(*peeled, phases, Packing::Peeled).chooseAlongLines(),
              (length >= (options.tileElements > 0 ? 1 : leastLength)) & guard);
}

/// For a matrix that is bound in column-major order: each of a few inputs, and then all.
void VariantBuilder::addTurnedVariants(FusedOp fused) {
  constexpr size_t mostInputs = 3;
  if (hasCollectives(fused) || batch || fused.getSizes().size() != 2)
    return;
  SetVector<Value> inputs;
  for (Operation &op : *fused.getBody()) {
    std::optional<View> view = getView(&op);
    if (view && (view->component || isApart(*view, expectation)))
      return;
    if (view && isLoad(&op) && !view->isBroadcast() &&
        getBuffer(view->address->get()).getDefiningOp<AddressOp>())
      inputs.insert(getBuffer(view->address->get()));
  }
  if (inputs.size() > mostInputs)
    return;
  for (size_t i = 0; i < inputs.size() + (inputs.size() > 1); ++i) {
    ArrayRef<Value> turned = i < inputs.size() ? ArrayRef(inputs[i]) : inputs.getArrayRef();
    OwningOpRef<FusedOp> copy = fused.clone();
    auto isTurned = [&](const View &view) {
      return llvm::is_contained(turned, getBuffer(view.address->get()));
    };
    addTransposingVariants(*copy, 0, isTurned, host.boolean(true));
  }
}

/// Rows of a few columns. These come first, as even aligned vectors would write parts of sectors.
void VariantBuilder::addFewColumnVariants(FusedOp fused) {
  OwningOpRef<FusedOp> packed = fused.clone();
  Int guard = assumeMerged(*packed, nullptr, host);
  if (packed->getAxes().size() > 1 ||
      packed->getAxes().front() + 2 != std::ssize(packed->getSizes()))
    return;
  guard = assumeContiguous(*packed, host) & guard;
  guard = assumeRowsJoin(*packed, host) & guard;
  Phases phases(*packed);
  addVariants(*packed, phases, getRules(*packed, phases, Packing::Unaligned).chooseForFewColumns(),
              guard);
}

void VariantBuilder::addUnalignedVariants(FusedOp fused) {
  if (fused.getAxes().size() > 1 || !isAlongLines(fused) || fused.getUnrolled())
    return;
  OwningOpRef<FusedOp> contiguous = fused.clone();
  Int guard = assumeContiguous(*contiguous, host);
  Phases phases(*contiguous);
  if (!phases.getCollectives().empty())
    addVariants(*contiguous, phases,
                getRules(*contiguous, phases, Packing::Unaligned).chooseAlongLines(), guard);
}

void VariantBuilder::addStridedVariants(FusedOp fused) {
  Phases phases(fused);
  TileRules rules = getRules(fused, phases, Packing::Strided);
  addVariants(fused, phases, rules.chooseAlongLines(), isDenserAlongLines(fused, phases, host));
  if (!isCovered && !hasFailed)
    addVariants(fused, phases, rules.chooseAcrossLines(), host.boolean(true));
}

LogicalResult VariantBuilder::replaceWithStep(FusedOp fused, ArrayRef<size_t> after) {
  host.setInsertionPoint(fused);
  host.setLoc(fused.getLoc());
  step =
      StepOp::create(host, SmallVector<int64_t>(after.begin(), after.end()), fused.getReasonAttr());
  step.getRegion().emplaceBlock();
  host.setInsertionPoint(step);

  // The base of a scatter that is in place needs no launch.
  if (Int isIdle = copiesInPlace(fused, host); isIdle.getConstant() != 0) {
    OpBuilder builder = OpBuilder::atBlockEnd(step.getBody());
    VariantOp::create(builder, fused.getLoc(), isIdle).getRegion().emplaceBlock();
  }
  isCovered = false;
  for (auto add : {&VariantBuilder::addFewColumnVariants, &VariantBuilder::addPackedVariants,
                   &VariantBuilder::addPeeledVariants, &VariantBuilder::addTurnedVariants,
                   &VariantBuilder::addUnalignedVariants, &VariantBuilder::addStridedVariants})
    if (!isCovered && !hasFailed)
      (this->*add)(fused);
  fused.erase();
  return failure(hasFailed);
}

namespace {
struct ChooseVariants : impl::KernelChooseVariantsBase<ChooseVariants> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ModuleTarget> target = ModuleTarget::get(getOperation());
    if (failed(target))
      return signalPassFailure();
    if (!schedule.empty() && !symbolizeScheduleKind(schedule)) {
      getOperation().emitError() << "there is no schedule '" << schedule.getValue()
                                 << "'; use pointwise, row, walk or look_back";
      return signalPassFailure();
    }
    KernelChooseVariantsOptions options{.tileThreads = tileThreads,
                                        .tileElements = tileElements,
                                        .tileBlocks = tileBlocks,
                                        .prefetchBytes = prefetchBytes,
                                        .busyThreads = busyThreads,
                                        .bulk = bulk,
                                        .schedule = schedule,
                                        .threads = threads,
                                        .runLength = runLength,
                                        .lanes = lanes,
                                        .stripes = stripes,
                                        .warps = warps,
                                        .columns = columns,
                                        .columnLanes = columnLanes,
                                        .blocks = blocks,
                                        .repeats = repeats,
                                        .staged = staged,
                                        .reloads = reloads,
                                        .residents = residents,
                                        .group = group,
                                        .levels = levels};
    SymbolTable symbols(getOperation());
    DistinctFunctions combiners(symbols);
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      DistinctFunctions kernels(symbols);
      Expectation expectation(program);
      auto createBuilder = [&](Block &block) {
        return VariantBuilder(block, symbols, *target, options, program.getName(), kernels,
                              combiners, expectation);
      };
      VariantBuilder builder = createBuilder(*program.getBody());
      SmallVector<FusedOp> regions;
      program.walk([&](FusedOp fused) { regions.push_back(fused); });
      for (auto [fused, after] : llvm::zip(regions, findDependences(program, regions))) {
        auto batch = dyn_cast<BatchOp>(fused->getParentOp());
        if (failed(batch ? createBuilder(*batch.getBody()).replaceWithStep(fused, after)
                         : builder.replaceWithStep(fused, after)))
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
