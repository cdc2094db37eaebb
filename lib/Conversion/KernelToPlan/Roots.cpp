// The things that fusion places in regions, and how their dimensions line up with a region's.

#include "Roots.h"

#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Support/Limits.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse::fusion {

/// Whether the slice can be taken as its source is stored.
static bool isStoreSide(const Cuts &cuts, tensor::ExtractSliceOp slice) {
  return slice && cuts.afterCollective.contains(slice) &&
         llvm::all_of(slice.getStaticStrides(), [](int64_t stride) { return stride > 0; });
}

Root Root::forKept(Dataflow &flow, const Cuts &cuts, Value value) {
  Root root{value, nullptr, {}, value, flow.getSizes(value), {}, std::nullopt};
  Operation *op = value.getDefiningOp();
  if (isCollective(op))
    root.collective = op;
  if (auto scan = dyn_cast_if_present<kernel::ScanOp>(op)) {
    root.axes = {scan.getAxisAttr().getInt()};
  } else if (auto reduce = dyn_cast_if_present<kernel::ReduceOp>(op)) {
    root.axes = llvm::to_vector(reduce.getAxes());
    root.sizes = flow.shapes.broadcast(reduce.getInputs());
  } else if (kernel::ScatterOp scatter = root.getScatter()) {
    root.sizes = flow.shapes.broadcast(op->getOperands(), {{1, scatter.getAxis()}});
  } else if (root.collective) {
    root.axes = {0};
  } else if (isStoreSide(cuts, dyn_cast_if_present<tensor::ExtractSliceOp>(op))) {
    root.views = {&op->getOpOperand(0)};
    root.source = flow.resolve(op->getOperand(0));
    root.sizes = flow.getSizes(root.source);
  }
  return root;
}

Root Root::forBase(Dataflow &flow, kernel::ScatterOp scatter) {
  Value base = flow.resolve(scatter.getBase());
  return {scatter, nullptr, {}, base, flow.getSizes(base), {}, std::nullopt, /*isBase=*/true};
}

bool Root::isComponent() const {
  return collective && collective->hasAttr(kernel::componentAttrName);
}

static bool joinsComponents(Operation *op) {
  auto concat = dyn_cast<tensor::ConcatOp>(op);
  return concat && !concat.getResultType().isDynamicDim(concat.getDim()) &&
         concat.getResultType().getDimSize(concat.getDim()) <= maxComponents &&
         llvm::all_of(concat.getInputs(), [&](Value part) {
           return kernel::getShape(part.getType())[concat.getDim()] > 0;
         });
}

/// Whether the slice takes one index or all of each dimension, so that none can be out of range.
static bool takesOneOrAll(Dataflow &flow, tensor::ExtractSliceOp slice) {
  for (auto [size, count, stride] :
       llvm::zip(flow.getSizes(slice.getSource()), slice.getMixedSizes(), slice.getStaticStrides()))
    if (AffineExpr taken = flow.shapes.getExpr(count);
        !isUnit(taken) && (taken != size || stride != 1))
      return false;
  return true;
}

/// Whether the view that makes the root's source is better applied to the store.
static bool movesToStore(Dataflow &flow, const Cuts &cuts, const Root &root) {
  Operation *op = root.source.getDefiningOp();
  if (auto slice = dyn_cast_if_present<tensor::ExtractSliceOp>(op))
    return cuts.kept.contains(slice) && isStoreSide(cuts, slice) && takesOneOrAll(flow, slice) &&
           llvm::any_of(root.views,
                        [](OpOperand *view) { return isa<tensor::ConcatOp>(view->getOwner()); });
  if (!op || cuts.kept.contains(root.source))
    return false;
  // Collapsing is linear on the store's side, and expanding on the load's. After a collective
  // there is no load to apply it to.
  return isa<tensor::CollapseShapeOp>(op) || joinsComponents(op) ||
         (isa<tensor::ExpandShapeOp>(op) && cuts.afterCollective.contains(root.source));
}

SmallVector<Root, 1> Root::forCopy(Dataflow &flow, const Cuts &cuts, Value value, unsigned result) {
  SmallVector<Root, 1> open{{value, nullptr, {}, value, {}, {}, result}}, roots;
  while (!open.empty()) {
    Root root = open.pop_back_val();
    Operation *op = root.source.getDefiningOp();
    size_t parts = isa_and_present<tensor::ConcatOp>(op) ? op->getNumOperands() : 1;
    if (!movesToStore(flow, cuts, root) || open.size() + roots.size() + parts > maxComponents) {
      root.sizes = flow.getSizes(root.source);
      roots.push_back(root);
      continue;
    }
    for (OpOperand &operand : llvm::reverse(op->getOpOperands().take_front(parts))) {
      Root &part = open.emplace_back(root);
      part.views.insert(part.views.begin(), &operand);
      part.source = flow.resolve(operand.get());
    }
  }
  return roots;
}

Elements Root::getInputs(Dataflow &flow, ArrayRef<AffineExpr> indices) const {
  if (!collective)
    return {flow.at(source, indices)};
  // A reduction's own indices are 0 on its axes, so they are not taken from `at`.
  Element element = flow.at(value, indices);
  element.indices = AffineMap::get(element.indices.getNumDims(), element.indices.getNumSymbols(),
                                   indices, value.getContext());
  Elements inputs = flow.getInputs(element);
  if (getScatter())
    inputs.pop_back();
  return inputs;
}

Destination Root::getDestination(Dataflow &flow, ArrayRef<AffineExpr> indices) const {
  if (kernel::ScatterOp scatter = getScatter()) {
    Destination to{
        Exprs(indices), {}, /*unchecked=*/true, indices[scatter.getAxis()], scatter.getCombiner()};
    to.indices[scatter.getAxis()] = flow.getDataIndex(flow.at(scatter.getIndices(), indices));
    return to;
  }
  Destination to{Exprs(flow.at(source, indices).indices.getResults())};
  for (OpOperand *operand : views) {
    Operation *view = operand->getOwner();
    if (auto concat = dyn_cast<tensor::ConcatOp>(view)) {
      for (Value before : concat.getInputs().take_front(operand->getOperandNumber()))
        to.indices[concat.getDim()] =
            to.indices[concat.getDim()] + flow.getSizes(before)[concat.getDim()];
      continue;
    }
    auto slice = dyn_cast<tensor::ExtractSliceOp>(view);
    if (!slice) {
      to.indices = isa<tensor::CollapseShapeOp>(view) ? flow.collapse(view, to.indices)
                                                      : flow.expand(view, to.indices);
      continue;
    }
    Exprs inSlice;
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    for (auto [d, index, offset, count, stride] :
         llvm::enumerate(to.indices, slice.getMixedOffsets(), slice.getMixedSizes(),
                         slice.getStaticStrides())) {
      AffineExpr distance = index - flow.shapes.getExpr(offset);
      bool single = isUnit(flow.shapes.getExpr(count));
      to.zeros.push_back(single ? distance : distance % stride);
      if (!dropped[d])
        inSlice.push_back(single ? distance * 0 : distance.floorDiv(stride));
    }
    to.indices = inSlice;
    to.unchecked = true;
  }
  return to;
}

Embedding embedInNew(const Root &root, Region &region, MLIRContext *context) {
  Embedding embedding;
  for (auto [d, size] : llvm::enumerate(root.sizes)) {
    if (isUnit(size)) {
      embedding.indices.push_back(getAffineConstantExpr(0, context));
      continue;
    }
    if (llvm::is_contained(root.axes, d))
      embedding.axes.push_back(std::ssize(region.sizes));
    embedding.indices.push_back(getAffineDimExpr(region.sizes.size(), context));
    region.sizes.push_back(size);
  }
  // Dimensions of size 1 are left out, but a region has a dimension and a collective an axis.
  if (region.sizes.empty() || (!root.axes.empty() && embedding.axes.empty())) {
    if (!root.axes.empty())
      embedding.axes.push_back(std::ssize(region.sizes));
    region.sizes.push_back(getAffineConstantExpr(1, context));
  }
  return embedding;
}

static bool isOfRegion(AffineExpr index) {
  return isa<AffineDimExpr>(index) && cast<AffineDimExpr>(index).getPosition() < maxRank;
}

std::optional<Embedding> embed(const Root &root, ArrayRef<Element> leaves, const Region &region,
                               MLIRContext *context, std::string &reason) {
  Embedding embedding{Exprs(root.sizes.size()), {}};
  llvm::SmallBitVector claimed(region.sizes.size());
  auto claim = [&](size_t own, size_t its) {
    if (embedding.indices[own] || claimed[its] || root.sizes[own] != region.sizes[its])
      return;
    claimed.set(its);
    embedding.indices[own] = getAffineDimExpr(its, context);
    if (llvm::is_contained(root.axes, own))
      embedding.axes.push_back(static_cast<int64_t>(its));
  };
  for (const Element &leaf : leaves)
    if (AffineMap there = region.firstIndices.lookup(leaf.value))
      for (auto [own, its] : llvm::zip(leaf.indices.getResults(), there.getResults()))
        if (isOfRegion(own) && isOfRegion(its))
          claim(cast<AffineDimExpr>(own).getPosition(), cast<AffineDimExpr>(its).getPosition());
  for (size_t own = 0; own < root.sizes.size(); ++own) {
    if (isUnit(root.sizes[own]))
      embedding.indices[own] = getAffineConstantExpr(0, context);
    for (size_t its = 0; its < region.sizes.size(); ++its)
      claim(own, its);
  }

  // The root covers the whole region, or, if it is elementwise, exactly its lines.
  bool coversAll = true, coversLines = root.axes.empty() && !region.axes.empty();
  for (auto [d, size] : llvm::enumerate(region.sizes)) {
    coversAll &= claimed[d] || isUnit(size);
    coversLines &= claimed[d] != llvm::is_contained(region.axes, d);
  }
  if (llvm::is_contained(embedding.indices, AffineExpr()) || (!coversAll && !coversLines)) {
    reason = "its shape is not the same";
    return std::nullopt;
  }
  llvm::sort(embedding.axes);
  if (!root.axes.empty() &&
      (embedding.axes.empty() || (!region.axes.empty() && embedding.axes != region.axes))) {
    reason = "it works along another axis";
    return std::nullopt;
  }
  return embedding;
}

} // namespace kernelfuse::fusion
