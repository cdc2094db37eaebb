// The plan dialect's registration and verifiers.

#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"

#include "kernelfuse/Dialect/Plan/IR/Accesses.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Layout/LookBackState.h"
#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace kernelfuse::plan;

#include "kernelfuse/Dialect/Plan/IR/PlanDialect.cpp.inc"
#include "kernelfuse/Dialect/Plan/IR/PlanEnums.cpp.inc"
#include "kernelfuse/Dialect/Plan/IR/PlanInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "kernelfuse/Dialect/Plan/IR/PlanAttributes.cpp.inc"
#define GET_OP_CLASSES
#include "kernelfuse/Dialect/Plan/IR/PlanOps.cpp.inc"

namespace kernelfuse::plan {

void PlanDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "kernelfuse/Dialect/Plan/IR/PlanAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "kernelfuse/Dialect/Plan/IR/PlanOps.cpp.inc"
      >();
}

std::string getName(ScheduleKind kind) {
  return kind == ScheduleKind::LookBack ? "look-back" : stringifyScheduleKind(kind).str();
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    // In a plan, no op has both a result and an effect. Calls are pure, though upstream cannot
    // know.
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
}

SmallVector<Value> getParameters(FusedOp fused) {
  SetVector<Value> used = getUsedValues(fused);
  SmallVector<Value> parameters;
  for (int64_t bytes : {8, 4, 2, 1})
    for (Value value : used)
      if (getByteSize(value.getType()) == bytes && !matchPattern(value, m_Constant()))
        parameters.push_back(value);
  return parameters;
}

int64_t getParameterBytes(FusedOp fused) {
  return ParameterLayout(TypeRange(ValueRange(getParameters(fused)))).getBytes();
}

LogicalResult TileAttr::verify(function_ref<InFlightDiagnostic()> emitError, Tile tile) {
  return tile.verify(emitError);
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError, ScheduleKind kind,
                                   TileAttr attribute, int, int, int group, int levels, bool, bool,
                                   bool, int, int grid) {
  Tile tile = attribute.getValue();
  if (kind != ScheduleKind::Row && tile.blocks * tile.repeats > 1)
    return emitError() << "only the row schedule has clusters and repeats";
  if (kind == ScheduleKind::LookBack &&
      (tile.lanes * tile.columnLanes * tile.warps != tile.threads || !llvm::isPowerOf2_32(group) ||
       group > warpLanes || group < getLeastGroup(tile.getLines())))
    return emitError() << "a look-back needs all threads to share the tile's lines, and a group "
                          "with which those lines fill whole warps";
  if (grid < 0 || (grid > 0 && kind != ScheduleKind::LookBack))
    return emitError() << "only a look-back has a grid, which is positive";
  if (levels < 1 || levels > maxLevels)
    return emitError() << "a look-back has from 1 to " << maxLevels << " levels of groups";
  return success();
}

LogicalResult CpuTileAttr::verify(function_ref<InFlightDiagnostic()> emitError, int lanes,
                                  int width, ArrayRef<int64_t> extents, int64_t task, int,
                                  int64_t chunk) {
  if (lanes < -1 || lanes >= std::ssize(extents) || width < 1 || !llvm::isPowerOf2_32(width) ||
      (lanes < 0) != (width == 1) || task < 1 || chunk < 1 ||
      llvm::any_of(extents, [](int64_t extent) { return extent < 0; }))
    return emitError()
           << "a CPU's tile has lanes along one of its dimensions and a width that is a "
              "power of two, or lanes = -1 and width = 1, and no negative numbers";
  return success();
}

LogicalResult ProgramOp::verify() {
  if (getAliases().size() != getSignature().getNumInputs())
    return emitOpError("needs one entry of aliases for each argument");
  return success();
}

LogicalResult BatchOp::verifyRegions() {
  TypeRange types = getBody()->getArgumentTypes();
  bool agree = getValues().size() == types.size() * getMembers();
  for (auto [i, value] : llvm::enumerate(getValues()))
    agree = agree && value.getType() == types[i % types.size()];
  if (!agree)
    return emitOpError("needs a value for each argument of its body, for each member");
  if (llvm::count_if(*getBody(), [](Operation &op) { return isa<FusedOp, DispatchOp>(op); }) != 1)
    return emitOpError("needs one fused region or one dispatch");
  return success();
}

unsigned LaunchOp::getTableMembers() {
  auto batch = (*this)->getParentOfType<BatchOp>();
  return batch ? batch.getMembers() : !getRow().empty();
}

SmallVector<Type> LaunchOp::getKernelParameterTypes() {
  SmallVector<Type> types(getTableMembers() > 0, getGrid().getType());
  llvm::append_range(types, getParameters().getTypes());
  return types;
}

bool FusedOp::foldsInLanes() { return getSerial().empty() && !getOps<FoldOp>().empty(); }

bool FusedOp::isLoop() { return !getOps<CarryOp>().empty(); }

bool FusedOp::hasCounts() {
  return llvm::any_of(getOps<ScanOp>(), std::mem_fn(&ScanOp::getCounts));
}

void FusedOp::build(OpBuilder &builder, OperationState &state, ValueRange sizes,
                    ArrayRef<int64_t> axes, StringRef reason) {
  build(builder, state, sizes, axes, /*state=*/Value(), /*block=*/Value(), /*table=*/false,
        ScheduleAttr(), reason.empty() ? nullptr : builder.getStringAttr(reason),
        /*serial=*/ArrayRef<int64_t>(), /*distributed=*/false, /*reciprocals=*/ValueRange(),
        /*near=*/false, LayoutAttr(), /*form=*/nullptr, CpuTileAttr());
  state.regions.front()->emplaceBlock();
}

LogicalResult FusedOp::verify() {
  auto isDimension = [&](int64_t axis) { return axis >= 0 && axis < std::ssize(getSizes()); };
  if (getAxes().empty() || !llvm::all_of(getAxes(), isDimension) ||
      std::adjacent_find(getAxes().begin(), getAxes().end(), std::greater_equal<>()) !=
          getAxes().end())
    return emitOpError("needs at least one axis, and its axes must be its dimensions in order");
  int64_t first = getDistributed(), end = first + std::ssize(getSerial());
  if (!llvm::equal(getSerial(), llvm::seq(first, end)) || getAxes().front() < end ||
      (getDistributed() && getSerial().empty()))
    return emitOpError("needs its parts and then its serial dimensions to come before its axes");
  if (!getReciprocals().empty() && getReciprocals().size() != getSizes().size())
    return emitOpError("needs one reciprocal for each size, or none");
  if (getLayout() && (!isLoop() || getLayout()->getSpread().size() != getSizes().size()))
    return emitOpError("has a layout, so it must be a loop of as many dimensions");
  if (CpuTileAttr tile = getCpuTileAttr())
    return tile.getExtents().size() == getSizes().size() && getSerial().empty() &&
                   (tile.getLevel() >= 0) == static_cast<bool>(getState())
               ? success()
               : emitOpError("has a cpu_tile, so it needs as many dimensions, none of them serial, "
                             "and a state if, and only if, that has a level");
  if (isLoop())
    return getSchedule() ? emitOpError("is a loop, so it has a layout and no schedule") : success();
  bool looksBack = getSchedule() && getSchedule()->getKind() == ScheduleKind::LookBack;
  if (looksBack != static_cast<bool>(getState()))
    return emitOpError("must have a state if, and only if, its schedule is look_back");
  return success();
}

static size_t getRank(Operation *op) { return cast<FusedOp>(op->getParentOp()).getSizes().size(); }

/// Whether the tile, and the strides as far as they are constants, allow the view's mode.
static bool allowsMode(FusedOp fused, Tile tile, const View &view, bool loads) {
  auto isContiguous = [&](size_t d) { return matchPattern(view.strides[d].get(), m_One()); };
  bool hasRows = isContiguous(view.strides.size() - 1);
  int shift = view.access.getShift(), width = view.access.getWidth();
  if (!llvm::isPowerOf2_32(width) || width * getByteSize(view.element) > vectorBytes || shift < 0 ||
      shift >= width ||
      ((shift > 0) != view.hasMode(AccessMode::Shifted) && !view.hasMode(AccessMode::Covered)))
    return false;
  switch (view.access.getMode()) {
  case AccessMode::Vector:
    return tile.movesRows() && (hasRows || view.component);
  case AccessMode::Shifted:
    return tile.movesRows() && hasRows && loads && width <= (tile.across ? tile.columns : tile.run);
  case AccessMode::Covered: {
    APInt step;
    return tile.movesRows() && loads && width == (tile.across ? tile.columns : tile.run) &&
           matchPattern(view.strides.getAsOperandRange().back(), m_ConstantInt(&step)) &&
           step.isStrictlyPositive() && step.sle(width);
  }
  case AccessMode::Peeled:
    return tile.peeled && hasRows && view.bounds.empty();
  case AccessMode::Staged:
    return tile.staged && hasRows && isStaged(fused, view);
  case AccessMode::Transposed:
    return (tile.vector || (tile.turns() && loads)) && tile.across && fused.getAxes().size() == 1 &&
           isContiguous(fused.getAxes().front()) && tile.run % width == 0 &&
           llvm::none_of(view.bounds, [&](WithinOp bound) {
             return !tile.vector || bound.getDimension() == fused.getAxes().front();
           });
  case AccessMode::Single:
    return width == 1;
  }
  llvm_unreachable("every mode is handled");
}

static LogicalResult verifyView(Operation *op) {
  View view = *getView(op);
  if (view.strides.size() != getRank(op))
    return op->emitOpError("needs one stride for each dimension of its region");
  if (llvm::is_contained(view.bounds, WithinOp()))
    return op->emitOpError("needs bounds that are results of plan.within");
  auto fused = cast<FusedOp>(op->getParentOp());
  if (view.access && view.access.getAlong() >= 0)
    return fused.getLayout() && std::cmp_less(view.access.getAlong(), view.strides.size()) &&
                   (view.access.getWidth() == 1 ||
                    matchPattern(view.strides[view.access.getAlong()].get(), m_One()))
               ? success()
               : op->emitOpError()
                     << "has " << view.access << ", which its strides or its loop do not allow";
  if (view.access && (!fused.getSchedule() ||
                      !allowsMode(fused, fused.getSchedule()->getTile(), view, isLoad(op))))
    return op->emitOpError() << "has " << view.access
                             << ", which its strides or its region's tile do not allow";
  return success();
}

LogicalResult LoadOp::verify() { return verifyView(*this); }
LogicalResult StoreOp::verify() {
  auto total = getValue().getDefiningOp<TotalOp>();
  bool fitsBins = total && total.getPartial() && total.getSums() &&
                  total.getDimensions().size() == 1 && getValue().getType().isF32();
  if (getBins() && !fitsBins)
    return emitOpError("has bins, so it needs a partial sum of f32 along one dimension");
  return verifyView(*this);
}

static LogicalResult verifyDimension(Operation *op) {
  return getIndexedDimension(op) < getRank(op)
             ? success()
             : op->emitOpError("names no dimension of its region");
}

LogicalResult IndexOp::verify() { return verifyDimension(*this); }
LogicalResult WithinOp::verify() { return verifyDimension(*this); }

static LogicalResult verifyState(Operation *op, ValueRange inputs, ValueRange first) {
  if (inputs.empty() || inputs.getTypes() != op->getResultTypes() ||
      (!first.empty() && first.getTypes() != inputs.getTypes()))
    return op->emitOpError("needs operands, results and a first state of the same types");
  return success();
}

LogicalResult ScanOp::verify() {
  if (getExclusive() && getInit().empty())
    return emitOpError("is exclusive, so it needs init");
  return verifyState(*this, getInputs(), getInit());
}

LogicalResult ReduceOp::verify() { return verifyState(*this, getInputs(), getIdentity()); }

LogicalResult FoldOp::verify() {
  auto fused = cast<FusedOp>((*this)->getParentOp());
  APInt size;
  if (fused.getSerial().empty() &&
      (fused.getAxes().back() + 1 == std::ssize(fused.getSizes()) ||
       !matchPattern(fused.getSizes().back(), m_ConstantInt(&size)) || !size.isPowerOf2()))
    return emitOpError("needs a region with serial dimensions, or with a last dimension that is no "
                       "axis and whose size is a power of two");
  return verifyState(*this, getInputs(), getIdentity());
}

static LogicalResult verifyCallee(Operation *op, SymbolTableCollection &symbols,
                                  FlatSymbolRefAttr name, TypeRange takes, TypeRange gives) {
  auto callee = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(op, name);
  if (!callee || TypeRange(callee.getArgumentTypes()) != takes ||
      TypeRange(callee.getResultTypes()) != gives)
    return op->emitOpError() << "needs " << name << " to be a function of type "
                             << FunctionType::get(op->getContext(), takes, gives);
  return success();
}

static LogicalResult verifyCombiner(Operation *op, SymbolTableCollection &symbols,
                                    FlatSymbolRefAttr name) {
  SmallVector<Type> pair(op->getResultTypes());
  llvm::append_range(pair, op->getResultTypes());
  return verifyCallee(op, symbols, name, pair, op->getResultTypes());
}

LogicalResult ScanOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCombiner(*this, symbols, getCombinerAttr());
}

LogicalResult ReduceOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCombiner(*this, symbols, getCombinerAttr());
}

LogicalResult FoldOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCombiner(*this, symbols, getCombinerAttr());
}

LogicalResult TotalOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCombiner(*this, symbols, getCombinerAttr());
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(*this, getKernelAttr());
  if (kernel && kernel->hasAttr(taskAttrName))
    return success();
  // Lowering turns index into i64, so parameters are compared by size.
  auto isSameSize = [](Type one, Type other) { return getByteSize(one) == getByteSize(other); };
  if (!kernel || !kernel->hasAttr(kernelAttrName) ||
      !std::ranges::equal(kernel.getArgumentTypes(), getKernelParameterTypes(), isSameSize))
    return emitOpError() << "needs " << getKernelAttr() << " to be a kernel with these parameters";
  return success();
}

} // namespace kernelfuse::plan
