// A StableHLO loop that counts between constants becomes an scf.for. Its windows at the counter
// become slices, from which the import of scf.for makes a recurrence. CHLO's scan is one already.

#include "Importer.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelfuse::import::hlo {

static std::optional<int64_t> findConstant(Operation *op) {
  auto value = op && (getName(op) == "constant" || isa<arith::ConstantOp>(op))
                   ? op->getAttrOfType<DenseIntElementsAttr>("value")
                   : nullptr;
  if (!value || value.getType().getRank() != 0 || value.getElementType().isUnsignedInteger())
    return std::nullopt;
  std::optional<int64_t> number = value.getSplatValue<APInt>().trySExtValue();
  return number && llvm::isInt<32>(*number) ? number : std::nullopt;
}

std::pair<int64_t, int64_t> Importer::getRange(Linear linear) const {
  return std::minmax<int64_t>(
      {linear.slope * counter.first + linear.offset, linear.slope * counter.last + linear.offset});
}

/// It follows JAX's arithmetic on a counter, and its test for a negative index.
std::optional<Importer::Linear> Importer::findLinear(Op op) const {
  Type type = op->getNumResults() == 1 ? getElementTypeOrSelf(op->getResult(0)) : Type();
  if (!type || !type.isSignlessInteger() || kernel::getRank(op->getResult(0)) != 0)
    return std::nullopt;
  SmallVector<Linear> x;
  for (Value operand : op->getOperands()) {
    auto found = linears.find(operand);
    if (found == linears.end())
      return std::nullopt;
    x.push_back(found->second);
  }
  StringRef name = getName(op);
  if (name == "compare" && x.size() == 2 && getCase(op, "comparison_direction") == "LT") {
    auto [least, most] = getRange({x[0].slope - x[1].slope, x[0].offset - x[1].offset});
    return least >= 0 || most < 0 ? std::optional(Linear{0, most < 0}) : std::nullopt;
  }
  std::optional<Linear> made;
  if (std::optional<int64_t> number = findConstant(op))
    made = {0, *number};
  else if (name == "convert" && x.size() == 1)
    made = x[0];
  else if (name == "select" && x.size() == 3)
    made = x[0].offset != 0 ? x[1] : x[2];
  else if (int64_t sign = name == "add"        ? 1
                          : name == "subtract" ? -1
                                               : 0;
           sign != 0 && x.size() == 2)
    made = {x[0].slope + sign * x[1].slope, x[0].offset + sign * x[1].offset};
  // No type that is wide enough wraps, and neither does the arithmetic here.
  bool fits = made && getBitWidth(type) >= 32 && llvm::isInt<16>(made->slope) &&
              llvm::isInt<32>(getRange(*made).first) && llvm::isInt<32>(getRange(*made).second);
  return fits ? made : std::nullopt;
}

std::optional<kernel::MixedSizes> Importer::findOffsets(ValueRange starts, Value tensor,
                                                        ArrayRef<int64_t> window, bool isWritten) {
  kernel::MixedSizes offsets;
  int moving = 0;
  for (auto [start, size, extent] : llvm::zip_equal(starts, getShape(tensor), window)) {
    auto found = linears.find(start);
    if (found == linears.end() || extent == 0)
      return std::nullopt;
    auto [slope, offset] = found->second;
    auto [least, most] = getRange(found->second);
    if (slope == 0) {
      offsets.push_back(e.getIndexAttr(std::clamp<int64_t>(offset, 0, size - extent)));
      continue;
    }
    // A step reads a row of a tensor from outside, or writes one of a carried tensor.
    bool isOutside = tensor.getParentBlock() != counter.index.getParentBlock(),
         isCarried = !isOutside && isa<BlockArgument>(tensor);
    if (least < 0 || most > size - extent || extent != 1 || ++moving > 1 ||
        (isWritten ? !isCarried || !tensor.hasOneUse() || std::abs(slope) != 1 : !isOutside))
      return std::nullopt;
    offsets.push_back(Value(e(counter.index) * slope + offset));
  }
  return offsets;
}

Importer::Made Importer::loop(Op op) {
  auto isRegion = [&](Region &region) {
    return region.hasOneBlock() && !region.front().empty() &&
           llvm::equal(llvm::map_range(region.getArgumentTypes(), toSignless),
                       op->getOperandTypes());
  };
  if (op->getNumRegions() != 2 || !llvm::all_of(op->getRegions(), isRegion))
    return std::nullopt;
  Block &condition = op->getRegion(0).front(), &body = op->getRegion(1).front();
  Operation *returns = &body.back();
  if (!llvm::equal(returns->getOperandTypes(), body.getArgumentTypes()))
    return std::nullopt;
  // What a loop only hands on is the same in every step.
  for (auto [number, first] : llvm::enumerate(op->getOperands()))
    if (returns->getOperand(number) == body.getArgument(number)) {
      condition.getArgument(number).replaceAllUsesWith(first);
      body.getArgument(number).replaceUsesWithIf(first, [&](OpOperand &use) {
        return use.getOwner() != returns || use.getOperandNumber() != number;
      });
    }

  Operation *test = condition.back().getNumOperands() == 1
                        ? condition.back().getOperand(0).getDefiningOp()
                        : nullptr;
  auto count = test && getName(test) == "compare" && test->getNumOperands() == 2 &&
                       getCase(test, "comparison_direction") == "LT"
                   ? dyn_cast<BlockArgument>(test->getOperand(0))
                   : nullptr;
  unsigned number = count && count.getOwner() == &condition ? count.getArgNumber() : 0;
  std::optional<int64_t> first = findConstant(op->getOperand(number).getDefiningOp()),
                         end = count ? findConstant(test->getOperand(1).getDefiningOp())
                                     : std::nullopt;
  Operation *step = returns->getOperand(number).getDefiningOp();
  if (!first || !end || count.getOwner() != &condition || !step || getName(step) != "add" ||
      step->getNumOperands() != 2 || step->getOperand(0) != body.getArgument(number) ||
      findConstant(step->getOperand(1).getDefiningOp()) != 1 ||
      !getElementTypeOrSelf(count).isSignlessInteger() || getBitWidth(count.getType()) < 32 ||
      counter.index)
    return refuse(op, "is not a loop that counts up by 1 between constants, outside any other; "
                      "write it with lax.scan");

  auto index = [&](int64_t value) { return e.constant(e.getIndexType(), value); };
  auto made = scf::ForOp::create(e, index(*first), index(std::max(*first, *end)), index(1),
                                 op->getOperands());
  Block &own = *made.getBody();
  for (auto [old, fresh] : llvm::zip_equal(body.getArguments(), made.getRegionIterArgs())) {
    if (getElementTypeOrSelf(old).isUnsignedInteger())
      unsigneds.insert(fresh);
    old.replaceAllUsesWith(fresh);
  }
  own.getOperations().splice(own.end(), body.getOperations());
  e.setInsertionPointToStart(&own);
  Type type = getElementTypeOrSelf(count);
  Value position = t.toRank(arith::IndexCastOp::create(e, type, made.getInductionVar()), 0);
  Value carried = made.getRegionIterArg(number);
  carried.replaceAllUsesWith(position);
  returns->setOperand(number, carried);
  linears[position] = {1, 0};
  llvm::SaveAndRestore inLoop(counter,
                              {made.getInductionVar(), *first, std::max(*first, *end - 1)});
  if (failed(importBlock(own))) {
    hasRefused = true;
    return std::nullopt;
  }
  e.setInsertionPoint(returns);
  scf::YieldOp::create(e, returns->getOperands());
  returns->erase();
  e.setInsertionPoint(op);
  Values results(made.getResults());
  results[number] = t.toRank(e.constant(type, std::max(*first, *end)), 0);
  return results;
}

/// CHLO's scan. Its operands, its results and its body have the slices first, and then the states.
Importer::Made Importer::scan(Op op) {
  auto fields = op->getAttrOfType<DictionaryAttr>("composite_attributes");
  auto get = [&](StringRef name) { return fields ? fields.get(name) : op->getAttr(name); };
  auto counts = dyn_cast_if_present<DenseI32ArrayAttr>(get("operandSegmentSizes"));
  auto dimension = dyn_cast_if_present<IntegerAttr>(get("dimension"));
  if (!counts || counts.size() != 2 || !dimension || counts[0] < 1 || counts[1] < 1 ||
      int64_t{counts[0]} + counts[1] != op->getNumOperands() || op->getNumRegions() != 1 ||
      !op->getRegion(0).hasOneBlock() || op->getRegion(0).front().empty() ||
      op->getNumResults() < static_cast<unsigned>(counts[1]))
    return std::nullopt;
  Block &body = op->getRegion(0).front();
  int64_t axis = dimension.getValue().trySExtValue().value_or(-1);
  ValueRange init = op->getOperands().drop_front(counts[0]),
             sources = op->getOperands().take_front(counts[0]),
             stacks = op->getResults().drop_back(init.size());
  if (body.getNumArguments() != op->getNumOperands() ||
      body.back().getNumOperands() != op->getNumResults() ||
      !llvm::all_of(kernel::join(sources, stacks),
                    [&](Value own) { return areDimensions(axis, kernel::getRank(own)); }))
    return std::nullopt;
  auto getOrder = [&](Value tensor) {
    Dims order{axis};
    order.append(listOthers(axis, kernel::getRank(tensor)));
    return order;
  };
  Values inputs =
      llvm::map_to_vector(sources, [&](Value own) { return t.transpose(own, getOrder(own)); });
  SmallVector<Type> types(init.getTypes());
  for (Value stack : stacks)
    types.push_back(RankedTensorType::get(applyPermutation(getShape(stack), getOrder(stack)),
                                          toSignless(getElementTypeOrSelf(stack))));
  auto made = kernel::RecurOp::create(e, types, init, inputs,
                                      get("is_reverse") == e.getBoolAttr(true), /*heads=*/Value(),
                                      /*per_segment=*/false, /*keeps=*/false,
                                      /*replayed=*/ValueRange(), /*interval=*/IntegerAttr());
  Block &step = made.getBody().emplaceBlock();
  auto statesFirst = [&](ValueRange all) {
    return kernel::join(all.take_back(init.size()), all.drop_back(init.size()));
  };
  for (Value argument : statesFirst(body.getArguments())) {
    Value own = step.addArgument(argument.getType(), argument.getLoc());
    makeSignless(own);
    argument.replaceAllUsesWith(own);
  }
  step.getOperations().splice(step.end(), body.getOperations());
  if (failed(importBlock(step))) {
    hasRefused = true;
    return std::nullopt;
  }
  e.setInsertionPoint(&step.back());
  kernel::YieldOp::create(e, statesFirst(step.back().getOperands()));
  step.back().erase();
  e.setInsertionPoint(op);
  auto restore = [&](Value own) {
    return t.transpose(own, invertPermutationVector(getOrder(own)));
  };
  return kernel::join(llvm::map_to_vector(made.getOutputs(), restore), made.getFinals());
}

} // namespace kernelfuse::import::hlo
