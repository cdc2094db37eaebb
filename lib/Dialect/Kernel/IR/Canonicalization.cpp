// Canonical forms of the kernel ops. None of them changes a shape or drops a check of one.

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// Whether the operand adds nothing to the shape that `other` gives, and so needs no check either.
static bool isShapeImplied(Value operand, Value other) {
  ArrayRef<int64_t> shape = getShape(operand.getType()), others = getShape(other.getType());
  if (shape.size() > others.size())
    return false;
  return operand == other ||
         llvm::all_of(llvm::zip(llvm::reverse(shape), llvm::reverse(others)), [](auto sizes) {
           auto [size, given] = sizes;
           return size == 1 || (size == given && ShapedType::isStatic(size));
         });
}

/// Moves constants into the body, merges repeated operands, and drops those that have no effect.
static LogicalResult simplifyOperands(MapOp map, PatternRewriter &rewriter) {
  Block &body = map.getBody().front();
  if (map.getInputs().empty())
    return failure();
  Value widest = *llvm::max_element(map.getInputs(), [](Value one, Value other) {
    return getShape(one.getType()).size() < getShape(other.getType()).size();
  });
  DenseMap<Value, Value> firstArgument;
  BitVector dropped(body.getNumArguments());
  bool changed = false;
  rewriter.setInsertionPointToStart(&body);
  for (auto [input, argument] : llvm::zip(map.getInputs(), body.getArguments())) {
    auto [first, isNew] = firstArgument.try_emplace(input, argument);
    Attribute constant;
    if (matchPattern(input, m_Constant(&constant)))
      if (auto splat = dyn_cast<SplatElementsAttr>(constant))
        constant = splat.getSplatValue<Attribute>();
    if (!argument.use_empty() && isa_and_present<IntegerAttr, FloatAttr>(constant)) {
      rewriter.replaceAllUsesWith(
          argument, arith::ConstantOp::create(rewriter, input.getLoc(), cast<TypedAttr>(constant)));
      changed = true;
    } else if (!isNew) {
      rewriter.replaceAllUsesWith(argument, first->second);
    }
    bool givesShape =
        input == widest ? isa<TensorType>(input.getType()) : !isShapeImplied(input, widest);
    dropped[argument.getArgNumber()] = argument.use_empty() && (!isNew || !givesShape);
  }
  if (dropped.none())
    return success(changed);
  rewriter.modifyOpInPlace(map, [&] {
    body.eraseArguments(dropped);
    map->eraseOperands(dropped);
  });
  return success();
}

/// Drops results that are unused, that repeat another, or that copy an operand.
static LogicalResult simplifyResults(MapOp map, PatternRewriter &rewriter) {
  Operation *yield = map.getBody().front().getTerminator();
  auto getCopied = [&](OpResult result, Value yielded) -> Value {
    auto argument = dyn_cast<BlockArgument>(yielded);
    if (!argument || argument.getOwner() != yield->getBlock())
      return {};
    Value input = map.getInputs()[argument.getArgNumber()];
    auto isImplied = [&](Value other) { return isShapeImplied(other, input); };
    return input.getType() == result.getType() && llvm::all_of(map.getInputs(), isImplied)
               ? input
               : Value();
  };
  llvm::MapVector<Value, SmallVector<OpResult, 1>> kept;
  for (auto [result, yielded] : llvm::zip(map->getResults(), yield->getOperands()))
    if (!result.use_empty() && !getCopied(result, yielded))
      kept[yielded].push_back(result);
  if (kept.size() == map->getNumResults())
    return failure();

  for (auto [result, yielded] : llvm::zip(map->getResults(), yield->getOperands()))
    if (Value copied = getCopied(result, yielded))
      rewriter.replaceAllUsesWith(result, copied);
  if (!kept.empty()) {
    auto types = llvm::map_to_vector(kept, [](auto &entry) { return entry.second[0].getType(); });
    auto smaller = MapOp::create(rewriter, map.getLoc(), types, map.getInputs());
    rewriter.modifyOpInPlace(
        yield, [&] { yield->setOperands(llvm::to_vector(llvm::make_first_range(kept))); });
    rewriter.inlineRegionBefore(map.getBody(), smaller.getBody(), smaller.getBody().end());
    for (auto [entry, replacement] : llvm::zip(kept, smaller.getOutputs()))
      for (OpResult result : entry.second)
        rewriter.replaceAllUsesWith(result, replacement);
  }
  rewriter.eraseOp(map);
  return success();
}

/// Replaces a body of one well-known op by its name.
template <typename Op>
static LogicalResult nameCombiner(Op op, PatternRewriter &rewriter) {
  if (op.getBody().empty() || op.getInputs().size() != 1)
    return failure();
  Block &body = op.getBody().front();
  Operation *only = &body.front();
  std::optional<Combiner> named = findNamedCombiner(only);
  // Named combiners accumulate narrow floats in f32, so they do not mean the same.
  if (!named || isa<Float16Type, BFloat16Type>(only->getResult(0).getType()) ||
      only->getNextNode() != &body.back() || body.back().getOperand(0) != only->getResult(0) ||
      !llvm::all_of(body.getArguments(),
                    [&](Value state) { return llvm::is_contained(only->getOperands(), state); }))
    return failure();
  rewriter.eraseBlock(&body);
  rewriter.modifyOpInPlace(op, [&] { op.setCombiner(named); });
  return success();
}

/// An inclusive scan of one element, with nothing before it, is that element.
static LogicalResult removeUnitScan(ScanOp scan, PatternRewriter &rewriter) {
  Value first = scan.getInputs().front();
  if (scan.getExclusive() || !scan.getInit().empty() || scan.getHeads() ||
      scan.getInputs().getTypes() != scan.getOutputs().getTypes() ||
      getShape(first.getType())[scan.getAxis()] != 1 ||
      !llvm::all_of(scan.getInputs(), [&](Value input) { return isShapeImplied(input, first); }))
    return failure();
  rewriter.replaceOp(scan, scan.getInputs());
  return success();
}

/// A named reduction starts from its identity, which shows in an empty one and in the sign of a
/// zero.
static LogicalResult nameReduction(ReduceOp reduce, PatternRewriter &rewriter) {
  if (reduce.getInit().empty() || isa<FloatType>(getElementTypeOrSelf(reduce.getResult(0))))
    return failure();
  return nameCombiner(reduce, rewriter);
}

void MapOp::getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *) {
  patterns.add(simplifyOperands).add(simplifyResults);
}

void ScanOp::getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *) {
  patterns.add(nameCombiner<ScanOp>).add(removeUnitScan);
}

void ReduceOp::getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *) {
  patterns.add(nameReduction);
}

} // namespace kernelfuse::kernel
