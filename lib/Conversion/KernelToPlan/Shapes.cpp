// The symbolic sizes of a program's tensors, and the checks that make them true at binding.

#include "Shapes.h"

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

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
    return host(symbols.begin()[symbol.getPosition()].first);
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
  auto *entry = symbols.insert({onHost, symbols.size()}).first;
  return host.getAffineSymbolExpr(entry->second);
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
  if (isChecked)
    return;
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
  if (isChecked ||
      llvm::any_of(counted, [&](Value tensor) { return ArrayRef(getSizes(tensor)) == shape; }))
    return;
  Int room = host.i64(maxElements);
  for (AffineExpr size : shape) {
    Int value = onHost(size);
    require(value >= 0, "a size is {}, and sizes must be 0 or more", size);
    require(value <= room, "a size of {} takes this tensor past the limit of 2^48 elements", size);
    room = room / value.max(1);
  }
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
      if (symbol = find(symbol); symbol != size)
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

/// Operands that broadcast by their dynamic sizes mostly have the same one, and must then still
/// fuse.
bool Shapes::inferFromEqualSizes(Operation *op) {
  auto test = dyn_cast<arith::CmpIOp>(op);
  if (!(test ? test.getPredicate() == arith::CmpIPredicate::eq : isa<arith::MaxUIOp>(op)) ||
      !op->getOperand(0).getType().isIndex())
    return false;
  AffineExpr left = getExpr(op->getOperand(0)), right = getExpr(op->getOperand(1));
  if (test && left == right)
    scalars.map(test.getResult(), Value(host.boolean(true)));
  if (test)
    return left == right;
  auto covers = [&](AffineExpr most, AffineExpr size) {
    auto known = Value(onHost(most)).getDefiningOp<arith::MaxUIOp>();
    return most == size || (known && llvm::is_contained(known->getOperands(), Value(onHost(size))));
  };
  AffineExpr &most = maxima[{left, right}];
  if (!most)
    most = covers(left, right)   ? left
           : covers(right, left) ? right
                                 : createSymbol(host.createOrFold<arith::MaxUIOp>(
                                       Value(onHost(left)), Value(onHost(right))));
  indices[op->getResult(0)] = most;
  scalars.map(op->getResult(0), host.fromBits(onHost(find(most)), op->getResult(0).getType()));
  return true;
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
  if (inferFromEqualSizes(op))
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

Shapes::Shapes(func::FuncOp program, Emitter &host) : program(program), host(host) {
  for (BlockArgument argument : program.getArguments()) {
    unsigned number = argument.getArgNumber();
    if (!isa<TensorType>(argument.getType()))
      scalars.map(argument, plan::ScalarOp::create(host, argument.getType(), number));
    for (auto [d, size] : llvm::enumerate(kernel::getShape(argument.getType())))
      sizes[argument].push_back(createSymbol(ShapedType::isDynamic(size)
                                                 ? Value(plan::SizeOp::create(host, number, d))
                                                 : Value(host.i64(size))));
  }
}

void Shapes::inferBlock(Block &block, ArrayRef<Exprs> arguments) {
  for (auto [argument, own] : llvm::zip(block.getArguments(), arguments))
    define(argument, own);
  Location outside = host.getLoc();
  for (Operation &op : block.without_terminator()) {
    host.setLoc(op.getLoc());
    if (auto sized = dyn_cast<kernel::SizedOpInterface>(op)) {
      for (OpResult result : op.getResults())
        define(result, sized.inferSizes(*this, result.getResultNumber()));
    } else if (op.getNumResults() > 0 && isa<TensorType>(op.getResult(0).getType())) {
      // Only a dense constant has no rule.
      define(op.getResult(0), llvm::map_to_vector<4>(kernel::getShape(op.getResult(0).getType()),
                                                     [&](int64_t n) { return getConstant(n); }));
    } else {
      inferScalar(&op);
    }
    if (refused)
      break;
  }
  if (!arguments.empty())
    host.setLoc(outside);
}

LogicalResult Shapes::check() {
  // The runtime counts the elements of arguments when it binds them; static ones need not wait.
  for (BlockArgument argument : program.getArguments())
    if (auto type = dyn_cast<TensorType>(argument.getType()); type && type.hasStaticShape())
      requireCountable(getSizes(argument), {});
  infer();
  if (refused)
    return failure();
  for (auto [number, result] : llvm::enumerate(program.front().back().getOperands()))
    plan::ResultOp::create(host, program.getLoc(), number, onHost(getSizes(result)));
  isChecked = true;
  return success();
}

void Shapes::update() {
  // An erased op's results may have the same addresses as a new one's.
  DenseMap<Value, Exprs> argumentSizes;
  IRMapping arguments;
  for (BlockArgument argument : program.getArguments()) {
    argumentSizes[argument] = sizes.lookup(argument);
    if (Value scalar = scalars.lookupOrNull(argument))
      arguments.map(argument, scalar);
  }
  sizes = std::move(argumentSizes);
  scalars = std::move(arguments);
  indices.clear();
  infer();
}

} // namespace kernelfuse::fusion
