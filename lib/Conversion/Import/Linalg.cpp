// Turns linalg's structured ops into maps and reductions over the space of their loops.

#include "Fold.h"
#include "Import.h"
#include "Loops.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::import {

using Values = SmallVector<Value>;

static LogicalResult verifySupported(linalg::LinalgOp op) {
  bool reduces = op.getNumReductionLoops() > 0;
  if (reduces && !isa<linalg::GenericOp, linalg::ReduceOp>(op))
    return refuseOp(op);
  if (!op.hasPureTensorSemantics() || op->getNumResults() == 0)
    return op->emitOpError("works on buffers; import the program before it is bufferized");
  if (op.getNumLoops() > maxRank)
    return op->emitOpError() << "has " << op.getNumLoops() << " loops, and the limit is " << maxRank
                             << "; collapse some dimensions";
  if (!llvm::all_of(op.getIndexingMapsArray(), isPlainIndexing))
    return refuseOp(op, "has an index that is neither a loop of its own nor a constant");
  if (linalg::isaContractionOpInterface(op))
    if (auto roles = linalg::inferContractionDims(op);
        succeeded(roles) && !roles->m.empty() && !roles->n.empty())
      return refuseOp(op, "is a matrix product, which is not supported");
  for (OpOperand &init : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
      if (map.isFunctionOfDim(loop) != (kind == utils::IteratorType::parallel))
        return refuseOp(op, "has a result that is not indexed by exactly its parallel loops");
    for (auto [index, size] : llvm::zip(map.getResults(), op.getShape(&init)))
      if (isa<AffineConstantExpr>(index) && size != 1 && ShapedType::isStatic(size))
        return refuseOp(op, "writes only a part of its result");
  }
  WalkResult walked = op.getBlock()->walk([&](Operation *inner) -> WalkResult {
    if (isa<linalg::IndexOp, linalg::YieldOp, cf::AssertOp>(inner) ||
        (isa<tensor::DimOp, tensor::ExtractOp>(inner) && inner->getBlock() == op.getBlock()) ||
        inner->getNumRegions() > 0)
      return WalkResult::advance();
    return kernel::verifyScalarOp(inner);
  });
  return failure(walked.wasInterrupted());
}

namespace {
class Converter {
public:
  explicit Converter(linalg::LinalgOp op)
      : op(op), b(op.getLoc(), op->getBlock()), t(b),
        resultMaps(ArrayRef(op.getIndexingMapsArray()).take_back(op->getNumResults())) {
    b.setInsertionPoint(op);
  }
  LogicalResult convert();

private:
  Value view(OpOperand &operand) {
    return viewAsLoops(b, operand.get(), op.getMatchingIndexingMap(&operand));
  }
  /// Computes values of the body at every point of the loops, or only where they can differ.
  Values map(ValueRange wanted, bool spansLoops = true);
  Int getRange(unsigned loop);
  LogicalResult convertAssertion(cf::AssertOp check);
  void collectOperands();
  /// Makes an operand of what the body takes from a tensor.
  LogicalResult hoist(tensor::ExtractOp extract);
  Values reduce(const Fold &fold);
  SmallVector<int64_t> mergeReductionLoops(Values &state);

  linalg::LinalgOp op;
  Emitter b;
  kernel::Tensors t;
  SmallVector<AffineMap> resultMaps;
  /// Tensors over the loops, and the value of the body that each stands for.
  Values operands, arguments;
};
} // namespace

void Converter::collectOperands() {
  Block &body = *op.getBlock();
  // A result's old contents are an operand only if they are read, or give a loop its size.
  Values sizers(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap indexing = op.getMatchingIndexingMap(&operand);
    auto loops = llvm::filter_to_vector(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
      return !sizers[loop] && indexing.isFunctionOfDim(loop);
    });
    if (op.isDpsInit(&operand) && loops.empty() &&
        (op.getNumReductionLoops() > 0 || !op.payloadUsesValueFromOperand(&operand)))
      continue;
    operands.push_back(view(operand));
    // linalg.map has no arguments for its results.
    unsigned number = operand.getOperandNumber();
    arguments.push_back(number < body.getNumArguments() ? body.getArgument(number) : Value());
    for (unsigned loop : loops)
      sizers[loop] = operands.back();
  }
  body.walk([&](linalg::IndexOp index) {
    auto type = cast<RankedTensorType>(sizers[index.getDim()].getType());
    operands.push_back(kernel::IotaOp::create(b, type.clone(b.getIndexType()),
                                              sizers[index.getDim()], index.getDim()));
    arguments.push_back(index);
  });
}

Int Converter::getRange(unsigned loop) {
  Value operand;
  unsigned d = 0;
  std::ignore = op.mapIterationSpaceDimToOperandDim(loop, operand, d);
  int64_t stated = op.getStaticLoopRanges()[loop];
  return t.toIndex(ShapedType::isStatic(stated) ? b.getIndexAttr(stated)
                                                : tensor::getMixedSize(b, b.getLoc(), operand, d));
}

/// The loop that an index is. Front ends choose 0 instead where a size is 1, which `tested` gets.
static std::optional<unsigned> findLoop(Value index, Value &tested) {
  if (auto choice = index.getDefiningOp<arith::SelectOp>();
      choice && matchPattern(choice.getTrueValue(), m_Zero()))
    if (auto test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
        test && test.getPredicate() == arith::CmpIPredicate::eq &&
        test.getLhs().getType().isIndex() && test.getLhs().getParentBlock() != choice->getBlock() &&
        matchPattern(test.getRhs(), m_One())) {
      index = choice.getFalseValue();
      tested = test.getLhs();
    }
  auto loop = index.getDefiningOp<linalg::IndexOp>();
  return loop ? std::optional<unsigned>(loop.getDim()) : std::nullopt;
}

LogicalResult Converter::hoist(tensor::ExtractOp extract) {
  // The dimensions with computed indices go in front of the loops, and become one to gather along.
  SmallVector<int64_t> ranges = op.getStaticLoopRanges(), places;
  SmallVector<size_t> computed;
  Value source = extract.getTensor();
  for (auto [d, index, size] :
       llvm::enumerate(extract.getIndices(), extract.getTensor().getType().getShape())) {
    Value tested;
    std::optional<unsigned> loop = findLoop(index, tested);
    bool isView = loop && !llvm::is_contained(places, *loop) &&
                  succeeded(verifyCompatibleDims({size, ranges[*loop]}));
    places.push_back(isView ? *loop : -1 - std::ssize(computed));
    if (!isView)
      computed.push_back(d);
    else if (tested || ShapedType::isDynamic(size) || ShapedType::isDynamic(ranges[*loop]))
      source = sliceOrRepeat(t, source, static_cast<int64_t>(d), getRange(*loop),
                             tested ? !b(tested).equals(getRange(*loop)) & b(tested).equals(1)
                                    : b.boolean(false));
  }
  int64_t extra = std::ssize(computed), rank = extra + op.getNumLoops();
  if (rank > maxRank)
    return refuseOp(extract, "has too many computed indices");
  auto indexing = llvm::map_to_vector(places, [&](int64_t place) {
    return b.getAffineDimExpr(place < 0 ? -1 - place : extra + place);
  });
  source = viewAsLoops(b, source, AffineMap::get(rank, 0, indexing, b.getContext()));
  if (extra > 0) {
    ImplicitLocOpBuilder inBody(extract.getLoc(), extract);
    Value flat = extract.getIndices()[computed.front()];
    for (size_t d : llvm::drop_begin(computed))
      flat = arith::AddIOp::create(
          inBody,
          arith::MulIOp::create(inBody, flat, tensor::DimOp::create(b, extract.getTensor(), d)),
          extract.getIndices()[d]);
    auto joinFirst = [&](Value tensor, int64_t count) -> Value {
      int64_t own = std::ssize(kernel::getShape(tensor.getType()));
      SmallVector<ReassociationIndices> groups(own - count + 1);
      for (int64_t d = 0; d < own && !groups.empty(); ++d)
        groups[std::max<int64_t>(d - count + 1, 0)].push_back(d);
      return count > 1 ? tensor::CollapseShapeOp::create(b, tensor, groups) : tensor;
    };
    source = joinFirst(source, extra);
    Value indices = map(flat).front();
    SmallVector<int64_t> shape(kernel::getShape(indices.getType()));
    shape.insert(shape.begin(), op.getNumLoops() + 1 - shape.size(), 1);
    source = joinFirst(kernel::GatherOp::create(b, RankedTensorType::get(shape, extract.getType()),
                                                source, indices, 0, Value()),
                       2);
  }
  operands.push_back(source);
  arguments.push_back(extract);
  return success();
}

Values Converter::map(ValueRange wanted, bool spansLoops) {
  Block &body = *op.getBlock();
  DenseSet<Value> needed(llvm::from_range, wanted);
  auto isNeeded = [&](Operation &inner) {
    return !isa<linalg::IndexOp, tensor::ExtractOp>(inner) &&
           llvm::any_of(inner.getResults(), [&](Value result) { return needed.contains(result); });
  };
  for (Operation &inner : llvm::reverse(body))
    if (isNeeded(inner))
      needed.insert_range(getUsedValues(&inner));
  Values inputs, standing;
  for (auto [operand, argument] : llvm::zip_equal(operands, arguments))
    if (spansLoops || needed.contains(argument)) {
      inputs.push_back(operand);
      standing.push_back(argument);
    }
  if (inputs.empty())
    inputs.push_back(t.toRank(b.boolean(true), 0));
  auto compute = [&](ValueRange elements) {
    IRMapping mapping;
    for (auto [argument, element] : llvm::zip(standing, elements))
      if (argument)
        mapping.map(argument, element);
    for (Operation &inner : body)
      if (isNeeded(inner))
        b.clone(inner, mapping);
    return llvm::map_to_vector(wanted, [&](Value value) { return mapping.lookupOrDefault(value); });
  };
  return kernel::createMap(b, b.getLoc(), inputs, compute).getOutputs();
}

/// Moves the reduction loops to the end and makes one of them, in which their order is kept.
SmallVector<int64_t> Converter::mergeReductionLoops(Values &state) {
  SmallVector<unsigned> order, reduced;
  op.getParallelDims(order);
  op.getReductionDims(reduced);
  auto last = static_cast<int64_t>(order.size());
  order.append(reduced);
  AffineMap toNew = inversePermutation(AffineMap::getPermutationMap(order, b.getContext()));
  SmallVector<ReassociationIndices> groups(last + 1);
  for (int64_t d = 0; d < op.getNumLoops(); ++d)
    groups[std::min(d, last)].push_back(d);
  for (Value &value : state)
    value = tensor::CollapseShapeOp::create(b, viewAsLoops(b, value, toNew), groups);
  for (AffineMap &indexing : resultMaps)
    indexing = AffineMap::get(last + 1, 0, indexing.compose(toNew).getResults(), b.getContext());
  return {last};
}

Values Converter::reduce(const Fold &fold) {
  Values state = map(fold.elements), init;
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  SmallVector<int64_t> axes = fold.commutes || loops.size() == 1
                                  ? SmallVector<int64_t>(loops.begin(), loops.end())
                                  : mergeReductionLoops(state);
  for (auto [first, indexing] : llvm::zip_equal(op.getDpsInits(), resultMaps))
    init.push_back(viewAsLoops(b, first, indexing));

  SmallVector<int64_t> shape(kernel::getShape(state.front().getType()));
  for (int64_t axis : axes)
    shape[axis] = 1;
  SmallVector<Type> elements = kernel::getElementTypes(state);
  auto types = llvm::map_to_vector(
      elements, [&](Type element) -> Type { return RankedTensorType::get(shape, element); });
  std::optional<kernel::Combiner> named = fold.getName();
  auto total = kernel::ReduceOp::create(
      b, types, named ? kernel::CombinerAttr::get(b.getContext(), *named) : nullptr, state, axes,
      init, /*associative=*/!named);
  size_t width = init.size();
  if (!named)
    kernel::buildBody(b, b.getLoc(), total.getBody(),
                      llvm::to_vector(llvm::concat<Type>(elements, elements)),
                      [&](ValueRange both) {
                        return fold.combine(b, both.take_front(width), both.drop_front(width));
                      });
  if (!fold.skipsNaN)
    return total.getOutputs();
  // The initial state is no element, so a NaN in it is not passed over.
  llvm::append_range(init, total.getOutputs());
  return kernel::createMap(b, b.getLoc(), init,
                           [&](ValueRange both) {
                             return fold.step(b, both.take_front(width), both.drop_front(width));
                           })
      .getOutputs();
}

/// The branch comes to give the condition too, and the other one gives true.
static void moveOutOfBranch(cf::AssertOp check) {
  auto branch = cast<scf::IfOp>(check->getParentOp());
  ImplicitLocOpBuilder b(branch.getLoc(), branch);
  Value holds = arith::ConstantOp::create(b, b.getBoolAttr(true));
  SmallVector<Type> types(branch.getResultTypes());
  types.push_back(holds.getType());
  auto wider = scf::IfOp::create(b, types, branch.getCondition(), /*addThenBlock=*/false,
                                 /*addElseBlock=*/false);
  for (auto [own, old] : llvm::zip_equal(wider->getRegions(), branch->getRegions())) {
    own.takeBody(old);
    scf::IfOp::ensureTerminator(own, b, b.getLoc());
    Operation &yield = own.front().back();
    yield.insertOperands(yield.getNumOperands(),
                         &own == check->getParentRegion() ? check.getArg() : holds);
  }
  branch.replaceAllUsesWith(wider.getResults().drop_back());
  branch.erase();
  check->moveAfter(wider);
  check.getArgMutable().set(wider.getResults().back());
}

/// It must hold at every point of the loops, and so asks nothing if there is none.
LogicalResult Converter::convertAssertion(cf::AssertOp check) {
  DenseSet<Value> carried;
  if (op.getNumReductionLoops() > 0)
    carried.insert_range(op.getRegionOutputArgs());
  for (Operation &inner : *op.getBlock())
    if (llvm::any_of(getUsedValues(&inner), [&](Value used) { return carried.contains(used); }))
      carried.insert_range(inner.getResults());
  if (carried.contains(check.getArg()))
    return check.emitOpError("tests a reduction's accumulator, whose values depend on the order; "
                             "test the result instead");
  Int isEmpty = b.boolean(false);
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    isEmpty = getRange(loop).equals(0) | isEmpty;
  Value holds = map(check.getArg(), /*spansLoops=*/false).front();
  b.setLoc(check.getLoc());
  kernel::createAssertion(
      t, t.mapOne(holds, holds, [&](ValueRange x) -> Value { return b(x[0]) | isEmpty; }),
      check.getMsg());
  b.setLoc(op.getLoc());
  check.erase();
  return success();
}

LogicalResult Converter::convert() {
  SmallVector<cf::AssertOp> checks;
  op.getBlock()->walk([&](cf::AssertOp check) { checks.push_back(check); });
  for (cf::AssertOp check : checks)
    while (isa<scf::IfOp>(check->getParentOp()))
      moveOutOfBranch(check);
  op.getBlock()->walk([&](linalg::IndexOp index) {
    if (index->getBlock() != op.getBlock())
      index->moveBefore(&op.getBlock()->front());
  });
  for (Operation &inner : llvm::make_early_inc_range(*op.getBlock()))
    if (isa<arith::ConstantOp, tensor::DimOp>(inner) &&
        llvm::none_of(inner.getOperands(),
                      [&](Value value) { return value.getParentBlock() == op.getBlock(); }))
      inner.moveBefore(op);
  collectOperands();
  for (tensor::ExtractOp extract : llvm::to_vector(op.getBlock()->getOps<tensor::ExtractOp>()))
    if (failed(hoist(extract)))
      return failure();
  for (cf::AssertOp check : checks)
    if (check->getParentOp() != op ? failed(refuseOp(check->getParentOp()))
                                   : failed(convertAssertion(check)))
      return failure();
  Values computed;
  if (op.getNumReductionLoops() == 0)
    computed = map(op.getBlock()->back().getOperands());
  else if (std::optional<Fold> fold =
               Fold::recognize(*op.getBlock(), Values(op.getRegionOutputArgs())))
    computed = reduce(*fold);
  else
    return op->emitOpError(
        "reduces with a body that is not known to be associative; write it as kernel.reduce");
  for (auto [result, value, indexing] : llvm::zip_equal(op->getResults(), computed, resultMaps))
    result.replaceAllUsesWith(viewAsResult(b, value, indexing, result.getType()));
  op->erase();
  return success();
}

LogicalResult convertLinalg(func::FuncOp function) {
  for (Operation *op : listAmongTensors(function)) {
    auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
    if (!softmax)
      continue;
    OpBuilder builder(softmax);
    FailureOr<Values> parts;
    if (softmax->getNumResults() == 1)
      parts = softmax.decomposeOperation(builder);
    if (failed(parts))
      return refuseOp(softmax);
    softmax->replaceAllUsesWith(*parts);
    softmax.erase();
  }
  SmallVector<Operation *> ops = listAmongTensors(function);
  for (Operation &op : llvm::make_pointee_range(ops)) {
    if (!isa_and_present<linalg::LinalgDialect>(op.getDialect()) ||
        (isa<linalg::TransposeOp, linalg::BroadcastOp>(op) && op.getNumResults() == 1))
      continue;
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured)
      return refuseOp(&op);
    if (failed(verifySupported(structured)) || failed(Converter(structured).convert()))
      return failure();
  }
  return success();
}

} // namespace kernelfuse::import
