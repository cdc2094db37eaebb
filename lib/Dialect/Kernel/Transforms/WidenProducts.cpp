// kernel-widen-products: keeps regrouping from changing a scan or reduction that multiplies.
//
// The product of a run of factors can overflow where no state of the loop does, its rounding adds
// up where the loop's averages out, and a product of matrices loses twice the digits that the loop
// does. So such products get f64. If they have that already, the op becomes a recurrence.

#include "../Recurrences/Steps.h"
#include "Ranges.h"
#include "Variation.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/CloneBody.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELWIDENPRODUCTS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

static constexpr double forgetful = 0.95;

static bool isFloat(Type type) { return isa<FloatType>(type); }

/// Whether the ops, and those that they call, can all run in any float type. Adds those to `ops`.
static bool listPlainOps(Block &body, const SymbolTable &symbols, SetVector<Operation *> &ops) {
  return llvm::all_of(body.without_terminator(), [&](Operation &op) {
    if (!ops.insert(&op))
      return true;
    if (auto call = dyn_cast<func::CallOp>(op)) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      return !callee.isExternal() && listPlainOps(callee.front(), symbols, ops);
    }
    return isa<math::FmaOp, math::AbsFOp, math::ExpOp, math::Exp2Op>(op) ||
           (isa<arith::ArithDialect>(op.getDialect()) &&
            !isa<arith::DivFOp, arith::RemFOp, arith::BitcastOp>(op));
  });
}

namespace {
/// The multiplications of something from the earlier state by something from the later.
struct Products {
  explicit Products(Block &body);
  /// One factor, or a complex one, magnifies no rounding. What it multiplies can then stay narrow.
  bool widens(size_t component) const {
    return !hasExponentials && (factors.test(component) || factors.count() > 2);
  }

  /// For each, the number of the operand that comes from the later state.
  DenseMap<Operation *, unsigned> laterSides;
  /// The components that those operands come from.
  llvm::SmallBitVector factors;
  /// An exponential would be slow in f64, and its argument is a sum, which regroups well.
  bool hasExponentials = false;
  /// Whether no product can grow, and whether the same factor comes again and again, with the same
  /// rounding.
  bool isBounded = false, repeats = false;
};
} // namespace

Products::Products(Block &body) : factors(body.getNumArguments() / 2) {
  unsigned width = factors.size();
  DenseMap<Value, llvm::SmallBitVector> sources;
  for (BlockArgument argument : body.getArguments())
    sources.try_emplace(argument, 2 * width).first->second.set(argument.getArgNumber());
  auto isFrom = [&](Value value, bool isLater) {
    llvm::SmallBitVector its = sources.lookup(value);
    return its.any() && (isLater ? std::cmp_greater_equal(its.find_first(), width)
                                 : std::cmp_less(its.find_last(), width));
  };
  for (Operation &op : body.without_terminator()) {
    // What a select chooses by is no factor.
    llvm::SmallBitVector all(2 * width);
    for (Value operand : op.getOperands().drop_front(isa<arith::SelectOp>(op) ? 1 : 0))
      all |= sources.lookup(operand);
    for (Value result : op.getResults())
      sources[result] = all;
    hasExponentials |= isa<math::ExpOp, math::Exp2Op>(op);
    for (unsigned side : {0, 1})
      if (isa<arith::MulFOp, math::FmaOp>(op) && isFrom(op.getOperand(side), /*isLater=*/true) &&
          isFrom(op.getOperand(1 - side), /*isLater=*/false)) {
        laterSides[&op] = side;
        for (unsigned source : sources[op.getOperand(side)].set_bits())
          factors.set(source - width);
      }
  }
}

/// Whether the one factor is how far a multiplier falls short of 1, as l in `(1 - l) * h + b`. It
/// then stays between 0 and 1, and its rounding is the smaller the nearer the multiplier is to 1.
/// An associative polynomial is linear in each variable, so the corners show that.
static bool isShortfall(const Products &products, Block &body, ValueRange inputs) {
  int number = products.factors.find_first();
  Range range = findRange(inputs[number]);
  auto gives = [&](double earlier, double later, double wanted) {
    SmallVector<Range> both(2 * inputs.size());
    both[number] = {earlier, earlier};
    both[inputs.size() + number] = {later, later};
    Range found = findRanges(body, both)[number];
    return found.low == wanted && found.high == wanted;
  };
  return products.factors.count() == 1 && range.low >= 0 && range.high <= 1 && gives(0, 0, 0) &&
         gives(0, 1, 1) && gives(1, 0, 1) && gives(1, 1, 1) && gives(0.5, 0.5, 0.75);
}

static void findBounds(Products &products, Block &body, ValueRange inputs, int64_t fromEnd) {
  SmallVector<Range> state(inputs.size());
  for (unsigned number : products.factors.set_bits()) {
    Range range = findRange(inputs[number]);
    if (range.getLargest() > 1 || products.hasExponentials)
      return;
    // A factor well under 1 is forgotten before its rounding adds up.
    products.repeats |= range.getLargest() > forgetful &&
                        (range.isDiscrete || findVariation(inputs[number], fromEnd).isConstant);
    state[number] = {-1, 1};
  }
  SmallVector<Range> combined =
      findRanges(body, llvm::to_vector(llvm::concat<Range>(state, state)));
  products.isBounded = products.factors.count() <= 2 &&
                       llvm::all_of(products.factors.set_bits(), [&](unsigned number) {
                         return combined[number].getLargest() <= 1;
                       });
}

static Value convertFloat(Emitter &e, Value value, Type type) {
  if (!isFloat(value.getType()) || value.getType() == type)
    return value;
  return getBitWidth(value.getType()) < getBitWidth(type)
             ? e.createOrFold<arith::ExtFOp>(type, value)
             : e.createOrFold<arith::TruncFOp>(type, value);
}

/// Where all its inputs were finite, a later factor that is not has only overflowed, and 0 times it
/// is 0. With the top bit of its exponent cleared, any float is finite.
static Value spare(Emitter &e, Value later, Value earlier, Int isFinite) {
  Int isZero = e(arith::CmpFOp::create(e, arith::CmpFPredicate::OEQ, earlier,
                                       e.zeros(earlier.getType()).front()));
  Int bits = e.toBits(later);
  Int top = e.constant(Value(bits).getType(), int64_t{1} << (getBitWidth(later.getType()) - 2));
  return e.fromBits((isZero & isFinite).choose(bits ^ (bits & top), bits), later.getType());
}

/// A copy of the body, in f64 unless it has exponentials. `spares` is whether a factor can only
/// have overflowed.
static Values cloneWide(Emitter &e, Block &body, const Products &products, ValueRange arguments,
                        Int spares) {
  auto widen = [&](Value value) {
    return products.hasExponentials ? value : convertFloat(e, value, e.getF64Type());
  };
  IRMapping mapping;
  mapping.map(body.getArguments(), llvm::map_to_vector(arguments, widen));
  auto lookUp = [&](Value value) { return widen(mapping.lookupOrDefault(value)); };
  for (Operation &op : body.without_terminator()) {
    Values operands = llvm::map_to_vector(op.getOperands(), lookUp);
    if (!products.hasExponentials && isa<arith::ExtFOp, arith::TruncFOp>(op)) {
      mapping.map(op.getResults(), operands);
      continue;
    }
    if (auto side = products.laterSides.find(&op); side != products.laterSides.end())
      operands[side->second] = spare(e, operands[side->second], operands[1 - side->second], spares);
    Operation *copy = e.clone(op, mapping);
    copy->setOperands(operands);
    for (Value result : copy->getResults())
      if (!products.hasExponentials && isFloat(result.getType()) && !operands.empty())
        result.setType(e.getF64Type());
  }
  return llvm::map_to_vector(body.back().getOperands(), lookUp);
}

/// Unless it is bounded, a state ends in two flags: whether all the factors that went into it were
/// finite, and whether it is one element. That is known wherever a thread goes through its own, so
/// those take the loop's step.
static Values combine(Emitter &e, Block &body, const Products &products, ValueRange both) {
  ValueRange earlier = both.take_front(both.size() / 2), later = both.drop_front(earlier.size());
  size_t width = body.getNumArguments() / 2;
  Values arguments = join(earlier.take_front(width), later.take_front(width));
  Int isElement = products.isBounded ? e.boolean(true) : e(later.back());
  Values state = cloneWide(e, body, products, arguments,
                           products.isBounded ? e.boolean(false) : e(later[width]) & !isElement);
  for (auto [argument, own] : llvm::zip_equal(arguments, body.getArguments()))
    argument = convertFloat(e, argument, own.getType());
  for (auto [number, wide, narrow] : llvm::enumerate(state, cloneBody(e, body, arguments)))
    if (!products.widens(number))
      wide = e.select(isElement, narrow, convertFloat(e, wide, narrow.getType()));
  if (!products.isBounded)
    state.append({e(earlier[width]) & e(later[width]), e.boolean(false)});
  return state;
}

/// In place. A reduction has one axis.
template <typename Op>
static void widen(Tensors &t, Op op, const Products &products) {
  Emitter &e = t.e;
  auto convert = [&](Value value, Type type) {
    auto toType = [&](ValueRange x) { return convertFloat(e, x[0], type); };
    if (!isFloat(getElementTypeOrSelf(value)) || getElementTypeOrSelf(value) == type)
      return value;
    return isa<TensorType>(value.getType()) ? t.mapOne(value, value, toType) : toType(value);
  };
  auto widenAll = [&](Values values, Value isFinite) {
    for (auto [number, value] : llvm::enumerate(values))
      value = products.widens(number) ? convert(value, e.getF64Type()) : value;
    return products.isBounded ? values : join(values, isFinite, Value(e.boolean(true)));
  };
  Values factors;
  for (unsigned number : products.factors.set_bits())
    factors.push_back(t.toRank(op.getInputs()[number], getRank(op.getResult(0))));
  Value isFinite = createMap(e, e.getLoc(), factors, [&](ValueRange x) {
                     Int all = e.boolean(true);
                     for (Value factor : llvm::make_filter_range(
                              x, [](Value own) { return isFloat(own.getType()); }))
                       all = e(math::IsFiniteOp::create(e, factor)) & all;
                     return Values{all};
                   }).getResult(0);
  Values inputs = widenAll(op.getInputs(), isFinite),
         init = op.getInit().empty() ? Values() : widenAll(op.getInit(), e.boolean(true));
  auto types = llvm::map_to_vector(getElementTypes(inputs), [&](Type element) -> Type {
    return RankedTensorType::get(getShape(op.getResult(0).getType()), element);
  });
  auto made = Op::create(e, types, op->getOperands(), op.getProperties());
  made.getInputsMutable().assign(inputs);
  made.getInitMutable().assign(init);
  buildBody(e, e.getLoc(), made.getBody(), getElementTypes(join(inputs, inputs)),
            [&](ValueRange both) { return combine(e, op.getBody().front(), products, both); });
  eraseUnused(made.getBody().front());
  for (auto [narrow, wide] : llvm::zip(op.getResults(), made.getResults()))
    narrow.replaceAllUsesWith(convert(wide, getElementTypeOrSelf(narrow)));
}

/// Writes `mul` as a body, on the types in which it accumulates.
template <typename Op>
static void writeOutProduct(Tensors &t, Op op) {
  Emitter &e = t.e;
  for (OpOperand &operand : llvm::concat<OpOperand>(op.getInputsMutable(), op.getInitMutable()))
    operand.set(t.convert(operand.get(), getAccumulatorType(getElementTypeOrSelf(operand.get()))));
  for (auto [result, input] : llvm::zip_equal(op.getResults(), op.getInputs())) {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointAfter(op);
    auto type = cast<RankedTensorType>(result.getType());
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    result.setType(type.clone(getElementTypeOrSelf(input)));
    Value rounded = t.convert(result, type.getElementType());
    for (OpOperand *use : uses)
      use->set(rounded);
  }
  SmallVector<Type> types = getElementTypes(op.getInputs());
  buildBody(e, e.getLoc(), op.getBody(), getElementTypes(join(op.getInputs(), op.getInputs())),
            [&](ValueRange both) {
              Values state;
              for (auto [earlier, later] : llvm::zip(both, both.drop_front(types.size())))
                state.push_back(buildNamedCombiner(e, e.getLoc(), Combiner::Mul, earlier, later));
              return state;
            });
  op.removeCombinerAttr();
  if constexpr (std::is_same_v<Op, ReduceOp>)
    op.setCommutative(true);
  if (!op.getInit().empty())
    return;
  for (Type type : types)
    op.getInitMutable().append(Value(e.constant(getIdentity(Combiner::Mul, type))));
  if constexpr (std::is_same_v<Op, ReduceOp>)
    op.setIdentity(true);
}

/// Only the factors that are neighbours have a product that is bounded by the loop's states.
static void keepOrder(Tensors &t, ReduceOp &op) {
  op.setCommutative(false);
  if (op.getAxes().size() == 1)
    return;
  SmallVector<int64_t> axes(op.getAxes());
  llvm::sort(axes);
  Value all = t.getCommon(op.getInputs());
  for (OpOperand &input : op.getInputsMutable())
    input.set(t.addUnits(t.merge(t.broadcast(input.get(), all), axes), ArrayRef(axes).drop_back()));
  op.setAxes(axes.back());
}

static int64_t getLastAxis(ScanOp op) { return op.getAxisAttr().getInt(); }
static int64_t getLastAxis(ReduceOp op) { return *llvm::max_element(op.getAxes()); }

template <typename Op>
static void widenProducts(Tensors &t, Op op, const SymbolTable &symbols) {
  if (llvm::none_of(getElementTypes(op.getInputs()), isFloat))
    return;
  t.e.setInsertionPoint(op);
  t.e.setLoc(op.getLoc());
  if (op.getCombiner() == Combiner::Mul)
    writeOutProduct(t, op);
  SetVector<Operation *> ops;
  if (op.getCombiner() || !listPlainOps(op.getBody().front(), symbols, ops) ||
      llvm::none_of(ops, llvm::IsaPred<arith::MulFOp, math::FmaOp>))
    return;
  inlineCalls(llvm::to_vector(op.getBody().template getOps<func::CallOp>()), symbols,
              [](func::CallOp, func::FuncOp) { return true; });
  Products products(op.getBody().front());
  if (products.laterSides.empty() || isShortfall(products, op.getBody().front(), op.getInputs()))
    return;
  findBounds(products, op.getBody().front(), op.getInputs(),
             getRank(op.getResult(0)) - 1 - getLastAxis(op));
  if (products.isBounded && !products.repeats)
    return;
  if constexpr (std::is_same_v<Op, ReduceOp>)
    keepOrder(t, op);
  if (!products.hasExponentials && llvm::any_of(products.laterSides, [](auto product) {
        return product.first->getResult(0).getType().isF64();
      }))
    op->replaceAllUsesWith(writeAsLoop(t, op));
  else
    widen(t, op, products);
  op.erase();
}

void widenProducts(func::FuncOp program, const SymbolTable &symbols) {
  Emitter e(program.getLoc(), &program.front());
  Tensors t(e);
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(program.front()))) {
    if (auto scan = dyn_cast<ScanOp>(op))
      widenProducts(t, scan, symbols);
    else if (auto reduce = dyn_cast<ReduceOp>(op))
      widenProducts(t, reduce, symbols);
  }
}

namespace {
struct WidenProducts : impl::KernelWidenProductsBase<WidenProducts> {
  void runOnOperation() override {
    if (failed(normalizePrograms(getOperation())))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (func::FuncOp program : getPrograms(getOperation()))
      widenProducts(program, symbols);
  }
};
} // namespace

} // namespace kernelfuse::kernel
