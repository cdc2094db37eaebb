// Scalars that come from data. The host cannot know them, so they become tensors of rank 0, and
// what is asserted of them is checked by kernels.

#include "Import.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using kernelfuse::kernel::getRank;

namespace kernelfuse::import {
namespace {

class Lifter {
public:
  explicit Lifter(func::FuncOp function) : e(function.getLoc(), &function.front()), t(e) {}
  LogicalResult lift(Operation *op);
  /// The scalar ops that now have tensors in their place.
  SmallVector<Operation *> replaced;

private:
  Value get(Value scalar) { return tensors.lookupOrDefault(scalar); }
  Values listData(Operation *op);
  Value extract(tensor::ExtractOp op);
  Value insert(tensor::InsertOp op);
  Values mapScalarOp(Operation *op, ValueRange data);
  void addOperands(kernel::MapOp map, ValueRange data);

  Emitter e;
  kernel::Tensors t;
  /// For each scalar from data, its tensor.
  IRMapping tensors;
  /// The scalars that are no integer arithmetic on sizes and arguments.
  DenseSet<Value> notOnHost;
};
} // namespace

static bool isTensor(Type type) { return isa<TensorType>(type); }

Values Lifter::listData(Operation *op) {
  return llvm::filter_to_vector(getUsedValues(op),
                                [&](Value used) { return tensors.contains(used); });
}

Value Lifter::extract(tensor::ExtractOp op) {
  Value made = op.getTensor();
  for (Value index : op.getIndices())
    made = t.dropUnits(tensors.contains(index)
                           ? t.gather(made, t.toRank(get(index), getRank(made)), 0)
                           : t.slice(made, 0, getAsOpFoldResult(index), e.getIndexAttr(1)),
                       0);
  return made;
}

Value Lifter::insert(tensor::InsertOp op) {
  Value base = op.getDest();
  Values operands{get(op.getScalar()), base};
  for (auto [d, index, size] : llvm::enumerate(op.getIndices(), t.getSizes(base)))
    operands.append({get(index), t.iota(size, static_cast<int64_t>(d), getRank(base))});
  return t.mapOne(base, operands, [&](ValueRange x) -> Value {
    Int isIt = e.boolean(true);
    for (size_t i = 2; i < x.size(); i += 2)
      isIt = e.toBits(x[i]).equals(e(x[i + 1])) & isIt;
    return e.select(isIt, x[0], x[1]);
  });
}

Values Lifter::mapScalarOp(Operation *op, ValueRange data) {
  auto compute = [&](ValueRange x) {
    IRMapping mapping;
    mapping.map(data, x);
    return Values(e.clone(*op, mapping)->getResults());
  };
  return kernel::createMap(e, e.getLoc(),
                           llvm::map_to_vector(data, [&](Value own) { return get(own); }), compute)
      .getOutputs();
}

void Lifter::addOperands(kernel::MapOp map, ValueRange data) {
  for (Value scalar : data) {
    map->replaceUsesOfWith(scalar, get(scalar));
    map.getInputsMutable().append(get(scalar));
    replaceAllUsesInRegionWith(scalar, map.getBody().addArgument(scalar.getType(), scalar.getLoc()),
                               map.getBody());
  }
}

LogicalResult Lifter::lift(Operation *op) {
  e.setInsertionPoint(op);
  e.setLoc(op->getLoc());
  auto define = [&](ValueRange made) {
    tensors.map(op->getResults(), made);
    replaced.push_back(op);
    return success();
  };
  auto replace = [&](Value made) {
    op->getResult(0).replaceAllUsesWith(made);
    replaced.push_back(op);
    return success();
  };
  if (auto read = dyn_cast<tensor::ExtractOp>(op))
    return define(extract(read));
  if (auto write = dyn_cast<tensor::InsertOp>(op))
    return replace(insert(write));
  if (isa<kernel::RecurOp, kernel::VjpOp, kernel::JvpOp>(op))
    return success();
  Values data = listData(op);
  if (auto check = dyn_cast<cf::AssertOp>(op);
      check && (!data.empty() || notOnHost.contains(check.getArg()))) {
    kernel::createAssertion(t, t.toRank(get(check.getArg()), 0), check.getMsg());
    replaced.push_back(op);
    return success();
  }
  bool isScalar = op->getNumResults() > 0 && llvm::none_of(op->getResultTypes(), isTensor) &&
                  llvm::none_of(op->getOperandTypes(), isTensor);
  if (isScalar && (!isa_and_present<arith::ArithDialect>(op->getDialect()) ||
                   llvm::any_of(op->getOperands(), [&](Value x) {
                     return !x.getType().isIntOrIndex() || notOnHost.contains(x);
                   })))
    notOnHost.insert_range(op->getResults());
  if (data.empty())
    return success();
  if (isScalar)
    return failed(kernel::verifyScalarOp(op)) ? failure() : define(mapScalarOp(op, data));
  if (auto map = dyn_cast<kernel::MapOp>(op)) {
    addOperands(map, data);
    return success();
  }
  if (auto splat = dyn_cast<tensor::SplatOp>(op);
      splat && llvm::equal(data, ValueRange(splat.getInput())))
    return replace(
        t.broadcast(get(splat.getInput()),
                    tensor::EmptyOp::create(e, splat.getType(), splat.getDynamicSizes())));
  if (isa<func::ReturnOp>(op)) {
    for (Value scalar : data)
      op->replaceUsesOfWith(scalar, tensor::ExtractOp::create(e, get(scalar), ValueRange()));
    return success();
  }
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return replace(t.mapOne(
        select, {get(select.getCondition()), select.getTrueValue(), select.getFalseValue()},
        [&](ValueRange x) -> Value { return e.select(e(x[0]), x[1], x[2]); }));
  return op->emitOpError("takes a scalar that depends on a tensor's data or on a loop's counter, "
                         "which only elementwise ops can; compute it outside the program");
}

LogicalResult liftScalars(func::FuncOp function) {
  Lifter lifter(function);
  for (Operation *op : listAmongTensors(function))
    if (failed(lifter.lift(op)))
      return failure();
  for (Operation *op : llvm::reverse(lifter.replaced))
    op->erase();
  return success();
}

} // namespace kernelfuse::import
