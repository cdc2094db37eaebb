// kernel-expand-combiners: rewrites every scan and reduction in terms of maps and the plainest
// form, so that later stages meet no heads or captured scalars, and names only on scatters.

#include "WidenScatters.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Dialect/Kernel/Transforms/ScaledSums.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Emit/Combining.h"
#include "kernelfuse/IR/CloneBody.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELEXPANDCOMBINERS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

namespace {
/// One scan or reduction while it is rewritten. Its state is the operands, widened if the combiner
/// is named, and then the scalars that the body uses from outside. For `logaddexp`, each operand
/// is a scaled sum, whose excess comes there instead.
class Expansion {
public:
  template <typename Op>
  Expansion(Emitter &e, Op op, bool sumsInF64)
      : e(e), op(op), named(op.getCombiner()), sumsInF64(sumsInF64) {
    SetVector<Value> outside;
    getUsedValuesDefinedAbove(op.getBody(), outside);
    captured = llvm::filter_to_vector(
        outside, [](Value value) { return !matchPattern(value, m_Constant()); });
    inputs = join(widen(op.getInputs()), captured);
    if (!op.getInit().empty())
      init = join(widen(op.getInit()), captured);
  }

  Values expand(ScanOp scan);
  Values expand(ReduceOp reduce);

private:
  Values map(ValueRange operands, BodyBuilder compute) {
    return createMap(e, e.getLoc(), operands, compute).getOutputs();
  }
  Values widen(ValueRange values);
  Values getIdentities();
  Values combine(ValueRange earlier, ValueRange later);
  void fillBody(Region &body, ValueRange operands, CombinerBuilder combiner);
  Values createScan(ScanOp like, ValueRange operands, ValueRange first, bool exclusive,
                    CombinerBuilder combiner);
  Values scanForwardSegments(ScanOp scan);
  Values scanReverseSegments(ScanOp scan);
  /// Gives the state the types of the op's results.
  Values finish(ValueRange state);

  Emitter &e;
  Operation *op;
  std::optional<Combiner> named;
  bool sumsInF64;
  Values captured, inputs, init;
};
} // namespace

Values Expansion::widen(ValueRange values) {
  Values wide(values);
  for (Value &value : wide) {
    Type element = getElementTypeOrSelf(value),
         type = named ? getAccumulatorType(element) : element;
    if (sumsInF64 && named && !isIndependentOfOrder(*named, element))
      type = e.getF64Type();
    if (type != element)
      value = map(value, [&](ValueRange x) -> Values {
        return {convertAccumulator(e, e.getLoc(), x[0], type)};
      })[0];
  }
  if (named == Combiner::LogAddExp)
    llvm::append_range(wide, e.zeros(getElementTypes(wide)));
  return wide;
}

Values Expansion::getIdentities() {
  Values identities;
  for (Type type : getElementTypes(inputs))
    identities.push_back(e.constant(getIdentity(*named, type)));
  identities.resize(op->getNumResults());
  return widen(identities);
}

Values Expansion::combine(ValueRange earlier, ValueRange later) {
  if (named == Combiner::LogAddExp)
    return addScaledSums(e, earlier, later);
  Values state;
  if (named) {
    for (auto [one, other] : llvm::zip_equal(earlier, later))
      state.push_back(buildNamedCombiner(e, e.getLoc(), *named, one, other));
    return state;
  }
  Block &body = op->getRegion(0).front();
  ValueRange scalars = later.take_back(captured.size());
  IRMapping mapping;
  mapping.map(captured, scalars);
  Values both = join(earlier.drop_back(captured.size()), later.drop_back(captured.size()));
  return join(cloneBody(e, body, both, mapping), scalars);
}

void Expansion::fillBody(Region &body, ValueRange operands, CombinerBuilder combiner) {
  buildBody(e, e.getLoc(), body, getElementTypes(join(operands, operands)), [&](ValueRange both) {
    return combiner(both.take_front(operands.size()), both.drop_front(operands.size()));
  });
}

static SmallVector<Type> getTensorTypes(ValueRange values, ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(getElementTypes(values), [&](Type element) -> Type {
    return RankedTensorType::get(shape, element);
  });
}

Values Expansion::createScan(ScanOp like, ValueRange operands, ValueRange first, bool exclusive,
                             CombinerBuilder combiner) {
  auto scan =
      ScanOp::create(e, getTensorTypes(operands, *getBroadcastShape(operands)), CombinerAttr(),
                     operands, like.getAxis(), exclusive, like.getReverse(), first, Value(),
                     /*associative=*/true);
  fillBody(scan.getBody(), operands, combiner);
  return scan.getOutputs();
}

Values Expansion::finish(ValueRange state) {
  bool isScaled = named == Combiner::LogAddExp;
  auto narrow = [&](ValueRange parts) {
    Values elements = isScaled ? takeLogarithms(e, parts) : Values(parts), results;
    for (auto [element, type] : llvm::zip(elements, getElementTypes(op->getResults())))
      results.push_back(convertAccumulator(e, e.getLoc(), element, type));
    return results;
  };
  return createMap(e, e.getLoc(), state.take_front(isScaled ? inputs.size() : op->getNumResults()),
                   narrow, getShape(op->getResult(0).getType()))
      .getOutputs();
}

/// The state gains a flag: whether it holds a head, which cuts off all that came before.
Values Expansion::scanForwardSegments(ScanOp scan) {
  size_t width = inputs.size();
  Value heads = scan.getHeads();
  Values started = inputs, first;
  if (!init.empty()) {
    started = map(join(inputs, init, heads), [&](ValueRange all) {
      ValueRange element = all.take_front(width);
      return e.selectEach(e(all.back()), combine(all.slice(width, width), element), element);
    });
    first = join(init, Value(e.boolean(false)));
  }
  Values state = createScan(scan, join(started, heads), first, scan.getExclusive(),
                            [&](ValueRange earlier, ValueRange later) {
                              Values both = combine(earlier.drop_back(), later.drop_back());
                              return join(e.selectEach(e(later.back()), later.drop_back(), both),
                                          Value(e(earlier.back()) | e(later.back())));
                            });
  if (!scan.getExclusive())
    return state;
  return map(join(ValueRange(state).drop_back(), init, heads), [&](ValueRange all) {
    return e.selectEach(e(all.back()), all.slice(width, width), all.take_front(width));
  });
}

/// Backwards, a head closes its segment. So the state gains two flags, whether a segment closed
/// inside it and whether one closes with it, and the scan is exclusive: each element then knows
/// whether it starts afresh without reading its neighbour's head.
Values Expansion::scanReverseSegments(ScanOp scan) {
  size_t width = inputs.size();
  Value no = e.boolean(false), yes = e.boolean(true);
  Values first = join(init.empty() ? e.zeros(getElementTypes(inputs)) : init, no, yes);
  Values before = createScan(scan, join(inputs, no, scan.getHeads()), first, /*exclusive=*/true,
                             [&](ValueRange earlier, ValueRange later) {
                               Int cut = e(earlier.back()) | e(later[width]);
                               Values both =
                                   combine(earlier.take_front(width), later.take_front(width));
                               return join(e.selectEach(cut, later.take_front(width), both),
                                           Value(cut | e(earlier[width])), later.back());
                             });
  Value afresh = before.back();
  before.resize(width);
  return map(join(join(before, inputs), init, afresh), [&](ValueRange all) {
    ValueRange open = all.take_front(width), element = all.slice(width, width);
    if (init.empty())
      return e.selectEach(e(all.back()), element, combine(open, element));
    ValueRange start = all.slice(2 * width, width);
    Values prefix = e.selectEach(e(all.back()), start, combine(start, open));
    return scan.getExclusive() ? prefix : combine(prefix, element);
  });
}

Values Expansion::expand(ScanOp scan) {
  if (scan.getExclusive() && init.empty())
    init = getIdentities();
  if (scan.getHeads())
    return finish(scan.getReverse() ? scanReverseSegments(scan) : scanForwardSegments(scan));
  return finish(
      createScan(scan, inputs, init, scan.getExclusive(),
                 [&](ValueRange earlier, ValueRange later) { return combine(earlier, later); }));
}

Values Expansion::expand(ReduceOp reduce) {
  auto plain = [&](ValueRange earlier, ValueRange later) { return combine(earlier, later); };
  auto flagged = [&](ValueRange earlier, ValueRange later) {
    return combineFlagged(e, earlier, later, plain);
  };
  Values operands = named ? inputs : join(inputs, Value(e.boolean(true)));
  Values identity = named ? getIdentities() : e.zeros(getElementTypes(operands));
  SmallVector<int64_t> shape = *getBroadcastShape(TypeRange(ValueRange(operands)));
  for (int64_t axis : reduce.getAxes())
    shape[axis] = 1;
  auto total = ReduceOp::create(e, getTensorTypes(operands, shape), CombinerAttr(), operands,
                                reduce.getAxes(), identity, /*associative=*/true);
  fillBody(total.getBody(), operands, named ? CombinerBuilder(plain) : CombinerBuilder(flagged));
  total.setCommutative(named || reduce.getCommutative() || reduce.getAxes().size() > 1);
  total.setIdentity(true);
  total.setNonempty(reduce.getNonempty() || (init.empty() && !named));
  if (init.empty())
    return finish(total.getOutputs());
  return finish(map(join(init, total.getOutputs()), [&](ValueRange all) {
    ValueRange start = all.take_front(init.size()), rest = all.drop_front(init.size());
    return named ? combine(start, rest) : flagged(join(start, Value(e.boolean(true))), rest);
  }));
}

/// A compaction's count is the sum of its mask.
static void countByReduction(Emitter &e, CompactOp compact) {
  Value ones = createMap(e, e.getLoc(), compact.getMask(), [&](ValueRange keep) -> Values {
                 return {e(keep[0]).toWidth(64)};
               }).getResult(0);
  auto sum = ReduceOp::create(e, RankedTensorType::get({1}, e.getI64Type()),
                              CombinerAttr::get(e.getContext(), Combiner::Add), ones,
                              ArrayRef<int64_t>{0}, ValueRange());
  compact.getCount().replaceAllUsesWith(tensor::CollapseShapeOp::create(
      e, compact.getCount().getType(), sum.getResult(0), ArrayRef<ReassociationIndices>{}));
}

template <typename Op>
static void replace(Emitter &e, Op op, bool sumsInF64) {
  e.setInsertionPoint(op);
  e.setLoc(op.getLoc());
  op->replaceAllUsesWith(Expansion(e, op, sumsInF64).expand(op));
  op.erase();
}

/// Canonicalization may have named the combiner again.
static bool isExpanded(ReduceOp reduce) {
  return reduce.getIdentity() && !reduce.getCombiner() && !reduce.getInit().empty();
}

void expandCombiners(func::FuncOp program, bool sumsInF64) {
  Emitter e(program.getLoc(), &program.front());
  for (CompactOp compact : llvm::to_vector(program.getOps<CompactOp>())) {
    e.setInsertionPointAfter(compact);
    e.setLoc(compact.getLoc());
    if (!compact.getCount().use_empty())
      countByReduction(e, compact);
  }
  for (ScatterOp scatter : llvm::to_vector(program.getOps<ScatterOp>()))
    widenScatter(e, scatter);
  for (ScanOp scan : llvm::to_vector(program.getOps<ScanOp>()))
    replace(e, scan, sumsInF64);
  program.walk([&](ReduceOp reduce) {
    if (!isExpanded(reduce))
      replace(e, reduce, sumsInF64);
  });
}

namespace {
struct ExpandCombiners : impl::KernelExpandCombinersBase<ExpandCombiners> {
  void runOnOperation() override {
    for (func::FuncOp program : getPrograms(getOperation()))
      expandCombiners(program);
  }
};
} // namespace

} // namespace kernelfuse::kernel
