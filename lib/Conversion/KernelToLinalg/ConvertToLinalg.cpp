// kernel-convert-to-linalg: writes kernel ops as linalg and scf on tensors, for any other target.

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/CloneBody.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELCONVERTTOLINALG
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::kernel {
namespace {

class Converter {
public:
  explicit Converter(Block &entry) : e(entry.getParentOp()->getLoc(), &entry), t(e) {}
  void convert(Block &block);
  /// Whether it has left ops that are there only for their sizes.
  bool hasSizers = false;

private:
  Values convert(MapOp op);
  Values convert(IotaOp op);
  Values convert(ReduceOp op);
  Values convert(GatherOp op);
  Values convert(ScatterOp op);
  Values convert(RecurOp op);
  void convert(Operation *op);

  /// The sizes to which the operands broadcast, as `shape` states them.
  MixedSizes getSizes(ValueRange operands, ArrayRef<int64_t> shape);
  AffineMap getIndexing(Value operand, ArrayRef<OpFoldResult> sizes);
  Values createGeneric(ValueRange inputs, ValueRange outputs, ArrayRef<OpFoldResult> sizes,
                       ArrayRef<int64_t> reduced, BodyBuilder compute);
  Value createEmpty(ArrayRef<OpFoldResult> sizes, Type element) {
    return tensor::EmptyOp::create(e, sizes, element);
  }
  /// The element of a tensor or a scalar that broadcasts to these indices.
  Value read(Value operand, ValueRange indices);
  Int toIndex(Value integer) {
    return e(getValueOrCreateCastToIndexLike(e, e.getLoc(), e.getIndexType(), integer));
  }
  Int index(int64_t value) { return e.constant(e.getIndexType(), value); }

  Emitter e;
  Tensors t;
};
} // namespace

MixedSizes Converter::getSizes(ValueRange operands, ArrayRef<int64_t> shape) {
  MixedSizes sizes(shape.size(), e.getIndexAttr(1));
  for (Value operand : operands)
    for (MixedSizes its = t.getSizes(operand);
         auto [size, own] : llvm::zip(llvm::reverse(sizes), llvm::reverse(its)))
      size = isOneInteger(size) || (isa<Attribute>(own) && !isOneInteger(own)) ? own : size;
  for (auto [size, stated] : llvm::zip_equal(sizes, shape))
    size = ShapedType::isStatic(stated) ? e.getIndexAttr(stated) : size;
  return sizes;
}

AffineMap Converter::getIndexing(Value operand, ArrayRef<OpFoldResult> sizes) {
  Exprs indices;
  size_t d = sizes.size() - getRank(operand);
  for (int64_t stated : getShape(operand.getType())) {
    indices.push_back(stated == 1 && !isOneInteger(sizes[d]) ? e.getAffineConstantExpr(0)
                                                             : e.getAffineDimExpr(d));
    ++d;
  }
  return AffineMap::get(sizes.size(), 0, indices, e.getContext());
}

/// The outputs lack the reduced dimensions.
Values Converter::createGeneric(ValueRange inputs, ValueRange outputs, ArrayRef<OpFoldResult> sizes,
                                ArrayRef<int64_t> reduced, BodyBuilder compute) {
  SmallVector<AffineMap> maps =
      llvm::map_to_vector(inputs, [&](Value input) { return getIndexing(input, sizes); });
  SmallVector<utils::IteratorType> loops(sizes.size(), utils::IteratorType::parallel);
  for (int64_t axis : reduced)
    loops[axis] = utils::IteratorType::reduction;
  maps.append(outputs.size(), e.getMultiDimIdentityMap(sizes.size()).dropResults(reduced));
  auto body = [&](OpBuilder &, Location, ValueRange x) { linalg::YieldOp::create(e, compute(x)); };
  return linalg::GenericOp::create(e, outputs.getTypes(), inputs, outputs, maps, loops, body)
      .getResults();
}

Value Converter::read(Value operand, ValueRange indices) {
  if (!isa<TensorType>(operand.getType()))
    return operand;
  Values own(indices.take_back(getRank(operand)));
  for (auto [place, stated] : llvm::zip_equal(own, getShape(operand.getType())))
    place = stated == 1 ? index(0) : place;
  return tensor::ExtractOp::create(e, operand, own);
}

Values Converter::convert(MapOp op) {
  MixedSizes sizes = getSizes(op.getInputs(), getShape(op.getType(0)));
  Values outputs = llvm::map_to_vector(getElementTypes(op.getResults()),
                                       [&](Type element) { return createEmpty(sizes, element); });
  return createGeneric(op.getInputs(), outputs, sizes, {}, [&](ValueRange x) {
    return cloneBody(e, op.getBody().front(), x.drop_back(outputs.size()));
  });
}

Values Converter::convert(IotaOp op) {
  MixedSizes sizes = getSizes(op.getInput(), op.getType().getShape());
  Type element = op.getType().getElementType();
  return createGeneric({}, createEmpty(sizes, element), sizes, {}, [&](ValueRange) {
    return Values{getValueOrCreateCastToIndexLike(e, e.getLoc(), element,
                                                  linalg::IndexOp::create(e, op.getAxis()))};
  });
}

Values Converter::convert(ReduceOp op) {
  Value all = t.getCommon(op.getInputs());
  SmallVector<int64_t> axes(op.getAxes());
  llvm::sort(axes);
  MixedSizes sizes = t.getSizes(all), kept = sizes;
  for (int64_t axis : llvm::reverse(axes))
    kept.erase(kept.begin() + axis);
  Values firsts;
  for (auto [number, type] : llvm::enumerate(getElementTypes(op.getResults()))) {
    Value first = op.getInit().empty()
                      ? e.constant(getIdentity(*op.getCombiner(), type))
                      : t.dropUnits(t.toRank(op.getInit()[number], getRank(all)), axes);
    firsts.push_back(createGeneric(first, createEmpty(kept, type), kept, {}, [](ValueRange x) {
                       return Values{x[0]};
                     }).front());
  }
  Values totals = createGeneric(op.getInputs(), firsts, sizes, axes, [&](ValueRange x) {
    return llvm::map_to_vector(llvm::seq(firsts.size()), [&](size_t i) {
      return buildNamedCombiner(e, e.getLoc(), *op.getCombiner(), x[firsts.size() + i], x[i]);
    });
  });
  return llvm::map_to_vector(totals, [&](Value total) { return t.addUnits(total, axes); });
}

Values Converter::convert(GatherOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  int64_t rank = op.getType().getRank(), place = axis + rank - getRank(op.getSource());
  MixedSizes own = t.getSizes(op.getSource());
  Int length = t.toIndex(std::exchange(own[axis], e.getIndexAttr(1)));
  Type element = op.getType().getElementType();
  MixedSizes sizes =
      getSizes({createEmpty(own, element), op.getIndices()}, op.getType().getShape());
  return createGeneric(op.getIndices(), createEmpty(sizes, element), sizes, {}, [&](ValueRange x) {
    Values indices = llvm::map_to_vector(
        llvm::seq(rank), [&](int64_t d) -> Value { return linalg::IndexOp::create(e, d); });
    indices[place] = toIndex(x[0]);
    return e.ifElse(
        e(indices[place]).isBelow(length), [&] { return Values{read(op.getSource(), indices)}; },
        [&] { return op.getFill() ? Values{op.getFill()} : e.zeros(element); });
  });
}

Values Converter::convert(ScatterOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  MixedSizes sizes = t.getSizes(op.getBase());
  Int length = t.toIndex(sizes[axis]);
  sizes[axis] = getSizes({op.getValues(), op.getIndices()},
                         SmallVector<int64_t>(sizes.size(), ShapedType::kDynamic))[axis];
  Values indices;
  std::function<Values(Value)> nest = [&](Value base) {
    if (indices.size() < sizes.size())
      return e.loop(index(0), t.toIndex(sizes[indices.size()]), 1, base,
                    [&](Int i, ValueRange carried) {
                      indices.push_back(i);
                      return nest(carried.front());
                    });
    Value value = read(op.getValues(), indices);
    indices[axis] = toIndex(read(op.getIndices(), indices));
    auto put = [&] {
      if (op.getCombiner())
        value = buildNamedCombiner(e, e.getLoc(), *op.getCombiner(),
                                   tensor::ExtractOp::create(e, base, indices), value);
      return Values{tensor::InsertOp::create(e, value, base, indices)};
    };
    return e.ifElse(e(indices[axis]).isBelow(length), put, [&] { return Values{base}; });
  };
  return nest(op.getBase());
}

Values Converter::convert(RecurOp op) {
  convert(op.getStep());
  e.setInsertionPoint(op);
  e.setLoc(op.getLoc());
  OpFoldResult length = t.getSizes(op.getInputs().front()).front();
  size_t count = op.getInit().size();
  auto conform = [&](ValueRange values, TypeRange types) {
    return llvm::map_to_vector(llvm::zip_equal(values, types), [&](auto pair) {
      return t.cast(std::get<0>(pair), getShape(std::get<1>(pair)));
    });
  };
  Values carried = conform(op.getInit(), op.getStates().getTypes()), slices(op.getYielded());
  if (!llvm::all_of(slices, [](Value slice) {
        return ShapedType::isStaticShape(getShape(slice.getType()));
      })) {
    // A copy of the step before the loop tells the sizes of its outputs.
    hasSizers = true;
    Values arguments = carried;
    for (Value input : op.getInputs())
      arguments.push_back(
          createEmpty(ArrayRef(t.getSizes(input)).drop_front(), getElementTypeOrSelf(input)));
    arguments = conform(arguments, op.getStep().getArgumentTypes());
    IRMapping mapping;
    mapping.map(op.getStep().getArguments(), arguments);
    for (Operation &inner : op.getStep().without_terminator())
      if (inner.getNumResults() > 0)
        e.clone(inner, mapping);
    for (Value &slice : slices)
      slice = mapping.lookupOrDefault(slice);
  }
  for (Value slice : slices) {
    MixedSizes sizes = t.getSizes(slice);
    sizes.insert(sizes.begin(), length);
    carried.push_back(createEmpty(sizes, getElementTypeOrSelf(slice)));
  }

  return e.loop(index(0), t.toIndex(length), 1, carried, [&](Int turn, ValueRange before) {
    Value step = op.getReverse() ? t.toIndex(length) - 1 - turn : turn;
    auto getRow = [&](Value stack) {
      MixedSizes sizes = t.getSizes(stack), offsets(sizes.size(), e.getIndexAttr(0));
      sizes.front() = e.getIndexAttr(1);
      offsets.front() = step;
      return std::tuple(offsets, sizes, MixedSizes(sizes.size(), e.getIndexAttr(1)));
    };
    Values arguments(before.take_front(count));
    for (Value input : op.getInputs()) {
      auto [offsets, sizes, strides] = getRow(input);
      arguments.push_back(
          t.dropUnits(tensor::ExtractSliceOp::create(e, input, offsets, sizes, strides), 0));
    }
    Values after = cloneBody(e, op.getStep(), conform(arguments, op.getStep().getArgumentTypes()));
    for (auto [stack, slice] :
         llvm::zip_equal(before.drop_front(count), MutableArrayRef(after).drop_front(count))) {
      auto [offsets, sizes, strides] = getRow(stack);
      slice = tensor::InsertSliceOp::create(
          e, t.cast(t.addUnits(slice, 0), decomposeMixedValues(sizes).first), stack, offsets, sizes,
          strides);
    }
    // Bufferization needs each state to stay in its own buffer, which no other next state may read.
    auto copy = [&](Value from, Value to) {
      return linalg::CopyOp::create(e, from, to).getResult(0);
    };
    for (Value &next : MutableArrayRef(after).take_front(count))
      if (!next.getDefiningOp<linalg::GenericOp>())
        next = copy(next, createEmpty(t.getSizes(next), getElementTypeOrSelf(next)));
    for (auto [next, state] : llvm::zip(after, before.take_front(count)))
      next = copy(next, state);
    return after;
  });
}

void Converter::convert(Operation *op) {
  e.setInsertionPoint(op);
  e.setLoc(op->getLoc());
  Values made = llvm::TypeSwitch<Operation *, Values>(op)
                    .Case<MapOp, IotaOp, ReduceOp, GatherOp, ScatterOp, RecurOp>(
                        [&](auto own) { return convert(own); });
  e.setInsertionPoint(op);
  for (auto [result, value] : llvm::zip_equal(op->getResults(), made))
    result.replaceAllUsesWith(t.cast(value, getShape(result.getType())));
  op->erase();
}

static bool isOurs(Operation *op) { return isa_and_present<KernelDialect>(op->getDialect()); }

void Converter::convert(Block &block) {
  // What takes an op's place lies after the op before it, and may be ours again.
  for (Block::iterator next = block.begin(); next != block.end();) {
    Operation *op = &*next++;
    if (!isOurs(op) || isa<YieldOp>(op)) {
      if (!op->hasTrait<OpTrait::IsIsolatedFromAbove>())
        for (Region &region : op->getRegions())
          llvm::for_each(region, [&](Block &inner) { convert(inner); });
      continue;
    }
    Operation *before = op->getPrevNode();
    if (!expandToBasics(t, op))
      convert(op);
    next = before ? std::next(before->getIterator()) : block.begin();
  }
}

/// Upstream's division traps where ours gives an unspecified value.
static void guardDivisions(Operation *root) {
  root->walk([](Operation *op) {
    if (!isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::FloorDivSIOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
      return;
    Emitter e(op->getLoc(), op->getBlock());
    e.setInsertionPoint(op);
    Int left = e(op->getOperand(0)), right = e(op->getOperand(1));
    Type type = op->getResult(0).getType();
    Int traps = right.equals(0);
    if (!isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
      traps = (right.equals(-1) & left.equals(e.constant(IntegerAttr::get(
                                      type, APInt::getSignedMinValue(getBitWidth(type)))))) |
              traps;
    op->setOperand(1, e.select(traps, e.constant(type, 1), right));
  });
}

namespace {
struct ConvertToLinalg : impl::KernelConvertToLinalgBase<ConvertToLinalg> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    tensor::registerInferTypeOpInterfaceExternalModels(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SetVector<func::FuncOp> deriving;
    module.walk([&](Operation *op) {
      if (isa<VjpOp, JvpOp>(op))
        deriving.insert(op->getParentOfType<func::FuncOp>());
    });
    if (!deriving.empty() && failed(expandPrograms(module, deriving.getArrayRef())))
      return signalPassFailure();
    module.walk([](StopGradientOp stop) {
      stop.replaceAllUsesWith(stop.getInput());
      stop.erase();
    });
    module.walk([](Operation *op) {
      if (isa<MapOp, ScanOp, ReduceOp>(op))
        guardDivisions(op);
    });
    SmallVector<func::FuncOp> functions;
    module.walk([&](func::FuncOp function) { functions.push_back(function); });
    for (func::FuncOp function : functions)
      convertFunction(function);
    dropKernelAttributes(module);
  }

  void convertFunction(func::FuncOp function) {
    if (function.isExternal())
      return;
    Converter converter(function.front());
    for (Block &block : function)
      converter.convert(block);
    RewritePatternSet patterns(&getContext());
    memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
    memref::populateResolveShapedTypeResultDimsPatterns(patterns);
    tensor::DimOp::getCanonicalizationPatterns(patterns, &getContext());
    scf::populateSCFForLoopCanonicalizationPatterns(patterns);
    if (converter.hasSizers)
      std::ignore = applyPatternsGreedily(function, std::move(patterns));
  }
};
} // namespace

} // namespace kernelfuse::kernel
