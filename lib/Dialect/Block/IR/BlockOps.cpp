// The block dialect's registration and verifiers.

#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "kernelfuse/Layout/LookBackState.h"
#include "kernelfuse/Support/Hardware.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace kernelfuse::block;

#include "kernelfuse/Dialect/Block/IR/BlockDialect.cpp.inc"
#define GET_OP_CLASSES
#include "kernelfuse/Dialect/Block/IR/BlockOps.cpp.inc"

namespace kernelfuse::block {

void BlockDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "kernelfuse/Dialect/Block/IR/BlockOps.cpp.inc"
      >();
}

LogicalResult UpdateOp::verify() {
  if (!kernel::suits(getCombiner(), getValue().getType()))
    return emitOpError("needs the name of a combiner for integers");
  return success();
}

static LogicalResult verifyNeighbours(Operation *op, TypeRange types) {
  if (!llvm::isPowerOf2_64(types.size()) || !llvm::all_equal(types) ||
      !types[0].isIntOrIndexOrFloat())
    return op->emitOpError("needs a power of two of scalars, all of one type");
  return success();
}

LogicalResult LoadOp::verify() { return verifyNeighbours(*this, getValues().getTypes()); }
LogicalResult StoreOp::verify() { return verifyNeighbours(*this, getValues().getTypes()); }

/// Checks that the op takes and gives the stated numbers of the combiner's states.
static LogicalResult verifyStates(Operation *op, SymbolTableCollection &symbols,
                                  FlatSymbolRefAttr name, TypeRange taken, unsigned takes,
                                  unsigned gives) {
  auto combiner = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(op, name);
  auto isStates = [&](TypeRange types, unsigned count) {
    SmallVector<Type> wanted;
    for (unsigned i = 0; i < count; ++i)
      llvm::append_range(wanted, combiner.getResultTypes());
    return types == TypeRange(wanted);
  };
  if (!combiner || taken.empty() || !isStates(combiner.getArgumentTypes(), 2) ||
      !isStates(taken, takes) || !isStates(op->getResultTypes(), gives))
    return op->emitOpError() << "needs " << name << " to be a combiner of its states";
  return success();
}

static LogicalResult verifyLanes(Operation *op, uint64_t lanes, uint64_t stride) {
  if (!llvm::isPowerOf2_64(lanes * stride) || lanes * stride > warpLanes)
    return op->emitOpError("needs its lanes to divide a warp evenly");
  return success();
}

LogicalResult WarpScanOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return success(
      succeeded(verifyLanes(*this, getLanes(), getStride())) &&
      succeeded(verifyStates(*this, symbols, getCombinerAttr(), getState().getTypes(), 1, 1)));
}

LogicalResult ScanOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getLevels() < 1 || getLevels() > maxLevels)
    return emitOpError() << "needs from 1 to " << maxLevels << " levels";
  return success(succeeded(verifyLanes(*this, 1, getStride())) &&
                 succeeded(verifyLanes(*this, getWarps(), 1)) &&
                 succeeded(verifyLanes(*this, getGroup(), 1)) &&
                 succeeded(verifyStates(*this, symbols, getCombinerAttr(), getStates().getTypes(),
                                        getColumns(), 2 * getColumns())));
}

} // namespace kernelfuse::block
