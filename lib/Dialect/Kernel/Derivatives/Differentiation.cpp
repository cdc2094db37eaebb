// The sweep, and the derivatives of scalar code: single ops, branches and calls.

#include "Differentiation.h"

#include "Slopes.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/IR/CloneBody.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

Type getLinearType(Value value) { return getAccumulatorType(getElementTypeOrSelf(value)); }

Differentiation Differentiation::nest(bool isNamedCombiner) {
  Differentiation inner(e, symbols, mode);
  inner.outer = this;
  inner.splitsTies = splitsTies && !isNamedCombiner;
  return inner;
}

Differentiation Differentiation::enterStep() {
  Differentiation inner = nest();
  inner.step = e.getInsertionBlock();
  return inner;
}

Linear Differentiation::get(Value value) const {
  Linear own = linears.lookup(value);
  return own || !outer || mode == Mode::Reverse ? own : outer->get(value);
}

Linears Differentiation::get(ValueRange values) const {
  return llvm::map_to_vector<4>(values, [&](Value value) { return get(value); });
}

Value Differentiation::getOrZeros(Value value) {
  if (Linear linear = get(value))
    return linear.value;
  Value zero = e.zeros(getLinearType(value)).front();
  return isa<TensorType>(value.getType()) ? t.splat(zero, t.getSizes(value)) : zero;
}

void Differentiation::add(Value value, Linear linear) {
  if (!linear || !isActive(value))
    return;
  linear.value = t.convert(linear.value, getLinearType(value));
  if (isOwed(value))
    return owed.push_back({value, linear});
  Linear known = linears.lookup(value);
  auto sum = [&](ValueRange, ArrayRef<Linear> x) { return Linears{kernel::add(e, x[0], x[1])}; };
  linears[value] = known && isa<TensorType>(known.value.getType())
                       ? mapLinear(known.value, {}, {known, linear}, sum).front()
                       : kernel::add(e, known, linear);
}

void Differentiation::addBroadcast(Value value, Linear cotangent) {
  if (cotangent && isActive(value))
    add(value, isOwed(value) ? cotangent : cotangent.with(t.sumTo(cotangent.value, value)));
}

Differentiation::Operations Differentiation::record(function_ref<void()> emit) {
  Block *block = e.getInsertionBlock();
  Block::iterator end = e.getInsertionPoint();
  Operation *last = end == block->begin() ? nullptr : &*std::prev(end);
  emit();
  Operations ops(llvm::make_pointer_range(
      llvm::make_range(last ? std::next(last->getIterator()) : block->begin(), end)));
  for (Operation *op : ops)
    markActive(op);
  return ops;
}

void Differentiation::sweep(ArrayRef<Operation *> ops) {
  Location outside = e.getLoc();
  auto has = [&](Value value) { return static_cast<bool>(get(value)); };
  for (size_t i = 0; i < ops.size(); ++i) {
    Operation *op = ops[mode == Mode::Forward ? i : ops.size() - 1 - i];
    if (mode == Mode::Reverse
            ? llvm::any_of(op->getResults(), has)
            : llvm::any_of(op->getResults(), [&](Value result) { return isActive(result); }) &&
                  llvm::any_of(getUsedValues(op), has)) {
      e.setLoc(op->getLoc());
      differentiate(op);
    }
  }
  e.setLoc(outside);
}

void Differentiation::differentiateAs(Operation *op, function_ref<Values()> emit) {
  Values results;
  Operations ops = record([&] { results = emit(); });
  if (mode == Mode::Forward)
    sweep(ops);
  for (auto [own, its] : llvm::zip_equal(op->getResults(), results))
    mode == Mode::Forward ? add(own, get(its)) : add(its, get(own));
  if (mode == Mode::Reverse)
    sweep(ops);
}

Linears Differentiation::mapLinear(Value like, ValueRange operands, ArrayRef<Linear> given,
                                   function_ref<Linears(ValueRange, ArrayRef<Linear>)> compute) {
  // Between values, and linear values of which some are zero.
  auto pack = [](ArrayRef<Linear> all) {
    Values values;
    for (Linear linear : all)
      if (linear)
        values.push_back(linear.value);
    return values;
  };
  auto unpack = [](ArrayRef<Linear> all, ValueRange values) {
    auto next = values.begin();
    return llvm::map_to_vector<4>(
        all, [&](Linear linear) { return linear ? linear.with(*next++) : linear; });
  };
  Linears made;
  Values results = t.map(like, join(operands, pack(given)), [&](ValueRange x) {
    made = compute(x.take_front(operands.size()), unpack(given, x.drop_front(operands.size())));
    return pack(made);
  });
  return unpack(made, results);
}

void Differentiation::applySlopes(Operation *op,
                                  function_ref<Linear(OpResult, unsigned, Linear)> apply) {
  for (OpResult result : op->getResults())
    for (auto [number, operand] : llvm::enumerate(op->getOperands())) {
      auto [from, to] = mode == Mode::Forward ? std::pair<Value, Value>(operand, result)
                                              : std::pair<Value, Value>(result, operand);
      if (Linear linear = get(from); linear && isActive(to))
        add(to, apply(result, number, linear));
    }
}

/// A branch is differentiated where it is taken, so the other may hold anything.
void Differentiation::differentiateBranch(Operation *op) {
  Values wanted = mode == Mode::Reverse
                      ? getCaptured(op)
                      : llvm::filter_to_vector(ValueRange(op->getResults()),
                                               [&](Value result) { return isActive(result); });
  auto emitBranch = [&](Region &branch) {
    Differentiation inner = nest();
    if (mode == Mode::Reverse)
      for (Value result : op->getResults())
        inner.add(result, get(result));
    inner.differentiateAs(op, [&] { return cloneBody(e, branch.front(), {}); });
    return llvm::map_to_vector(wanted, [&](Value value) { return inner.getOrZeros(value); });
  };
  Values made = e.ifElse(
      e(op->getOperand(0)), [&] { return emitBranch(op->getRegion(0)); },
      [&] { return emitBranch(op->getRegion(1)); });
  for (auto [value, linear] : llvm::zip_equal(wanted, made))
    add(value, {linear, /*isMasked=*/true});
}

void Differentiation::differentiateCall(Operation *op) {
  auto callee = symbols.lookup<func::FuncOp>(cast<func::CallOp>(op).getCallee());
  if (auto declared = callee->getAttrOfType<ArrayAttr>(derivativesAttrName))
    return applySlopes(op, [&](OpResult result, unsigned operand, Linear linear) {
      size_t number =
          llvm::count_if(callee.getArgumentTypes().take_front(operand), llvm::IsaPred<FloatType>);
      Value slope = func::CallOp::create(e, cast<FlatSymbolRefAttr>(declared[number]),
                                         result.getType(), op->getOperands())
                        .getResult(0);
      return multiply(e, linear, {t.convert(slope, linear.value.getType())});
    });
  if (!callee.isExternal())
    return differentiateAs(op, [&] { return cloneBody(e, callee.front(), op->getOperands()); });
  emitError(op->getLoc()) << "the extern '" << callee.getName()
                          << "' has no derivative; declare it with attributes {"
                          << derivativesAttrName
                          << " = [@slope]}, which names one function of the same type for each "
                             "float argument, or pass its operands through kernel.stop_gradient";
  fail();
}

void Differentiation::differentiate(Operation *op) {
  if (auto differentiable = dyn_cast<DifferentiableOpInterface>(op))
    return mode == Mode::Reverse ? differentiable.pullBack(*this)
                                 : differentiable.pushForward(*this);
  if (mode == Mode::Reverse && !outer)
    return differentiateAs(op, [&] {
      return Values(createMap(e, op->getLoc(), {}, [&](ValueRange) {
                      return Values(e.clone(*op)->getResults());
                    }).getOutputs());
    });
  if (isa<scf::IfOp>(op))
    return differentiateBranch(op);
  if (isa<func::CallOp>(op))
    return differentiateCall(op);
  applySlopes(op, [&](OpResult result, unsigned operand, Linear linear) {
    std::optional<Linear> made = applySlope(e, result, operand, linear, splitsTies);
    if (!made) {
      op->emitOpError("has no derivative; pass its operands through kernel.stop_gradient");
      fail();
    }
    return made.value_or(Linear());
  });
}

} // namespace kernelfuse::kernel
