// kernel-split-loops: where a loop has too few lines, runs its chunks side by side.
//
// For each level of its states, one loop summarises every chunk, a scan joins the summaries, and a
// reduction checks the scan. The loop itself then runs each chunk from its true start. If a check
// has failed, it also runs whole, and overwrites all that.

#include "kernelfuse/Dialect/Plan/Transforms/SplitLoops.h"
#include "Splitting.h"
#include "kernelfuse/Emit/Combining.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Support/Limits.h"
#include "kernelfuse/Support/Status.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELSPLITLOOPS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::plan {

/// With more lines, the loop itself moves bytes sooner than chunks could read them twice. With
/// fewer steps, it is over before the further launches are.
static constexpr int64_t mostGpuLines = 1024, leastSteps = 4096, usualChunk = 256;
static constexpr int64_t mostMixed = 16, usualShare = 32;

namespace {
/// Some values for each line and chunk, with the chunks adjacent.
struct Table {
  Values addresses;
  SmallVector<Type> types;
  Int lines;
  /// Along the dimensions of a loop that is cut into chunks.
  Values strides;

  Values load(Emitter &e, Emitter &host, ValueRange own, int64_t shift = 0,
              ValueRange bounds = {}) const {
    Values loaded;
    for (auto [address, type] : llvm::zip_equal(addresses, types))
      loaded.push_back(LoadOp::create(e, type, host(address) + shift * getByteSize(type), bounds,
                                      own, /*aliased=*/false, ComponentAttr(), AccessAttr()));
    return loaded;
  }
  void store(Emitter &e, ValueRange values, ValueRange own) const {
    for (auto [address, value] : llvm::zip_equal(addresses, values))
      StoreOp::create(e, value, address, own);
  }
};

class Splitter {
public:
  Splitter(const Loop &loop, Emitter &host, DistinctFunctions &combiners, Chunks chunks,
           Int isSplit)
      : loop(loop), host(host), combiners(combiners), chunks(chunks), isSplit(isSplit) {}

  void summarise(FusedOp unrolled, const Level &level);
  void runChunks(ArrayRef<Component> components, Dims mixed);
  void runWholeIfNeeded();

private:
  struct Solved {
    Level level;
    std::unique_ptr<Form> form;
    Table outcomes;
  };
  void runOnlyIf(FusedOp fused, bool chunksStand);
  void insert(FusedOp fused, StringRef reason);
  void addRegion(ValueRange sizes, ArrayRef<int64_t> axes, StringRef reason,
                 function_ref<void(Emitter &)> fill);
  Table createTable(FusedOp chunked, Dims dims, TypeRange types);
  Value followsAnother(Emitter &e);
  Value getStart(Emitter &e, size_t number, CarryOp carry);
  void scan(const Form &form, const Table &summaries, const Table &outcomes);
  void check(const Form &form, const Table &summaries, const Table &outcomes);
  void addUpChunks(FusedOp chunked, TotalOp total, const Table &table, ArrayRef<StoreOp> stores);

  const Loop &loop;
  Emitter &host;
  DistinctFunctions &combiners;
  Chunks chunks;
  Int isSplit;
  std::vector<Solved> solved;
  /// The address of each check's verdict.
  Values verdicts;
};
} // namespace

/// It goes after all that the host has computed so far.
void Splitter::insert(FusedOp fused, StringRef reason) {
  host.insert(fused.getOperation());
  fused.setReason(reason);
  fused.setTable(true);
}

void Splitter::addRegion(ValueRange sizes, ArrayRef<int64_t> axes, StringRef reason,
                         function_ref<void(Emitter &)> fill) {
  FusedOp fused = loop.fused.cloneWithoutRegions();
  fused.getSizesMutable().assign(sizes);
  fused.setAxes(axes);
  fused.removeFormAttr();
  Emitter e(fused.getLoc(), &fused.getRegion().emplaceBlock());
  fill(e);
  eraseDeadOps(*fused.getBody());
  insert(fused, reason);
}

Table Splitter::createTable(FusedOp chunked, Dims dims, TypeRange types) {
  Table table{
      {}, SmallVector<Type>(types), host.i64(1), Values(chunked.getSizes().size(), host.i64(0))};
  table.strides[1] = host.i64(1);
  for (auto own = listDims(dims & ~toDims({0, 1})); int64_t d : llvm::reverse(own)) {
    table.strides[d] = chunks.count * table.lines;
    table.lines = host(chunked.getSizes()[d]) * table.lines;
  }
  for (Type type : types)
    table.addresses.push_back(
        TemporaryOp::create(host, chunks.count * table.lines * getByteSize(type)));
  return table;
}

Value Splitter::followsAnother(Emitter &e) {
  Int from = host.i64(loop.isReverse() ? 0 : 1);
  return WithinOp::create(e, 1, from, (chunks.count - 1).max(0) + from);
}

/// The component's value where its chunk starts, unless that is the first.
Value Splitter::getStart(Emitter &e, size_t number, CarryOp carry) {
  const Solved &own = *llvm::find_if(
      solved, [&](const Solved &one) { return llvm::is_contained(one.level, number); });
  Values strides = own.outcomes.strides;
  for (auto [d, stride] : llvm::enumerate(strides))
    stride =
        llvm::is_contained(carry.getDimensions(), static_cast<int64_t>(d)) ? stride : host.i64(0);
  Values outcome =
      own.outcomes.load(e, host, strides, loop.isReverse() ? 1 : -1, followsAnother(e));
  return own.form->getStates(e, outcome)[llvm::find(own.level, number) - own.level.begin()];
}

void Splitter::scan(const Form &form, const Table &summaries, const Table &outcomes) {
  FlatSymbolRefAttr combiner =
      combiners.insert(createCombiner(loop.fused.getLoc(), summaries.types,
                                      [&](Emitter &e, ValueRange earlier, ValueRange later) {
                                        return form.combine(e, earlier, later);
                                      }),
                       "derived_");
  addRegion({summaries.lines, chunks.count}, 1, "it joins the summaries of a loop's chunks",
            [&](Emitter &e) {
              Values strides{chunks.count, host.i64(1)};
              auto joined = ScanOp::create(e, summaries.types, combiner.getValue(),
                                           summaries.load(e, host, strides), ValueRange(),
                                           /*exclusive=*/false, loop.isReverse());
              outcomes.store(e, joined.getOutputs().take_back(form.countOutcome()), strides);
            });
}

/// A scan's tree can lose what a run in order keeps. The last chunk's outcome is not needed.
void Splitter::check(const Form &form, const Table &summaries, const Table &outcomes) {
  Type word = host.getI32Type();
  FlatSymbolRefAttr any =
      combiners.insert(createCombiner(loop.fused.getLoc(), word,
                                      [](Emitter &e, ValueRange one, ValueRange other) {
                                        return Values{e(one[0]) | e(other[0])};
                                      }),
                       "derived_");
  Table verdict{{TemporaryOp::create(host, host.i64(4))},
                {word},
                host.i64(1),
                {host.i64(1), host.i64(0), host.i64(0)}};
  Values sizes{isSplit.toWidth(64), summaries.lines, (chunks.count - 1).max(0)};
  addRegion(
      sizes, {1, 2}, "it checks that the summaries were joined without loss", [&](Emitter &e) {
        Values strides{host.i64(0), chunks.count, host.i64(1)};
        int64_t own = loop.isReverse() ? 1 : 0;
        // The first chunk's summary ignores what it starts from, as long as that is finite.
        Int count = host(sizes.back());
        Value follows = WithinOp::create(e, 2, host.i64(1 - own), (count - 1).max(0) + (1 - own));
        Values after = outcomes.load(e, host, strides, own);
        Values before =
            e.selectEach(e(follows), outcomes.load(e, host, strides, 3 * own - 1, follows), after);
        Int fails = !form.leads(e, before, summaries.load(e, host, strides, own), after);
        verdict.store(e,
                      ReduceOp::create(e, word, any.getValue(), Value(fails.toWidth(32)),
                                       Value(e.i32(0)), /*commutes=*/true)
                          .getOutputs(),
                      verdict.strides);
      });
  verdicts.append(verdict.addresses);
}

void Splitter::summarise(FusedOp unrolled, const Level &level) {
  FusedOp fused = unrolled.clone();
  Loop own(fused);
  Emitter e(fused.getLoc(), fused.getBody());
  std::unique_ptr<Form> form = derive(e, own, level);
  Dims dims = 0;
  Values firsts;
  for (size_t number : level) {
    dims |= toDims(own.carries[number].getDimensions());
    firsts.push_back(own.carries[number].getInit());
  }
  Values identity = form->getIdentity(e), constant = form->getConstant(e, firsts), summary;
  for (Value first : constant)
    summary.push_back(CarryOp::create(e, first.getType(), first, listDims(dims), loop.isReverse()));
  for (auto [state, next] : llvm::zip_equal(summary, form->advance(e, summary)))
    AdvanceOp::create(e, state, next);
  cutIntoChunks(fused, chunks, /*ignoresEnd=*/true, host);

  auto restart = [&](CarryOp carry, function_ref<Value()> getLater) {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPoint(carry);
    carry.getInitMutable().set(e.select(e(followsAnother(e)), getLater(), carry.getInit()));
  };
  for (const Solved &earlier : solved)
    for (size_t number : earlier.level)
      restart(own.carries[number], [&] { return getStart(e, number, own.carries[number]); });
  for (auto [state, later] : llvm::zip_equal(summary, identity))
    restart(state.getDefiningOp<CarryOp>(), [later = later] { return later; });
  Table summaries = createTable(fused, dims << 1, ValueRange(summary).getTypes()),
        outcomes = createTable(fused, dims << 1,
                               ValueRange(summary).take_back(form->countOutcome()).getTypes());
  summaries.store(
      e,
      llvm::map_to_vector(summary, [&](Value state) -> Value { return LastOp::create(e, state); }),
      summaries.strides);
  eraseUnneeded(fused);
  fused.setForm(concatenate("these states are ", form->getName().str()));
  insert(fused, "it summarises each chunk of a loop, in more precision");
  scan(*form, summaries, outcomes);
  if (isa<FloatType>(summaries.types.front()))
    check(*form, summaries, outcomes);
  solved.push_back({level, std::move(form), outcomes});
}

/// Takes the stores that the total had, which are in no block.
void Splitter::addUpChunks(FusedOp chunked, TotalOp total, const Table &table,
                           ArrayRef<StoreOp> stores) {
  // The region has no lines unless the loop is split, and the chunks come last.
  auto rearrange = [&](ValueRange values, Value first) {
    Values own{first};
    for (auto [value, stride] :
         llvm::zip_equal(values.drop_front(2), ValueRange(table.strides).drop_front(2)))
      if (!isConstantZero(stride))
        own.push_back(value);
    own.push_back(values[1]);
    return own;
  };
  Values sizes = rearrange(chunked.getSizes(), isSplit.toWidth(64));
  addRegion(
      sizes, std::ssize(sizes) - 1, "it adds up the totals of a loop's chunks", [&](Emitter &e) {
        Values identity = llvm::map_to_vector(total.getIdentity(), [&](Value value) {
          return value.getParentBlock() == chunked.getBody()
                     ? e.clone(*value.getDefiningOp())->getResult(0)
                     : value;
        });
        auto sum = ReduceOp::create(e, total.getResultTypes(), total.getCombiner(),
                                    table.load(e, host, rearrange(table.strides, host.i64(0))),
                                    identity, /*commutes=*/true);
        for (StoreOp store : stores) {
          StoreOp::create(e, sum.getResult(cast<OpResult>(store.getValue()).getResultNumber()),
                          store.getAddress(), rearrange(store.getStrides(), host.i64(1)));
          store->destroy();
        }
      });
}

void Splitter::runOnlyIf(FusedOp fused, bool chunksStand) {
  Emitter e(fused.getLoc(), fused.getBody());
  Int fails = !e(isSplit);
  for (Value address : verdicts)
    fails = (e(GatherOp::create(e, e.getI32Type(), address, e.i64(0), isSplit, ValueRange())) > 0) |
            fails;
  OnlyIfOp::create(e, chunksStand ? !fails : fails);
  fused.setTable(true);
}

void Splitter::runChunks(ArrayRef<Component> components, Dims mixed) {
  FusedOp fused = loop.fused.clone();
  cutIntoChunks(fused, chunks, /*ignoresEnd=*/false, host);
  Loop own(fused);
  Emitter e(fused.getLoc(), fused.getBody());
  for (auto [number, component] : llvm::enumerate(components)) {
    CarryOp carry = own.carries[component.state];
    e.setInsertionPoint(carry);
    Int isIt = e(followsAnother(e));
    for (int64_t d : listDims(loop.getDims(loop.carries[component.state]->getResult(0)) & mixed))
      isIt = e(IndexOp::create(e, d + 1)).equals(component.indices[d]) & isIt;
    carry.getInitMutable().set(e.select(isIt, getStart(e, number, carry), carry.getInit()));
  }
  // Each chunk's totals along the steps go to a table, and further regions add them up.
  SmallVector<std::tuple<TotalOp, Table, SmallVector<StoreOp>>, 0> sums;
  for (TotalOp total : own.accumulators) {
    auto stores = llvm::map_to_vector(total->getUsers(), llvm::CastTo<StoreOp>);
    Dims dims = 0;
    for (StoreOp store : stores) {
      dims |= own.getDims(store.getOperation());
      store->remove();
    }
    Table table = createTable(fused, dims, total.getResultTypes());
    e.setInsertionPointToEnd(fused.getBody());
    table.store(e, total.getResults(), table.strides);
    sums.emplace_back(total, table, stores);
  }
  // The whole loop can overwrite what the chunks store, but not what they add.
  if (llvm::any_of(fused.getOps<StoreOp>(), [](StoreOp store) { return bool(store.getBins()); }))
    runOnlyIf(fused, /*chunksStand=*/true);
  insert(fused, "it runs each chunk of a loop from its true start");
  for (auto &[total, table, stores] : sums)
    addUpChunks(fused, total, table, stores);
  eraseUnneeded(fused);
}

void Splitter::runWholeIfNeeded() {
  FusedOp fused = loop.fused;
  if (verdicts.empty() && isSplit.getConstant() == 1)
    return fused.erase();
  runOnlyIf(fused, /*chunksStand=*/false);
}

/// The chunks and the whole loop store the same partial totals, so their layouts cannot decide how
/// many those are.
static void fixShares(const Loop &loop, Emitter &host) {
  for (StoreOp store : loop.fused.getOps<StoreOp>())
    for (int64_t d : listDims(getSharedDims(store)))
      if (auto share = store.getPer()[d].getDefiningOp<ShareOp>()) {
        // Along one of them a block takes some lines, and along the others what it must.
        int64_t most = (loop.whole & toDims(d)) != 0       ? maxStepElements
                       : d == listDims(loop.shared).back() ? usualShare
                                                           : 1;
        auto extent = static_cast<int64_t>(
            llvm::PowerOf2Ceil(std::clamp<int64_t>(loop.getSize(d).value_or(most), 1, most)));
        share.replaceAllUsesWith(Value(host.i64(extent)));
      }
}

/// Gives what users are told of the loop.
static std::string split(FusedOp fused, int64_t chunk, int64_t mostLines, SymbolTable &symbols,
                         DistinctFunctions &combiners, Emitter &host) {
  Loop loop(fused);
  Dims mixed = findMixedDims(loop), dims = 0;
  int64_t elements = 1;
  for (int64_t d : listDims(mixed))
    elements *= loop.getSize(d).value_or(0);
  if (elements == 0 || elements > mostMixed)
    return concatenate("the step mixes ", elements, " elements, too many for a closed form");
  host.setInsertionPoint(fused);
  host.setLoc(fused.getLoc());
  Unrolled unrolled = unroll(loop, mixed, symbols, host);
  auto [levels, names] = findCascade(*unrolled.fused);
  if (levels.empty())
    return "the step has no closed form";
  std::string form = (levels.size() > 1 ? "the step is a cascade: " : "the step is ") +
                     llvm::join(names, ", then ");

  for (CarryOp carry : loop.carries)
    dims |= toDims(carry.getDimensions());
  Int lines = host.product(
      llvm::map_to_vector(listDims(dims & ~mixed), [&](int64_t d) { return fused.getSizes()[d]; }));
  Int length = host(fused.getSizes().front());
  int64_t steps =
      std::max(chunk > 0 ? static_cast<int64_t>(llvm::PowerOf2Ceil(std::min(chunk, leastSteps)))
                         : usualChunk,
               loop.interval);
  Int isSplit =
      chunk == 0 ? (lines <= mostLines) & (length >= leastSteps) : (length > steps) & (chunk > 0);
  double leastLines = 1;
  for (int64_t d : listDims(dims & ~mixed))
    leastLines *= static_cast<double>(loop.getSize(d).value_or(1));
  isSplit = (lines > 0) & isSplit & (chunk > 0 || leastLines <= mostLines);
  bool hasPlainTotals = llvm::all_of(loop.accumulators, [&](TotalOp total) {
    return llvm::all_of(total.getIdentity(), [&](Value value) {
      return value.getParentBlock() != fused.getBody() || matchPattern(value, m_Constant());
    });
  });
  if (isSplit.getConstant() == 0)
    return form;
  if (!hasPlainTotals)
    return form + ", but it is not split, as a total along its steps has an identity that varies";
  fixShares(loop, host);

  Splitter splitter(loop, host, combiners,
                    {steps, isSplit.choose(length.ceilDiv(steps), host.i64(0))}, isSplit);
  fused.setForm(form);
  for (const Level &level : levels)
    splitter.summarise(*unrolled.fused, level);
  splitter.runChunks(unrolled.components, mixed);
  splitter.runWholeIfNeeded();
  return "";
}

void splitLoops(ProgramOp program, int64_t chunk, SymbolTable &symbols,
                DistinctFunctions &combiners, const InstructionSet *cpu) {
  // The CPU's chunks do several times the arithmetic, so they pay only if most lanes would be idle.
  int64_t mostLines = cpu ? cpu->getLanes() / 4 : mostGpuLines;
  Emitter host(program.getLoc(), program.getBody(), /*straightLine=*/true);
  auto regions = llvm::to_vector(program.getOps<FusedOp>());
  for (FusedOp fused : llvm::make_filter_range(regions, std::mem_fn(&FusedOp::isLoop))) {
    if (cpu)
      fixShares(Loop(fused), host);
    if (!fused.getForm())
      if (std::string form = split(fused, chunk, mostLines, symbols, combiners, host);
          !form.empty())
        fused.setForm(form);
  }
}

namespace {
struct SplitLoops : impl::KernelSplitLoopsBase<SplitLoops> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    DistinctFunctions combiners(symbols);
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      splitLoops(program, chunk, symbols, combiners);
      eraseDeadOps(*program.getBody());
    }
  }
};
} // namespace

} // namespace kernelfuse::plan
