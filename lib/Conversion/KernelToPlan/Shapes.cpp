// The symbolic sizes of a program's tensors, and the checks that make them true at binding.

#include "Shapes.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/IR/LinalgViews.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// The simplifier takes multiples of the divisor out of a dividend, which can leave it negative
/// even where the index is in range.
static bool mayBeNegative(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue() < 0;
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return isa<AffineSymbolExpr>(expr);
  if (expr.getKind() == AffineExprKind::Mod)
    return false;
  return mayBeNegative(binary.getLHS()) ||
         (expr.getKind() != AffineExprKind::FloorDiv && mayBeNegative(binary.getRHS()));
}

static Int expandBinary(AffineBinaryOpExpr expr, function_ref<Int(AffineExpr)> operand) {
  Int left = operand(expr.getLHS()), right = operand(expr.getRHS());
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return left + right;
  case AffineExprKind::Mul:
    return left * right;
  case AffineExprKind::Mod:
    return mayBeNegative(expr.getLHS()) ? left - left.floorDiv(right) * right : left % right;
  default:
    return mayBeNegative(expr.getLHS()) ? left.floorDiv(right) : left / right;
  }
}

Int expand(AffineExpr expr, function_ref<Int(AffineExpr)> leaf) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary || expr.isSymbolicOrConstant())
    return leaf(expr);
  return expandBinary(binary, [&](AffineExpr part) { return expand(part, leaf); });
}

Int Shapes::onHost(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return host.i64(constant.getValue());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return host(symbols[symbol.getPosition()]);
  if (Value known = computed.lookup(expr))
    return host(known);
  Int value =
      expandBinary(cast<AffineBinaryOpExpr>(expr), [&](AffineExpr part) { return onHost(part); });
  computed[expr] = value;
  return value;
}

Values Shapes::onHost(ArrayRef<AffineExpr> exprs) {
  Values values;
  for (AffineExpr expr : exprs)
    values.push_back(onHost(expr));
  return values;
}

Value Shapes::getScalar(Value scalar) const {
  return kernel::isElementType(scalar.getType()) && !matchPattern(scalar, m_Constant())
             ? scalars.lookupOrNull(scalar)
             : Value();
}

AffineExpr Shapes::createSymbol(Value onHost) {
  if (std::optional<int64_t> constant = host(onHost).getConstant())
    return host.getAffineConstantExpr(*constant);
  symbols.push_back(onHost);
  return host.getAffineSymbolExpr(symbols.size() - 1);
}

AffineExpr Shapes::find(AffineExpr size) {
  AffineExpr root = size;
  while (AffineExpr next = equalTo.lookup(root))
    root = next;
  while (size != root)
    size = std::exchange(equalTo[size], root);
  return root;
}

Exprs Shapes::getSizes(Value tensor) {
  Exprs found = sizes.lookup(tensor);
  for (AffineExpr &size : found)
    size = find(size);
  return found;
}

AffineExpr Shapes::getExpr(OpFoldResult index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return host.getAffineConstantExpr(*constant);
  auto value = cast<Value>(index);
  AffineExpr &expr = indices[value];
  if (!expr && scalars.contains(value))
    expr = createSymbol(host.toBits(scalars.lookup(value)));
  if (expr)
    return find(expr);
  if (!std::exchange(refused, true))
    emitError(value.getLoc(), "a shape depends on this value, which is not integer arithmetic on "
                              "sizes and scalar arguments; pass it as an index argument");
  return host.getAffineConstantExpr(1);
}

void Shapes::require(Int condition, const Twine &message, ArrayRef<AffineExpr> shown) {
  std::optional<int64_t> known = condition.getConstant();
  if (!known) {
    if (required.insert(condition).second)
      plan::CheckOp::create(host, condition, message.str(), onHost(shown));
    return;
  }
  if (*known || std::exchange(refused, true))
    return;
  std::string text = message.str();
  for (AffineExpr expr : shown) {
    std::optional<int64_t> value = onHost(expr).getConstant();
    text.replace(text.find("{}"), 2, value ? std::to_string(*value) : "?");
  }
  emitError(host.getLoc(), text);
}

void Shapes::requireEqual(AffineExpr one, AffineExpr other, const Twine &message) {
  one = find(one);
  other = find(other);
  if (one == other)
    return;
  require(onHost(one).equals(onHost(other)), message, {one, other});
  // Constants stand for their class where there is one, and symbols come next.
  auto rank = [](AffineExpr size) {
    return isa<AffineConstantExpr>(size) ? 0 : 1 + isa<AffineBinaryOpExpr>(size);
  };
  if (rank(other) < rank(one))
    std::swap(one, other);
  equalTo[other] = one;
}

void Shapes::requireCountable(ArrayRef<AffineExpr> shape, ValueRange counted) {
  if (llvm::any_of(counted, [&](Value tensor) { return ArrayRef(getSizes(tensor)) == shape; }))
    return;
  Int room = host.i64(maxElements);
  for (AffineExpr size : shape) {
    Int value = onHost(size);
    require(value >= 0, "a size is {}, and sizes must be 0 or more", size);
    require(value <= room, "a size of {} takes this tensor past the limit of 2^48 elements", size);
    room = room / value.max(1);
  }
}

Exprs Shapes::broadcast(ValueRange operands, std::optional<std::pair<size_t, size_t>> indexed) {
  Exprs all;
  for (Type type : operands.getTypes())
    all.resize(std::max(all.size(), kernel::getShape(type).size()));
  SmallVector<size_t> givenBy(all.size());
  for (auto [number, operand] : llvm::enumerate(operands)) {
    Exprs own = getSizes(operand);
    for (auto [d, stated] : llvm::enumerate(kernel::getShape(operand.getType()))) {
      size_t at = all.size() - own.size() + d;
      if (stated == 1 || indexed == std::pair(number, d))
        continue;
      if (all[at]) {
        requireEqual(all[at], own[d],
                     "operands " + Twine(givenBy[at]) + " and " + Twine(number) +
                         " have sizes {} and {} in dimension " + Twine(at) +
                         "; they must be equal, as only a static 1 broadcasts");
        continue;
      }
      all[at] = own[d];
      givenBy[at] = number;
    }
  }
  for (AffineExpr &size : all)
    size = size ? find(size) : host.getAffineConstantExpr(1);
  return all;
}

Exprs Shapes::inferCombining(ValueRange inputs, ValueRange init) {
  Exprs shape = broadcast(inputs);
  requireCountable(shape, inputs);
  for (Value first : init) {
    Exprs own = getSizes(first);
    for (auto [d, stated] : llvm::enumerate(kernel::getShape(first.getType())))
      if (size_t at = shape.size() - own.size() + d; stated != 1)
        requireEqual(own[d], shape[at],
                     "init has size {} and the operands {} in dimension " + Twine(at) +
                         "; they must be equal");
  }
  return shape;
}

Exprs Shapes::inferView(Operation *op) {
  Exprs source = getSizes(op->getOperand(0)), result;
  auto getExprs = [&](ArrayRef<OpFoldResult> values) {
    return llvm::map_to_vector<4>(values, [&](OpFoldResult value) { return getExpr(value); });
  };
  auto multiply = [&](ArrayRef<AffineExpr> shape, ArrayRef<int64_t> group) {
    AffineExpr product = host.getAffineConstantExpr(1);
    for (int64_t d : group)
      product = product * shape[d];
    return product;
  };
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    Exprs offsets = getExprs(slice.getMixedOffsets()), counts = getExprs(slice.getMixedSizes()),
          strides = getExprs(slice.getMixedStrides());
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    for (size_t d = 0; d < source.size(); ++d) {
      Int offset = onHost(offsets[d]), count = onHost(counts[d]), stride = onHost(strides[d]),
          size = onHost(source[d]);
      // By division, as the last index could overflow.
      Int room =
          host.select(stride > 0, size - 1 - offset, offset) / stride.max(stride * -1).max(1);
      Int inside = offset.isBelow(size) & (count - 1).isBelow(room + 1);
      require(!stride.equals(0) & (count.equals(0) | inside),
              "a slice with offset {}, size {} and stride {} does not fit dimension " + Twine(d) +
                  ", of size {}; keep it inside, with a stride that is not 0",
              {offsets[d], counts[d], strides[d], source[d]});
      if (!dropped[d])
        result.push_back(counts[d]);
    }
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    result = getExprs(expand.getMixedOutputShape());
    requireCountable(result, {});
    for (auto [size, group] : llvm::zip(source, expand.getReassociationIndices()))
      requireEqual(size, multiply(result, group),
                   "a dimension of size {} cannot expand to sizes whose product is {}");
  } else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (const ReassociationIndices &group : collapse.getReassociationIndices())
      result.push_back(multiply(source, group));
  } else if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    for (auto [size, low, high] :
         llvm::zip(source, getExprs(pad.getMixedLowPad()), getExprs(pad.getMixedHighPad()))) {
      require(onHost(low).isBelow(maxElements) & onHost(high).isBelow(maxElements),
              "the padding is {} and {}; each must be 0 or more, and below 2^48", {low, high});
      result.push_back(size + low + high);
    }
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    result = source;
    for (Value input : concat.getInputs().drop_front())
      for (auto [d, size] : llvm::enumerate(getSizes(input))) {
        if (d == concat.getDim())
          result[d] = result[d] + size;
        else
          requireEqual(result[d], size,
                       "the joined tensors have sizes {} and {} in dimension " + Twine(d) +
                           "; they must be equal");
      }
  } else if (std::optional<SmallVector<int64_t>> placed = kernel::getPlacedDimensions(op)) {
    result = getSizes(op->getOperand(1));
    for (auto [size, d] : llvm::zip(source, *placed))
      requireEqual(size, result[d],
                   "a size of {} meets {} in dimension " + Twine(d) +
                       " of outs; they must be equal");
  } else {
    assert((isa<tensor::CastOp, kernel::IotaOp, kernel::CompactOp>(op)) &&
           "the op needs a rule for its shape");
    result = source;
  }
  return result;
}

Exprs Shapes::inferSizes(Operation *op) {
  return llvm::TypeSwitch<Operation *, Exprs>(op)
      .Case([&](kernel::MapOp map) { return broadcast(map.getInputs()); })
      .Case([&](kernel::ScanOp scan) { return inferCombining(scan.getInputs(), scan.getInit()); })
      .Case([&](kernel::ReduceOp reduce) {
        Exprs shape = inferCombining(reduce.getInputs(), reduce.getInit()), reduced;
        for (int64_t axis : reduce.getAxes())
          reduced.push_back(std::exchange(shape[axis], host.getAffineConstantExpr(1)));
        if (op->hasAttr(kernel::nonEmptyAttrName))
          require((host.product(onHost(reduced)) > 0) | host.product(onHost(shape)).equals(0),
                  "a reduction with a body has no elements here; give it init(...)", {});
        return shape;
      })
      .Case([&](kernel::GatherOp gather) {
        return broadcast(op->getOperands().take_front(2), {{0, gather.getAxis()}});
      })
      .Case([&](kernel::ScatterOp scatter) {
        requireCountable(broadcast(op->getOperands(), {{1, scatter.getAxis()}}), op->getOperands());
        return getSizes(scatter.getBase());
      })
      .Case<tensor::SplatOp, arith::ConstantOp>([&](Operation *) {
        Exprs shape;
        unsigned next = 1;
        for (int64_t size : kernel::getShape(op->getResult(0).getType()))
          shape.push_back(ShapedType::isDynamic(size) ? getExpr(op->getOperand(next++))
                                                      : host.getAffineConstantExpr(size));
        return shape;
      })
      .Default([&](Operation *) { return inferView(op); });
}

void Shapes::define(Value tensor, Exprs inferred) {
  // Expressions are walked as trees, so a size that has grown large becomes a symbol.
  constexpr int maxTerms = 16;
  for (AffineExpr &size : inferred) {
    int terms = 0;
    size = find(size);
    size.walk([&](AffineExpr) { ++terms; });
    if (terms > maxTerms) {
      AffineExpr symbol = createSymbol(onHost(size));
      equalTo[size] = symbol;
      size = symbol;
    }
  }
  for (auto [d, stated] : llvm::enumerate(kernel::getShape(tensor.getType())))
    if (ShapedType::isStatic(stated))
      requireEqual(inferred[d], host.getAffineConstantExpr(stated),
                   "dimension " + Twine(d) + " has size {}, but its type says {}");
  sizes[tensor] = std::move(inferred);
}

void Shapes::inferScalar(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    AffineExpr size = getSizes(dim.getSource())[*dim.getConstantIndex()];
    indices[dim] = size;
    scalars.map(dim.getResult(), host.fromBits(onHost(size), dim.getType()));
    return;
  }
  if (auto check = dyn_cast<cf::AssertOp>(op)) {
    if (scalars.contains(check.getArg()))
      require(host(scalars.lookup(check.getArg())), check.getMsg(), {});
    else if (!std::exchange(refused, true))
      check.emitOpError("is checked when arguments are bound, so it needs integer arithmetic on "
                        "sizes and scalar arguments; remove it");
    return;
  }
  auto isKnown = [&](Value value) {
    return value.getType().isIntOrIndex() && scalars.contains(value);
  };
  if (!isa<arith::ArithDialect>(op->getDialect()) || op->getNumResults() != 1 ||
      !op->getResult(0).getType().isIntOrIndex() || !llvm::all_of(op->getOperands(), isKnown))
    return;
  Values folded;
  Operation *copy = host.clone(*op, scalars);
  if (succeeded(host.tryFold(copy, folded)) && !folded.empty())
    scalars.map(op->getResult(0), folded[0]);
  // Sums and products of plain sizes stay expressions, so that two copies of n - 1 are one size.
  if (!op->getResult(0).getType().isIndex() ||
      !isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return;
  AffineExpr left = getExpr(op->getOperand(0)), right = getExpr(op->getOperand(1));
  if (isa<AffineBinaryOpExpr>(left) || isa<AffineBinaryOpExpr>(right))
    return;
  if (isa<arith::MulIOp>(op))
    indices[op->getResult(0)] = left * right;
  else
    indices[op->getResult(0)] = isa<arith::AddIOp>(op) ? left + right : left - right;
}

LogicalResult Shapes::infer(func::FuncOp program) {
  for (BlockArgument argument : program.getArguments()) {
    unsigned number = argument.getArgNumber();
    if (!isa<TensorType>(argument.getType()))
      scalars.map(argument, plan::ScalarOp::create(host, argument.getType(), number));
    for (auto [d, size] : llvm::enumerate(kernel::getShape(argument.getType())))
      sizes[argument].push_back(createSymbol(ShapedType::isDynamic(size)
                                                 ? Value(plan::SizeOp::create(host, number, d))
                                                 : Value(host.i64(size))));
  }
  // The runtime counts the elements of arguments when it binds them; static ones need not wait.
  for (BlockArgument argument : program.getArguments())
    if (auto type = dyn_cast<TensorType>(argument.getType()); type && type.hasStaticShape())
      requireCountable(getSizes(argument), {});
  for (Operation &op : program.front().without_terminator()) {
    host.setLoc(op.getLoc());
    if (auto compact = dyn_cast<kernel::CompactOp>(op)) {
      for (auto [input, output] : llvm::zip(compact.getInputs(), compact.getOutputs())) {
        requireEqual(getSizes(input)[0], getSizes(compact.getMask())[0],
                     "an operand has length {} and the mask {}; they must be equal");
        define(output, getSizes(input));
      }
    } else if (op.getNumResults() > 0 && isa<TensorType>(op.getResult(0).getType())) {
      Exprs inferred = inferSizes(&op);
      if (!isa<kernel::ReduceOp, tensor::ExtractSliceOp, tensor::CollapseShapeOp>(op))
        requireCountable(inferred, op.getOperands());
      for (Value result : op.getResults())
        define(result, inferred);
    } else {
      inferScalar(&op);
    }
    if (refused)
      break;
  }
  return failure(refused);
}

} // namespace kernelfuse::fusion
