// StableHLO's reductions, the windows that are scans, and the products that are reductions.

#include "Importer.h"

#include "../Import.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using kernelfuse::kernel::getRank;

namespace kernelfuse::import::hlo {

struct Importer::Combining {
  Values inputs;
  /// Empty if it is the named combiner's identity.
  Values init;
  kernel::CombinerAttr name;
  /// Empty if there is a name.
  std::unique_ptr<Region> body = std::make_unique<Region>();
};

static bool isUnsigned(Value value) { return getElementTypeOrSelf(value).isUnsignedInteger(); }

static bool isElement(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 0 &&
         kernel::isElementType(toSignless(tensor.getElementType()));
}

/// The combiner that the body is, if it is one op on its two arguments.
std::optional<kernel::Combiner> Importer::findName(Region &body) {
  Block &block = body.front();
  Operation *op = &block.front();
  if (!llvm::hasNItems(block, 2) || block.getNumArguments() != 2 || op->getNumResults() != 1 ||
      !llvm::equal(block.back().getOperands(), op->getResults()) ||
      !llvm::all_of(kernel::join(block.getArguments(), op->getResults()),
                    [](Value own) { return isElement(own.getType()); }) ||
      !std::ranges::is_permutation(Values(op->getOperands()), Values(block.getArguments())))
    return std::nullopt;
  Block scratch;
  for (BlockArgument argument : block.getArguments())
    scratch.addArgument(toSignless(getElementTypeOrSelf(argument)), op->getLoc());
  Emitter own(op->getLoc(), &scratch);
  Value made = emitScalar(own, op, scratch.getArguments(), isUnsigned(block.getArgument(0)));
  return made && made.getDefiningOp() && llvm::hasSingleElement(scratch)
             ? kernel::findNamedCombiner(made.getDefiningOp())
             : std::nullopt;
}

std::optional<Importer::Combining> Importer::readCombining(Op op) {
  size_t count = op->getNumResults();
  if (op->getNumOperands() != 2 * count || op->getNumRegions() != 1 ||
      !op->getRegion(0).hasOneBlock() || op->getRegion(0).front().empty())
    return std::nullopt;
  Block &block = op->getRegion(0).front();
  Combining made{op->getOperands().take_front(count)};
  ValueRange init = op->getOperands().drop_front(count);
  auto isState = [&](TypeRange types) {
    return llvm::equal(llvm::map_range(types, toSignless), init.getTypes());
  };
  if (!llvm::all_equal(llvm::map_to_vector(made.inputs, getShape)) ||
      !llvm::all_of(init.getTypes(), isElement) ||
      kernel::getElementTypes(made.inputs) != kernel::getElementTypes(init) ||
      block.getNumArguments() != 2 * count ||
      !isState(ValueRange(block.getArguments().take_front(count))) ||
      !isState(ValueRange(block.getArguments().take_back(count))) ||
      !isState(block.back().getOperandTypes()))
    return std::nullopt;
  auto findScalar = [&](Value tensor) -> Value {
    DenseElementsAttr value;
    return matchPattern(tensor, m_Constant(&value)) && getRank(tensor) == 0
               ? Value(e.constant(value.getSplatValue<TypedAttr>()))
               : Value();
  };
  for (Value first : init) {
    Value scalar = findScalar(first);
    made.init.push_back(scalar ? scalar : t.toRank(first, getRank(made.inputs.front())));
  }
  if (std::optional<kernel::Combiner> name = findName(op->getRegion(0))) {
    made.name = kernel::CombinerAttr::get(e.getContext(), *name);
    if (made.init.front() == e.constant(kernel::getIdentity(*name, getElementTypeOrSelf(init[0]))))
      made.init.clear();
    return made;
  }

  bool isKnown = true;
  auto compute = [&](ValueRange x) {
    IRMapping scalars;
    scalars.map(block.getArguments(), x);
    auto lookUp = [&](Value tensor) {
      Value scalar = scalars.contains(tensor) ? scalars.lookup(tensor) : findScalar(tensor);
      isKnown &= scalar != nullptr;
      return scalar;
    };
    for (Operation &inner : llvm::drop_end(block)) {
      Values operands = llvm::map_to_vector(inner.getOperands(), lookUp);
      isKnown &= inner.getNumResults() == 1 && isElement(inner.getResult(0).getType());
      Value scalar;
      if (isKnown && getName(&inner) == "constant")
        scalar = findScalar(constant(&inner).value_or(made.inputs).front());
      else if (isKnown && operands.size() == 1 &&
               llvm::is_contained({"broadcast_in_dim", "reshape"}, getName(&inner)))
        scalar = operands.front();
      else if (isKnown && !operands.empty())
        scalar =
            emitScalar(e, &inner, operands,
                       isUnsigned(inner.getOperand(0)) || unsigneds.contains(inner.getOperand(0)));
      isKnown = scalar && scalar.getType() == toSignless(getElementTypeOrSelf(inner.getResult(0)));
      if (!isKnown)
        return Values();
      scalars.map(inner.getResult(0), scalar);
    }
    Values yielded = llvm::map_to_vector(block.back().getOperands(), lookUp);
    return isKnown ? yielded : Values();
  };
  kernel::buildBody(e, e.getLoc(), *made.body, kernel::getElementTypes(op->getOperands()), compute);
  if (!isKnown)
    return refuse(
        op,
        "has a body that is not supported; use elementwise ops on its arguments and on constants");
  kernel::eraseUnused(made.body->front());
  return made;
}

/// The specification leaves the grouping open, so a body needs no check of its associativity.
Importer::Made Importer::reduce(Op op) {
  std::optional<Combining> how = readCombining(op);
  Dims axes = getIntegers(op, "dimensions");
  if (!how || !areDimensions(axes, getRank(op->getOperand(0))))
    return std::nullopt;
  llvm::sort(axes);
  // A body need not commute, so it runs along one axis.
  if (axes.empty() || (!how->name && axes.size() > 1)) {
    int64_t rank = getRank(op->getOperand(0)) - std::ssize(axes);
    Dims order = listOthers(axes, getRank(op->getOperand(0)));
    order.append(axes);
    for (Value &input : how->inputs)
      input = axes.empty() ? t.addUnits(input, rank)
                           : t.merge(t.transpose(input, order),
                                     llvm::to_vector(llvm::seq(rank, getRank(input))));
    for (Value &first : how->init)
      first = isa<TensorType>(first.getType()) ? reshape(first, Dims(rank + 1, 1)) : first;
    axes = {rank};
  }
  Dims shape(getShape(how->inputs.front()));
  for (int64_t axis : axes)
    shape[axis] = 1;
  auto types = llvm::map_to_vector(how->inputs, [&](Value input) -> Type {
    return RankedTensorType::get(shape, getElementTypeOrSelf(input));
  });
  auto made = kernel::ReduceOp::create(e, types, how->name, how->inputs, axes, how->init,
                                       /*associative=*/!how->name);
  made.getBody().takeBody(*how->body);
  return llvm::map_to_vector(made.getOutputs(),
                             [&](Value total) { return t.dropUnits(total, axes); });
}

Importer::Made Importer::reduceWindow(Op op) {
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  Dims window = getIntegers(op, "window_dimensions"),
       padding = getIntegers(op, "padding", 2 * shape.size());
  bool isScan =
      !shape.empty() && window.size() == shape.size() && padding.size() == 2 * shape.size();
  for (StringRef name : {"window_strides", "base_dilations", "window_dilations"})
    isScan &= llvm::all_of(getIntegers(op, name), [](int64_t step) { return step == 1; });
  // The window spans one axis, and is padded so that it ends, or else starts, at each element.
  int64_t axis = -1;
  bool isReverse = isScan && llvm::any_of(llvm::seq(shape.size()),
                                          [&](size_t d) { return padding[2 * d + 1] > 0; });
  for (int64_t d = 0; isScan && d < std::ssize(shape); ++d) {
    if (window[d] >= shape[d] && (axis < 0 || window[d] > 1))
      axis = d;
    isScan = padding[2 * d + isReverse] == window[d] - 1 && padding[2 * d + !isReverse] == 0;
  }
  if (!isScan || axis < 0 || llvm::count(window, 1) - (window[axis] == 1) != std::ssize(shape) - 1)
    return refuse(
        op, "has a window that is not cumulative along one axis; compute this outside the program");
  std::optional<Combining> how = readCombining(op);
  if (!how)
    return std::nullopt;
  auto made =
      kernel::ScanOp::create(e, ValueRange(how->inputs).getTypes(), how->name, how->inputs, axis,
                             /*exclusive=*/false, isReverse, how->init, /*heads=*/Value(),
                             /*associative=*/!how->name);
  made.getBody().takeBody(*how->body);
  return Values(made.getOutputs());
}

/// A step's product is with a state that stays on chip. Elsewhere a library does a matrix's better.
Importer::Made Importer::dotGeneral(Op op) {
  auto read = [&](StringRef side, StringRef role) {
    return getField(op, "dot_dimension_numbers", (side + "_" + role + "_dimensions").str());
  };
  int64_t kept = getRank(op->getResult(0)), summed = std::ssize(read("lhs", "contracting")),
          next = std::ssize(read("lhs", "batching")), shared = next;
  Values factors;
  bool isMatrix = true;
  for (auto [side, operand] : llvm::zip_equal(std::array{"lhs", "rhs"}, op->getOperands())) {
    Dims named = read(side, "batching"), contracting = read(side, "contracting");
    named.append(contracting);
    if (!areDimensions(named, getRank(operand)) || std::ssize(contracting) != summed ||
        std::ssize(named) != shared + summed)
      return std::nullopt;
    Dims places(getRank(operand)), free = listOthers(named, getRank(operand));
    for (auto [number, d] : llvm::enumerate(named))
      places[d] =
          static_cast<int64_t>(number) + (std::cmp_less(number, shared) ? 0 : kept - shared);
    for (int64_t d : free)
      places[d] = next++;
    isMatrix &= !free.empty();
    if (next > kept)
      return std::nullopt;
    factors.push_back(align(operand, places, kept + summed));
  }
  if (isMatrix && summed > 0 && !counter.index) {
    hasRefused = true;
    std::ignore = refuseOp(op, "is a matrix product, which is not supported");
    return std::nullopt;
  }
  Type element = toSignless(getElementTypeOrSelf(op->getResult(0))),
       wide = kernel::getAccumulatorType(element);
  if (!kernel::getBroadcastShape(ValueRange(factors)) || element.isInteger(1))
    return std::nullopt;
  Value terms = kernel::createMap(e, e.getLoc(), factors, [&](ValueRange x) {
                  auto widen = [&](unsigned side) {
                    return convertScalarToDtype(e, e.getLoc(), x[side], wide,
                                                unsigneds.contains(op->getOperand(side)));
                  };
                  return Values{kernel::buildNamedCombiner(e, e.getLoc(), kernel::Combiner::Mul,
                                                           widen(0), widen(1))};
                }).getResult(0);
  Dims axes = llvm::to_vector(llvm::seq(kept, kept + summed));
  return Values{
      t.convert(t.dropUnits(t.reduce(kernel::Combiner::Add, terms, axes), axes), element)};
}

} // namespace kernelfuse::import::hlo
