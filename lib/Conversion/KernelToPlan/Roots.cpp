// The things that fusion places in regions, and how their dimensions line up with a region's.

#include "Roots.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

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
  } else if (root.collective) {
    root.axes = {0};
  } else if (isStoreSide(cuts, dyn_cast_if_present<tensor::ExtractSliceOp>(op))) {
    root.views = {op};
    root.source = flow.resolve(op->getOperand(0));
    root.sizes = flow.getSizes(root.source);
  }
  return root;
}

Root Root::forCopy(Dataflow &flow, const Cuts &cuts, Value value, unsigned result) {
  Root root{value, nullptr, {}, value, {}, {}, result};
  // Collapsing is linear on the store's side, and expanding on the load's. After a collective
  // there is no load to apply it to.
  while (Operation *op = root.source.getDefiningOp()) {
    bool expands = isa<tensor::ExpandShapeOp>(op) && cuts.afterCollective.contains(root.source);
    if (cuts.kept.contains(root.source) || (!expands && !isa<tensor::CollapseShapeOp>(op)))
      break;
    root.views.insert(root.views.begin(), op);
    root.source = flow.resolve(op->getOperand(0));
  }
  root.sizes = flow.getSizes(root.source);
  return root;
}

Elements Root::getInputs(Dataflow &flow, ArrayRef<AffineExpr> indices) const {
  if (!collective)
    return {flow.at(source, indices)};
  // A reduction's own indices are 0 on its axes, so they are not taken from `at`.
  Element element = flow.at(value, indices);
  element.indices = AffineMap::get(element.indices.getNumDims(), element.indices.getNumSymbols(),
                                   indices, value.getContext());
  return flow.getInputs(element);
}

Destination Root::getDestination(Dataflow &flow, ArrayRef<AffineExpr> indices) const {
  Destination to{Exprs(flow.at(source, indices).indices.getResults()), {}, false};
  for (Operation *view : views) {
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
  if (region.sizes.empty() || (root.collective && embedding.axes.empty())) {
    if (root.collective)
      embedding.axes.push_back(std::ssize(region.sizes));
    region.sizes.push_back(getAffineConstantExpr(1, context));
  }
  return embedding;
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
        if (isa<AffineDimExpr>(own) && isa<AffineDimExpr>(its))
          claim(cast<AffineDimExpr>(own).getPosition(), cast<AffineDimExpr>(its).getPosition());
  for (size_t own = 0; own < root.sizes.size(); ++own) {
    if (isUnit(root.sizes[own]))
      embedding.indices[own] = getAffineConstantExpr(0, context);
    for (size_t its = 0; its < region.sizes.size(); ++its)
      claim(own, its);
  }

  // The root covers the whole region, or, if it is elementwise, exactly its lines.
  bool coversAll = true, coversLines = !root.collective && !region.axes.empty();
  for (auto [d, size] : llvm::enumerate(region.sizes)) {
    coversAll &= claimed[d] || isUnit(size);
    coversLines &= claimed[d] != llvm::is_contained(region.axes, d);
  }
  if (llvm::is_contained(embedding.indices, AffineExpr()) || (!coversAll && !coversLines)) {
    reason = "its shape is not the same";
    return std::nullopt;
  }
  llvm::sort(embedding.axes);
  if (root.collective &&
      (embedding.axes.empty() || (!region.axes.empty() && embedding.axes != region.axes))) {
    reason = "it works along another axis";
    return std::nullopt;
  }
  return embedding;
}

} // namespace kernelfuse::fusion
