// kernel-split-dimensions: moves reshapes out to a program's arguments and results.

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

#include <deque>

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELSPLITDIMENSIONS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {

using tensor::CollapseShapeOp;
using tensor::ExpandShapeOp;

namespace {
/// One dimension that becomes several. It is counted from the last, as operands broadcast.
struct Split {
  int64_t fromEnd;
  SmallVector<int64_t> factors;

  int64_t getPlace(Value tensor) const {
    return std::ssize(getShape(tensor.getType())) - 1 - fromEnd;
  }
};

class Splitter {
public:
  explicit Splitter(func::FuncOp program) : rewriter(program.getContext()) {
    for (Operation &op : program.front())
      if (isa<CollapseShapeOp, ExpandShapeOp>(op))
        reshapes.push_back(&op);
  }
  void run();

private:
  Value split(Value tensor, const Split &how, ArrayRef<OpFoldResult> sizes);
  void split(Operation *op, const Split &how, ArrayRef<OpFoldResult> sizes);
  void visit(CollapseShapeOp collapse, const Split &how);
  void visit(ExpandShapeOp expand, const Split &how);
  bool undoes(ExpandShapeOp expand, CollapseShapeOp collapse);

  IRRewriter rewriter;
  /// The sizes that a collapse merges.
  DenseMap<Operation *, SmallVector<OpFoldResult>> factorsOf;
  std::deque<Operation *> reshapes;
};
} // namespace

/// What the reshape does, if that is to one dimension before the last, and not only with ones.
static std::optional<Split> findSplit(Operation *op) {
  auto collapse = dyn_cast<CollapseShapeOp>(op);
  SmallVector<ReassociationIndices> groups =
      collapse ? collapse.getReassociationIndices()
               : cast<ExpandShapeOp>(op).getReassociationIndices();
  auto isSeveral = [](const ReassociationIndices &group) { return group.size() > 1; };
  if (llvm::count_if(groups, isSeveral) != 1 || isSeveral(groups.back()))
    return std::nullopt;
  auto *group = llvm::find_if(groups, isSeveral);
  ArrayRef<int64_t> factors = getShape((collapse ? op->getOperand(0) : op->getResult(0)).getType())
                                  .slice(group->front(), group->size());
  if (llvm::count(factors, 1) + 1 >= std::ssize(factors))
    return std::nullopt;
  return Split{groups.end() - 1 - group, SmallVector<int64_t>(factors)};
}

static SmallVector<ReassociationIndices> getGroups(Value merged, const Split &how) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t d = 0, next = 0; d < std::ssize(getShape(merged.getType())); ++d) {
    int64_t count = d == how.getPlace(merged) ? std::ssize(how.factors) : 1;
    groups.push_back(llvm::to_vector<2>(llvm::seq(next, next + count)));
    next += count;
  }
  return groups;
}

/// A dimension of size 1 becomes several of that size.
static RankedTensorType getSplitType(Value merged, const Split &how) {
  auto type = cast<RankedTensorType>(merged.getType());
  SmallVector<int64_t> shape(type.getShape());
  auto *place = shape.begin() + how.getPlace(merged);
  SmallVector<int64_t> factors(*place == 1 ? SmallVector<int64_t>(how.factors.size(), 1)
                                           : how.factors);
  shape.insert(shape.erase(place), factors.begin(), factors.end());
  return type.clone(shape);
}

static bool canSplit(Operation *op, const Split &how) {
  if (!isa_and_present<MapOp, ReduceOp, ScanOp>(op))
    return false;
  int64_t place = how.getPlace(op->getResult(0));
  if (auto scan = dyn_cast<ScanOp>(op); scan && scan.getAxisAttr().getInt() == place)
    return false;
  // Types that mix known and unknown sizes there would not verify.
  bool isDynamic = llvm::any_of(how.factors, ShapedType::isDynamic);
  auto suits = [&](Value value) {
    int64_t own = how.getPlace(value);
    int64_t size = own < 0 ? 1 : getShape(value.getType())[own];
    return size == 1 || ShapedType::isDynamic(size) == isDynamic;
  };
  return getShape(op->getResult(0).getType()).size() + how.factors.size() <= maxRank + 1 &&
         llvm::all_of(op->getOperands(), suits) && llvm::all_of(op->getResults(), suits);
}

Value Splitter::split(Value tensor, const Split &how, ArrayRef<OpFoldResult> sizes) {
  int64_t place = how.getPlace(tensor);
  if (place < 0)
    return tensor;
  RankedTensorType type = getSplitType(tensor, how);
  SmallVector<OpFoldResult> shape = tensor::getMixedSizes(rewriter, tensor.getLoc(), tensor);
  SmallVector<OpFoldResult> factors(sizes);
  if (getShape(tensor.getType())[place] == 1)
    std::ranges::fill(factors, rewriter.getIndexAttr(1));
  shape.insert(shape.erase(shape.begin() + place), factors.begin(), factors.end());
  auto expand =
      ExpandShapeOp::create(rewriter, tensor.getLoc(), type, tensor, getGroups(tensor, how), shape);
  reshapes.push_front(expand);
  return expand;
}

void Splitter::split(Operation *op, const Split &how, ArrayRef<OpFoldResult> sizes) {
  int64_t place = how.getPlace(op->getResult(0)), added = std::ssize(how.factors) - 1;
  if (auto scan = dyn_cast<ScanOp>(op); scan && scan.getAxisAttr().getInt() > place)
    scan.setAxis(scan.getAxis() + added);
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    SmallVector<int64_t> axes;
    for (int64_t axis : reduce.getAxes())
      llvm::append_range(axes, llvm::seq_inclusive(axis + (axis > place ? added : 0),
                                                   axis + (axis >= place ? added : 0)));
    reduce.setAxes(axes);
  }
  rewriter.setInsertionPoint(op);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(split(operand.get(), how, sizes));
  rewriter.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type before = result.getType();
    SmallVector<ReassociationIndices> groups = getGroups(result, how);
    result.setType(getSplitType(result, how));
    auto collapse = CollapseShapeOp::create(rewriter, op->getLoc(), before, result, groups);
    result.replaceAllUsesExcept(collapse, collapse);
    factorsOf[collapse].assign(sizes.begin(), sizes.end());
    reshapes.push_back(collapse);
  }
}

void Splitter::visit(CollapseShapeOp collapse, const Split &how) {
  for (Operation *user : SetVector<Operation *>(llvm::from_range, collapse->getUsers())) {
    if (!canSplit(user, how))
      continue;
    SmallVector<OpFoldResult> sizes = factorsOf.lookup(collapse);
    rewriter.setInsertionPoint(collapse);
    for (size_t i = sizes.size(); i < how.factors.size(); ++i)
      sizes.push_back(tensor::getMixedSize(rewriter, collapse.getLoc(), collapse.getSrc(),
                                           how.getPlace(collapse) + static_cast<int64_t>(i)));
    factorsOf[collapse] = sizes;
    split(user, how, sizes);
  }
}

void Splitter::visit(ExpandShapeOp expand, const Split &how) {
  SmallVector<OpFoldResult> shape = expand.getMixedOutputShape();
  ArrayRef sizes = ArrayRef(shape).slice(how.getPlace(expand.getSrc()), how.factors.size());
  SmallVector<Value> unknown;
  for (OpFoldResult size : sizes)
    if (auto value = dyn_cast<Value>(size))
      unknown.push_back(value);
  if (Operation *source = expand.getSrc().getDefiningOp();
      canSplit(source, how) && succeeded(moveValueDefinitions(rewriter, unknown, source)))
    split(source, how, sizes);
}

/// With two unknown factors, the sizes may differ though the types agree.
bool Splitter::undoes(ExpandShapeOp expand, CollapseShapeOp collapse) {
  std::optional<Split> how = findSplit(expand);
  if (collapse.getSrcType() != expand.getType() ||
      collapse.getReassociation() != expand.getReassociation() || !how)
    return false;
  SmallVector<OpFoldResult> shape = expand.getMixedOutputShape();
  return llvm::none_of(how->factors, ShapedType::isDynamic) ||
         llvm::equal(ArrayRef(shape).slice(how->getPlace(collapse), how->factors.size()),
                     factorsOf.lookup(collapse), isEqualConstantIntOrValue);
}

void Splitter::run() {
  while (!reshapes.empty()) {
    Operation *op = reshapes.front();
    reshapes.pop_front();
    std::optional<Split> how = findSplit(op);
    if (how && isa<CollapseShapeOp>(op))
      visit(cast<CollapseShapeOp>(op), *how);
    if (auto expand = dyn_cast<ExpandShapeOp>(op)) {
      if (how)
        visit(expand, *how);
      auto collapse = expand.getSrc().getDefiningOp<CollapseShapeOp>();
      if (collapse && undoes(expand, collapse))
        rewriter.replaceOp(expand, collapse.getSrc());
    }
  }
}

void splitDimensions(func::FuncOp program) { Splitter(program).run(); }

namespace {
struct SplitDimensions : impl::KernelSplitDimensionsBase<SplitDimensions> {
  void runOnOperation() override {
    if (failed(normalizePrograms(getOperation())))
      return signalPassFailure();
    llvm::for_each(getPrograms(getOperation()), splitDimensions);
  }
};
} // namespace

} // namespace kernelfuse::kernel
