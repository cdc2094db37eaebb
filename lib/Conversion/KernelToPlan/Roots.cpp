// The things that fusion places in regions, and how their dimensions line up with a region's.

#include "Roots.h"

#include "kernelfuse/Support/Limits.h"

using namespace mlir;

namespace kernelfuse::fusion {

using kernel::Placement;

static constexpr int64_t expensiveJoinOps = 12;

Root Root::forKept(Dataflow &flow, Value value) {
  Root root{value, nullptr, {}, value, flow.getSizes(value), {}, std::nullopt};
  if (flow.isCollective(value) && !value.getDefiningOp<kernel::RecurOp>()) {
    root.collective = value.getDefiningOp<kernel::CollectiveOpInterface>();
    kernel::Domain domain =
        root.collective.getDomain(flow.shapes, cast<OpResult>(value).getResultNumber());
    root.sizes = domain.sizes;
    root.axes = domain.axes;
  } else if (flow.thinsCollective(value)) {
    root.views = {&value.getDefiningOp()->getOpOperand(0)};
    root.source = flow.resolve(root.views.front()->get());
    root.sizes = flow.getSizes(root.source);
  }
  return root;
}

Root Root::forBase(Dataflow &flow, Value value) {
  Value base = flow.resolve(value.getDefiningOp<kernel::CollectiveOpInterface>().getInitialValue());
  return {value, nullptr, {}, base, flow.getSizes(base), {}, std::nullopt, /*isBase=*/true};
}

/// Whether the view that makes the root's source is better applied to the store.
static bool movesToStore(Dataflow &flow, const Cuts &cuts, const Root &root) {
  Placement placement = flow.getPlacement(root.source);
  bool isKept = cuts.contains(root.source),
       followsCollective = flow.getOrigin(root.source).followsCollective;
  auto joins = [&](OpOperand *view) {
    return flow.getPlacement(view->getOwner()->getResult(0)).kind == Placement::Joins;
  };
  switch (placement.kind) {
  case Placement::Selects:
    // It must take one index or all, so that none can be out of range.
    return placement.takesOneOrAll && flow.thinsCollective(root.source) &&
           (!isKept || llvm::any_of(root.views, joins));
  case Placement::Splits:
    // After a collective there is no load to apply it to.
    return !isKept && followsCollective;
  case Placement::Merges:
  case Placement::Joins:
    return !isKept;
  case Placement::Appends:
    // Each element would compute every part, and then choose.
    return !isKept && flow.getOrigin(root.source).ops >= expensiveJoinOps;
  case Placement::None:
  case Placement::Renames:
    return false;
  }
  llvm_unreachable("every placement is handled");
}

/// Each component of what is joined is stored where it is made, as far as there is `room` for
/// roots.
static SmallVector<Root, 1> takeApart(Dataflow &flow, const Root &whole, size_t room) {
  SmallVector<Root, 1> roots{whole};
  for (auto [d, size] : llvm::enumerate(whole.sizes)) {
    if (!flow.getOrigin(whole.source).joined[d])
      continue;
    int64_t count = cast<AffineConstantExpr>(size).getValue();
    if (roots.size() * count > room)
      break;
    for (Root &root : std::exchange(roots, {}))
      for (int64_t index : llvm::seq(count)) {
        Root &part = roots.emplace_back(root);
        part.sizes[d] = flow.shapes.getConstant(1);
        part.components.emplace_back(d, index);
      }
  }
  return roots;
}

SmallVector<Root, 1> Root::forCopy(Dataflow &flow, const Cuts &cuts, Value value, unsigned result) {
  SmallVector<Root, 1> open{{value, nullptr, {}, value, {}, {}, result}}, roots;
  while (!open.empty()) {
    Root root = open.pop_back_val();
    Operation *op = root.source.getDefiningOp();
    Placement::Kind kind = flow.getPlacement(root.source).kind;
    size_t parts =
        kind == Placement::Joins || kind == Placement::Appends ? op->getNumOperands() : 1;
    if (!movesToStore(flow, cuts, root) || open.size() + roots.size() + parts > maxComponents) {
      root.sizes = flow.getSizes(root.source);
      roots.append(takeApart(
          flow, root, cuts.contains(root.source) ? 1 : maxComponents - open.size() - roots.size()));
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

static Element getSource(Dataflow &flow, const Root &root, ArrayRef<AffineExpr> indices,
                         bool unchecked) {
  Exprs own(indices);
  for (auto [d, index] : root.components)
    own[d] = flow.shapes.getConstant(index);
  return flow.at(root.source, own, unchecked);
}

Elements Root::getInputs(Dataflow &flow, ArrayRef<AffineExpr> indices, bool unchecked) const {
  if (!collective)
    return {getSource(flow, *this, indices, unchecked)};
  Elements inputs = flow.getInputs(flow.inDomain(value, indices));
  if (hasBase())
    inputs.pop_back();
  inputs.erase(inputs.begin(), inputs.begin() + parts.size());
  return inputs;
}

Destination Root::getDestination(Dataflow &flow, ArrayRef<AffineExpr> indices) const {
  Destination to{Exprs(getSource(flow, *this, indices, /*unchecked=*/false).getIndices())};
  for (OpOperand *view : views)
    cast<kernel::IndexedOpInterface>(view->getOwner())
        .place(flow.shapes, view->getOperandNumber(), to);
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

std::optional<Embedding> embed(const Root &root, ArrayRef<Element> leaves, const Region &region,
                               bool follows, MLIRContext *context, std::string &reason) {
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
  // A root that reads the region's values in reverse runs backwards through it.
  auto claimBackwards = [&](AffineExpr index, AffineDimExpr its) {
    for (auto [own, size] : llvm::enumerate(root.sizes)) {
      if (embedding.indices[own] || index != getAffineDimExpr(own, context) * -1 + (size - 1))
        continue;
      claim(own, its.getPosition());
      if (embedding.indices[own])
        embedding.indices[own] = its * -1 + (size - 1);
    }
  };
  // One of the root's dimensions may be several of the region's, as after a reshape.
  auto claimMerged = [&](size_t own, size_t first) {
    AffineExpr index = getAffineConstantExpr(0, context), product = index + 1;
    for (size_t its = first; its < claimed.size() && !claimed[its] && !embedding.indices[own];
         ++its) {
      index = index * region.sizes[its] + getAffineDimExpr(its, context);
      product = product * region.sizes[its];
      if (product == root.sizes[own]) {
        claimed.set(first, its + 1);
        embedding.indices[own] = index;
      }
    }
  };
  for (const Element &leaf : leaves)
    if (AffineMap there = region.firstIndices.lookup(leaf.value))
      for (auto [own, its] : llvm::zip(leaf.indices.getResults(), there.getResults())) {
        if (getDimension(own) && getDimension(its))
          claim(*getDimension(own), *getDimension(its));
        else if (getDimension(its) && follows && !root.collective && &leaf == leaves.begin())
          claimBackwards(own, cast<AffineDimExpr>(its));
      }
  for (size_t own = 0; own < root.sizes.size(); ++own) {
    if (isUnit(root.sizes[own]))
      embedding.indices[own] = getAffineConstantExpr(0, context);
    for (size_t its = 0; its < region.sizes.size(); ++its)
      claim(own, its);
  }
  for (size_t own = 0; own < root.sizes.size() && follows && !root.collective; ++own)
    for (size_t its = 0; its < region.sizes.size(); ++its)
      claimMerged(own, its);

  if (auto *open = llvm::find(embedding.indices, AffineExpr());
      open != embedding.indices.end() && follows && !root.collective && root.views.empty() &&
      !root.isBase && region.axes.size() == 1 && !claimed[region.axes.front()])
    for (int64_t axis = region.axes.front(), late = 1; late <= maxShift; ++late)
      if (root.sizes[open - embedding.indices.begin()] + late == region.sizes[axis]) {
        *open = getAffineDimExpr(axis, context) - late;
        claimed.set(axis);
        embedding.isLate = true;
      }

  // The root covers the whole region, all but its serial dimensions or, if it is elementwise,
  // exactly its lines.
  bool coversAll = true, coversLines = root.axes.empty() && !region.axes.empty(),
       coversRest = !region.serial.empty();
  for (auto [d, size] : llvm::enumerate(region.sizes)) {
    coversAll &= claimed[d] || isUnit(size);
    coversLines &= claimed[d] != llvm::is_contained(region.axes, d);
    coversRest &= claimed[d] != llvm::is_contained(region.serial, d);
  }
  if (llvm::is_contained(embedding.indices, AffineExpr()) ||
      (!coversAll && !coversLines && !coversRest)) {
    reason = "its shape is not the same";
    return std::nullopt;
  }
  llvm::sort(embedding.axes);
  bool isSecond =
      coversAll &&
      (region.serial.empty()
           ? llvm::none_of(embedding.axes,
                           [&](int64_t axis) { return llvm::is_contained(region.axes, axis); })
           : embedding.axes == region.serial);
  if (!root.axes.empty() &&
      (embedding.axes.empty() ||
       (!region.axes.empty() && embedding.axes != region.axes && !isSecond))) {
    reason = "it works along another axis";
    return std::nullopt;
  }
  return embedding;
}

} // namespace kernelfuse::fusion
