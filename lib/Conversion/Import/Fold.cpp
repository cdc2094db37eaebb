// Finds the combiner in the body of a reducing linalg op.

#include "Fold.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::import {

static bool picksOperand(Operation *op) {
  return isa<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp,
             arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp>(op);
}

static bool isLogical(Operation *op) { return isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op); }

static bool isAssociative(Operation *op) {
  return picksOperand(op) || isLogical(op) ||
         isa<arith::AddFOp, arith::AddIOp, arith::MulFOp, arith::MulIOp>(op);
}

bool Fold::findElements(Block &body) {
  DenseSet<Value> carried(llvm::from_range, accumulators);
  for (Operation &op : body)
    if (llvm::any_of(getUsedValues(&op), [&](Value value) { return carried.contains(value); }))
      carried.insert_range(op.getResults());

  for (auto [accumulator, result] : llvm::zip_equal(accumulators, yielded)) {
    SetVector<Value> sources;
    sources.insert(result);
    Value element;
    for (size_t i = 0; i < sources.size(); ++i) {
      Value value = sources[i];
      Operation *op = value.getDefiningOp();
      if (!carried.contains(value) && !element)
        element = value;
      else if (carried.contains(value) && op)
        sources.insert_range(op->getOperands().drop_front(isa<arith::SelectOp>(op)));
      else if (value != accumulator)
        return false;
    }
    if (!element || element.getType() != accumulator.getType() || !sources.contains(accumulator))
      return false;
    elements.push_back(element);
  }
  return true;
}

bool Fold::findSteps(Block &body) {
  DenseSet<Value> needed(llvm::from_range, yielded);
  auto isGiven = [&](Value value) {
    return llvm::is_contained(accumulators, value) || llvm::is_contained(elements, value);
  };
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    if (op.getNumResults() != 1 || isGiven(op.getResult(0)) || !needed.erase(op.getResult(0)))
      continue;
    steps.push_back(&op);
    needed.insert_range(op.getOperands());
  }
  std::ranges::reverse(steps);
  return llvm::all_of(needed, [&](Value value) {
    return isGiven(value) || (value.getType().isInteger(1) && matchPattern(value, m_Constant()));
  });
}

/// Whether each accumulator takes in its element by one well-known op.
bool Fold::isPlain() const {
  return llvm::all_of(llvm::zip(accumulators, elements, yielded), [](auto all) {
    auto [accumulator, element, result] = all;
    Operation *op = result.getDefiningOp();
    return isAssociative(op) && llvm::is_contained(op->getOperands(), accumulator) &&
           llvm::is_contained(op->getOperands(), element);
  });
}

SmallVector<Value> Fold::step(OpBuilder &builder, ValueRange earlier, ValueRange later) const {
  IRMapping mapping;
  mapping.map(accumulators, earlier);
  // Two accumulators may take in the same element, and then have different states for it.
  if (isPlain())
    return llvm::map_to_vector(llvm::seq(yielded.size()), [&](size_t i) -> Value {
      mapping.map(elements[i], later[i]);
      return builder.clone(*yielded[i].getDefiningOp(), mapping)->getResult(0);
    });
  mapping.map(elements, later);
  for (Operation *op : steps)
    builder.clone(*op, mapping);
  return llvm::map_to_vector(yielded, [&](Value value) { return mapping.lookup(value); });
}

SmallVector<Value> Fold::combine(OpBuilder &builder, ValueRange earlier, ValueRange later) const {
  SmallVector<Value> state = step(builder, earlier, later);
  if (!skipsNaN)
    return state;
  Value key = earlier[*skipsNaN];
  Value isSkipped =
      arith::CmpFOp::create(builder, key.getLoc(), arith::CmpFPredicate::UNO, key, key);
  for (auto [value, other] : llvm::zip_equal(state, later))
    value = arith::SelectOp::create(builder, key.getLoc(), isSkipped, other, value);
  return state;
}

std::optional<kernel::Combiner> Fold::getName() const {
  return !isPlain() || steps.size() != 1 ? std::nullopt : kernel::findNamedCombiner(steps.front());
}

/// Whether the op orders integers as unsigned ones, if it orders any.
static std::optional<bool> getSignedness(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op);
      compare && compare.getPredicate() > arith::CmpIPredicate::ne)
    return compare.getPredicate() >= arith::CmpIPredicate::ult;
  if (isa<arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp>(op))
    return isa<arith::MaxUIOp, arith::MinUIOp>(op);
  return std::nullopt;
}

static bool seesOrderAlone(Operation *op) {
  return picksOperand(op) || isa<arith::CmpIOp, arith::CmpFOp, arith::SelectOp>(op) ||
         ((isLogical(op) || isa<arith::ConstantOp>(op)) && op->getResult(0).getType().isInteger(1));
}

SmallVector<Attribute> Fold::evaluate(ArrayRef<Attribute> earlier,
                                      ArrayRef<Attribute> later) const {
  DenseMap<Value, Attribute> known;
  for (size_t i = 0; i < earlier.size(); ++i) {
    known[accumulators[i]] = earlier[i];
    known[elements[i]] = later[i];
  }
  auto get = [&](Value value) {
    Attribute constant = known.lookup(value);
    return constant || matchPattern(value, m_Constant(&constant)) ? constant : Attribute();
  };
  for (Operation *op : steps) {
    SmallVector<OpFoldResult> folded;
    if (failed(op->fold(llvm::map_to_vector(op->getOperands(), get), folded)) || folded.empty())
      continue;
    Attribute result =
        isa<Value>(folded[0]) ? get(cast<Value>(folded[0])) : cast<Attribute>(folded[0]);
    known[op->getResult(0)] = result;
  }
  return llvm::map_to_vector(yielded, get);
}

static bool isNaN(Attribute value) {
  return isa<FloatAttr>(value) && cast<FloatAttr>(value).getValue().isNaN();
}

/// Every state of the numbers 0, 1 and 2, and of NaN.
static SmallVector<SmallVector<Attribute>> listStates(TypeRange types) {
  SmallVector<SmallVector<Attribute>> states(1);
  for (Type type : types) {
    SmallVector<Attribute> values;
    for (int number = 0; number < (type.isInteger(1) ? 2 : 3); ++number)
      values.push_back(isa<FloatType>(type) ? Attribute(FloatAttr::get(type, number))
                                            : IntegerAttr::get(type, number));
    if (auto real = dyn_cast<FloatType>(type))
      values.push_back(FloatAttr::get(type, APFloat::getNaN(real.getFloatSemantics())));
    for (const SmallVector<Attribute> &shorter : std::exchange(states, {}))
      for (Attribute value : values)
        states.emplace_back(shorter).push_back(value);
  }
  return states;
}

/// Steps that only compare and pick cannot tell numbers from their ranks. So what holds for any
/// three states of 0, 1 and 2 holds for any three at all.
bool Fold::proveSelection() {
  auto isFirst = [&](Value value) {
    return value == accumulators[0] || value == elements[0] || value == yielded[0];
  };
  // Comparing one part of a state with the other would need more ranks.
  auto keepsPartsApart = [&](Operation *op) {
    return !isa<arith::CmpFOp, arith::CmpIOp>(op) ||
           isFirst(op->getOperand(0)) == isFirst(op->getOperand(1));
  };
  auto uses = [&](bool isUnsigned) {
    return llvm::is_contained(llvm::map_range(steps, getSignedness), isUnsigned);
  };
  if (accumulators.size() > 2 || (uses(true) && uses(false)) ||
      !llvm::all_of(steps, seesOrderAlone) ||
      (accumulators.size() == 2 &&
       (elements[0] == elements[1] || !llvm::all_of(steps, keepsPartsApart))))
    return false;

  SmallVector<SmallVector<Attribute>> states = listStates(ValueRange(accumulators).getTypes());
  auto all = llvm::seq(states.size());
  std::vector table(states.size(), std::vector<size_t>());
  for (size_t a : all)
    for (size_t b : all)
      if (table[a].emplace_back(llvm::find(states, evaluate(states[a], states[b])) -
                                states.begin()) == states.size())
        return false;

  auto numbers = llvm::filter_to_vector(
      all, [&](size_t state) { return llvm::none_of(states[state], isNaN); });
  for (size_t a : numbers)
    for (size_t b : numbers)
      for (size_t c : numbers)
        if (table[table[a][b]][c] != table[a][table[b][c]] || table[a][table[a][b]] != table[a][b])
          return false;
  for (size_t part = 0; part < accumulators.size(); ++part) {
    auto isSkipped = [&](size_t b) {
      return !isNaN(states[b][part]) ||
             llvm::all_of(numbers, [&](size_t a) { return table[a][b] == a; });
    };
    if (isa<FloatType>(accumulators[part].getType()) && llvm::all_of(all, isSkipped))
      skipsNaN = part;
  }
  // Otherwise a NaN must at least leave the floats as they would be in sequence.
  for (size_t part = 0; part < accumulators.size() && !skipsNaN; ++part)
    for (size_t a : all)
      for (size_t b : all)
        for (size_t c : all)
          if (isa<FloatType>(accumulators[part].getType()) &&
              states[table[table[a][b]][c]][part] != states[table[a][table[b][c]]][part])
            return false;
  for (size_t a : all)
    for (size_t b : all)
      commutes &= table[a][b] == table[b][a] ||
                  (skipsNaN && (isNaN(states[a][*skipsNaN]) || isNaN(states[b][*skipsNaN])));
  return true;
}

std::optional<Fold> Fold::recognize(Block &body, ValueRange accumulators) {
  Fold fold;
  fold.accumulators = accumulators;
  fold.yielded = body.back().getOperands();
  bool isCombiner =
      fold.findElements(body) && fold.findSteps(body) && (fold.isPlain() || fold.proveSelection());
  return isCombiner ? std::optional(fold) : std::nullopt;
}

} // namespace kernelfuse::import
