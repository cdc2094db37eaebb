// Turns the scalar ops of a body into ops on vectors.

#include "Lanes.h"

#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::cpu {

Value Lanes::spread(Value value) {
  if (isVector(value))
    return value;
  if (Attribute constant; matchPattern(value, m_Constant(&constant)))
    return e.constant(DenseElementsAttr::get(widen(value.getType()), constant));
  return vector::BroadcastOp::create(e, widen(value.getType()), value);
}

Values Lanes::spreadEach(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return spread(value); });
}

Int Lanes::number(unsigned bits) {
  auto numbers = llvm::map_to_vector(llvm::seq(width), [&](int lane) { return APInt(bits, lane); });
  return e.constant(DenseElementsAttr::get(widen(e.getIntegerType(bits)), numbers));
}

Int Lanes::getMask(Span span) {
  Int mask = e(spread(e.boolean(true)));
  if (span.to.getConstant() != width)
    mask = number(32) < e(spread(span.to.toWidth(32)));
  if (span.from.getConstant() != 0)
    mask = (number(32) >= e(spread(span.from.toWidth(32)))) & mask;
  return mask;
}

Int Lanes::any(Int mask) {
  return e(vector::ReductionOp::create(e, vector::CombiningKind::OR, mask));
}

Value Lanes::extract(Value value, Int lane) {
  if (!isVector(value))
    return value;
  if (std::optional<int64_t> known = lane.getConstant())
    return vector::ExtractOp::create(e, value, *known);
  return vector::ExtractOp::create(e, value, OpFoldResult(e.fromBits(lane, e.getIndexType())));
}

Values Lanes::shift(ValueRange values, int distance) {
  return llvm::map_to_vector(values, [&](Value value) -> Value {
    if (!isVector(value))
      return value;
    // A register of masks can shift zeros in, but cannot rotate.
    bool isMask = getBitWidth(value.getType()) == 1;
    auto sources = llvm::map_to_vector(llvm::seq(width), [&](int lane) -> int64_t {
      int source = lane + distance;
      return isMask && (source < 0 || source >= width) ? width + lane : (source + width) % width;
    });
    return vector::ShuffleOp::create(e, value, isMask ? e.zeros(value.getType()).front() : value,
                                     sources);
  });
}

Values Lanes::select(Value condition, ValueRange then, ValueRange otherwise) {
  Values chosen;
  for (auto [one, other] : llvm::zip_equal(then, otherwise))
    chosen.push_back(isVector(condition) || isVector(one) || isVector(other)
                         ? e.select(e(condition), spread(one), spread(other))
                         : e.select(e(condition), one, other));
  return chosen;
}

Values Lanes::forEach(TypeRange types, function_ref<Values(Int)> body) {
  return e.loop(e.i64(0), active, 1, spreadEach(e.zeros(types)), [&](Int lane, ValueRange vectors) {
    Values next;
    for (auto [value, whole] : llvm::zip_equal(body(lane), vectors))
      next.push_back(vector::InsertOp::create(e, value, whole,
                                              OpFoldResult(e.fromBits(lane, e.getIndexType()))));
    return next;
  });
}

static Values lookUp(ValueRange values, const IRMapping &mapping) {
  return llvm::map_to_vector(values, [&](Value value) { return mapping.lookupOrDefault(value); });
}

Values Lanes::run(Block &block, IRMapping &mapping) {
  for (Operation &op : block.without_terminator())
    apply(&op, mapping);
  return lookUp(block.back().getOperands(), mapping);
}

Values Lanes::call(StringRef function, ValueRange arguments) {
  Block &body = symbols.lookup<func::FuncOp>(function).front();
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  return run(body, mapping);
}

Values Lanes::combine(FlatSymbolRefAttr combiner, ValueRange earlier, ValueRange later) {
  Values both(earlier);
  llvm::append_range(both, later);
  return call(combiner.getValue(), both);
}

bool Lanes::callsExtern(Operation *op) const {
  return op
      ->walk([&](func::CallOp call) {
        auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
        return callee.isExternal() || callsExtern(callee) ? WalkResult::interrupt()
                                                          : WalkResult::advance();
      })
      .wasInterrupted();
}

Values Lanes::applyToEachLane(Operation *op, IRMapping &mapping) {
  return forEach(op->getResultTypes(), [&](Int lane) {
    IRMapping own;
    for (Value used : getUsedValues(op))
      own.map(used, extract(mapping.lookupOrDefault(used), lane));
    apply(op, own);
    return lookUp(op->getResults(), own);
  });
}

/// Vectors have no division of integers. One in f64 is exact where both are small.
Value Lanes::divide(Operation *op, IRMapping &mapping) {
  Values operands = spreadEach(lookUp(op->getOperands(), mapping));
  Int dividend = e(operands[0]), divisor = e(operands[1]);
  Type type = operands[0].getType(), real = widen(e.getF64Type());
  bool isSigned = !isa<arith::DivUIOp, arith::RemUIOp>(op);
  int64_t limit = int64_t{1} << std::min(getBitWidth(type) - 2, 52U);
  auto fits = [&](Int x) { return isSigned ? (x + limit).isBelow(2 * limit) : x.isBelow(limit); };
  Int isExact = fits(dividend) & fits(divisor) & !divisor.equals(0);
  auto divideReals = [&] {
    auto toReal = [&](Int x) { return arith::SIToFPOp::create(e, real, Value(x)); };
    Value ratio = arith::DivFOp::create(e, toReal(dividend), toReal(divisor));
    if (isa<arith::FloorDivSIOp>(op))
      ratio = math::FloorOp::create(e, ratio);
    Int quotient = e(arith::FPToSIOp::create(e, type, ratio));
    return Values{isa<arith::RemSIOp, arith::RemUIOp>(op) ? dividend - quotient * divisor
                                                          : quotient};
  };
  return e
      .ifElse(
          any((!isExact) & getActiveMask()), [&] { return applyToEachLane(op, mapping); },
          divideReals)
      .front();
}

void Lanes::apply(Operation *op, IRMapping &mapping) {
  Values operands = lookUp(op->getOperands(), mapping), results;
  bool varies = llvm::any_of(lookUp(getUsedValues(op).getArrayRef(), mapping), isVector);
  auto callee = dyn_cast<func::CallOp>(op);
  auto branch = dyn_cast<scf::IfOp>(op);
  auto runArm = [&](Region &arm) {
    Values own = arm.empty() ? Values() : run(arm.front(), mapping);
    return varies ? spreadEach(own) : own;
  };
  if (callee && !symbols.lookup<func::FuncOp>(callee.getCallee()).isExternal()) {
    results = call(callee.getCallee(), operands);
  } else if (branch && !isVector(operands.front())) {
    results = e.ifElse(
        e(operands.front()), [&] { return runArm(branch.getThenRegion()); },
        [&] { return runArm(branch.getElseRegion()); });
  } else if (varies && (callsExtern(op) || isa<math::IPowIOp, math::FPowIOp>(op))) {
    // An extern keeps its guard. All else is safe on any operands.
    results = applyToEachLane(op, mapping);
  } else if (varies &&
             isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
                 arith::RemUIOp>(op) &&
             op->getResult(0).getType().isInteger() &&
             getBitWidth(op->getResult(0).getType()) >= 32) {
    results = {divide(op, mapping)};
  } else if (branch) {
    Values then = runArm(branch.getThenRegion());
    results = select(operands.front(), then, runArm(branch.getElseRegion()));
  } else {
    Operation *copy = e.clone(*op, mapping);
    if (varies) {
      OpBuilder::InsertionGuard guard(e);
      e.setInsertionPoint(copy);
      copy->setOperands(spreadEach(operands));
      for (Value result : copy->getResults())
        result.setType(widen(result.getType()));
    }
    return;
  }
  mapping.map(op->getResults(), results);
}

} // namespace kernelfuse::cpu
