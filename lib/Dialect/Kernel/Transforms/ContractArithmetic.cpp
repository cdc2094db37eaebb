// kernel-contract-arithmetic: decides once where a multiplication and an addition become one.

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELCONTRACTARITHMETIC
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

/// The map, scan, reduction or function that holds the op.
static Operation *getBodyOwner(Operation *op) {
  do
    op = op->getParentOp();
  while (op && !isa<MapOp, ScanOp, ReduceOp, func::FuncOp>(op));
  return op;
}

namespace {
/// One side of a sum.
struct Term {
  Value value;
  bool isSubtracted;
  /// If the term is a product in the same body, or the negative of one.
  arith::MulFOp product;
  bool isProductSubtracted;
};
} // namespace

static Term readTerm(Operation *sum, unsigned side) {
  bool isSubtracted = side == 1 && isa<arith::SubFOp>(sum);
  Term term{sum->getOperand(side), isSubtracted, {}, isSubtracted};
  Value inner = term.value;
  for (; auto negation = inner.getDefiningOp<arith::NegFOp>(); inner = negation.getOperand())
    term.isProductSubtracted = !term.isProductSubtracted;
  if (auto product = inner.getDefiningOp<arith::MulFOp>();
      product && getBodyOwner(product) == getBodyOwner(sum))
    term.product = product;
  return term;
}

static bool isExact(arith::MulFOp product) {
  return llvm::any_of(product->getOperands(), [](Value factor) {
    APFloat constant(0.0);
    return matchPattern(factor, m_ConstantFloat(&constant)) && constant.getExactInverse(nullptr);
  });
}

/// It does not ask who else uses a product, so one expression rounds alike wherever it stands.
void contractSum(Operation *sum, bool isInCombiner) {
  // Narrow floats keep every rounding.
  Type type = sum->getResult(0).getType();
  if (!type.isF32() && !type.isF64())
    return;
  Term taken = readTerm(sum, 0), other = readTerm(sum, 1);
  if (!taken.product || (other.product && isExact(taken.product)))
    std::swap(taken, other);
  if (!taken.product)
    return;
  // Equal products cancel only if both or neither are rounded. A sum of two may be a difference in
  // disguise, but a combiner's rounding is changed by regrouping anyway.
  if (other.product && (taken.isProductSubtracted != other.isProductSubtracted ||
                        !(isExact(other.product) || isInCombiner)))
    return;
  ImplicitLocOpBuilder b(sum->getLoc(), sum);
  auto negateIf = [&](bool negates, Value value) -> Value {
    return negates ? arith::NegFOp::create(b, value) : value;
  };
  Value factor = negateIf(taken.isProductSubtracted, taken.product.getLhs()),
        addend = negateIf(other.isSubtracted, other.value);
  sum->replaceAllUsesWith(math::FmaOp::create(b, factor, taken.product.getRhs(), addend));
  sum->erase();
  for (Operation *op = taken.value.getDefiningOp(); op && op->use_empty();) {
    Operation *next = op == taken.product ? nullptr : op->getOperand(0).getDefiningOp();
    std::exchange(op, next)->erase();
  }
}

/// The scans and reductions, and the functions that their bodies reach.
static SetVector<Operation *> findCombiners(ModuleOp module) {
  SymbolTable symbols(module);
  SetVector<Operation *> found;
  module.walk([&](Operation *op) {
    if (isa<ScanOp, ReduceOp>(op))
      found.insert(op);
  });
  for (size_t i = 0; i < found.size(); ++i)
    found[i]->walk([&](func::CallOp call) { found.insert(symbols.lookup(call.getCallee())); });
  return found;
}

void contractArithmetic(ModuleOp module) {
  // A program's own scalar ops are separate expressions, as its ops on tensors are.
  DenseSet<Operation *> programs(llvm::from_range, getPrograms(module));
  SetVector<Operation *> combiners = findCombiners(module);
  module.walk([&](Operation *op) {
    using Flags = arith::FastMathFlags;
    if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
        flagged && flagged.getFastMathFlagsAttr()) {
      Flags kept =
          bitEnumClear(flagged.getFastMathFlagsAttr().getValue(), Flags::contract | Flags::reassoc);
      op->setAttr(flagged.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op->getContext(), kept));
    }
    if (isa<arith::AddFOp, arith::SubFOp>(op))
      if (Operation *owner = getBodyOwner(op); owner && !programs.contains(owner))
        contractSum(op, combiners.contains(owner));
  });
}

namespace {
struct ContractArithmetic : impl::KernelContractArithmeticBase<ContractArithmetic> {
  void runOnOperation() override { contractArithmetic(getOperation()); }
};
} // namespace

} // namespace kernelfuse::kernel
