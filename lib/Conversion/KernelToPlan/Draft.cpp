// Emits the scalar program of a fused region, element by element.

#include "Draft.h"

#include "Roots.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Support/Limits.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::fusion {

Draft::Draft(Region &region, Dataflow &flow, Emitter &host, CombinerFunctions &combiners,
             Location loc)
    : ElementBuilder(emitter, flow), region(region), flow(flow), host(host), combiners(combiners),
      emitter(loc, added.body.get(), /*straightLine=*/true) {}

Draft::~Draft() { added.body->dropAllReferences(); }

Value Draft::find(const Element &element) const {
  Value known = region.elements.lookup(element.getKey());
  return known ? known : added.elements.lookup(element.getKey());
}

void Draft::define(const Element &element, Value value) {
  added.elements[element.getKey()] = value;
  added.firstIndices.try_emplace(element.value, element.indices);
}

Int Draft::emitIndex(AffineExpr expr) {
  return expand(expr, [&](AffineExpr leaf) {
    auto dimension = dyn_cast<AffineDimExpr>(leaf);
    if (!dimension)
      return e(flow.shapes.onHost(leaf));
    if (std::optional<Element> data = flow.findData(leaf))
      return e.toBits(find(*data)).toSigned64();
    Value &index = indexValues[leaf];
    if (!index)
      index = plan::IndexOp::create(e, dimension.getPosition());
    return e(index);
  });
}

bool Draft::isOwnDimension(AffineExpr index, AffineExpr size) const {
  return isa<AffineDimExpr>(index) && !flow.findData(index) &&
         region.sizes[cast<AffineDimExpr>(index).getPosition()] == size;
}

void Draft::compute(const Element &element) {
  Value value = element.value;
  Operation *op = value.getDefiningOp();
  e.setLoc(value.getLoc());
  Values inputs;
  for (const Element &input : flow.getInputs(element))
    inputs.push_back(find(input));

  auto defineAll = [&](ValueRange results) {
    for (auto [original, result] : llvm::zip(op->getResults(), results))
      added.elements[{original, element.indices, element.unchecked}] = result;
  };
  Value result;
  if (Value onHost = flow.shapes.getScalar(value)) {
    result = onHost;
  } else if (!op || isa<kernel::RecurOp>(op)) {
    result = inputs.front();
  } else if (flow.isShortReduction(op)) {
    return defineAll(cast<kernel::CollectiveOpInterface>(op).buildInOrder(*this, inputs));
  } else if (auto indexed = dyn_cast<kernel::IndexedOpInterface>(op)) {
    result = indexed.buildElement(*this, element, inputs);
  } else {
    IRMapping mapping;
    mapping.map(getUsedValues(op), inputs);
    return defineAll(e.clone(*op, mapping)->getResults());
  }
  added.elements[element.getKey()] = result;
}

/// Adds `factor * expr` to the coefficients of the dimensions, and to the constant after them.
static bool addLinear(AffineExpr expr, AffineExpr factor, MutableArrayRef<AffineExpr> terms) {
  if (expr.isSymbolicOrConstant()) {
    terms.back() = terms.back() + expr * factor;
    return true;
  }
  if (auto dimension = dyn_cast<AffineDimExpr>(expr)) {
    if (dimension.getPosition() >= maxRank)
      return false;
    terms[dimension.getPosition()] = terms[dimension.getPosition()] + factor;
    return true;
  }
  auto binary = cast<AffineBinaryOpExpr>(expr);
  AffineExpr left = binary.getLHS(), right = binary.getRHS();
  if (expr.getKind() == AffineExprKind::Add)
    return addLinear(left, factor, terms) && addLinear(right, factor, terms);
  if (left.isSymbolicOrConstant())
    std::swap(left, right);
  return expr.getKind() == AffineExprKind::Mul && addLinear(left, factor * right, terms);
}

/// Where the index goes along one dimension in steps of a known size, that is a bound on the
/// dimension.
Int Draft::isInRange(AffineExpr index, AffineExpr size) {
  if (isOwnDimension(index, size))
    return e.boolean(true);
  Exprs terms(region.sizes.size() + 1, e.getAffineConstantExpr(0));
  bool isLinear = addLinear(index, e.getAffineConstantExpr(1), terms);
  AffineExpr offset = terms.pop_back_val();
  auto isThere = [](AffineExpr term) { return term != 0; };
  auto *step = llvm::find_if(terms, isThere);
  auto known = isLinear && llvm::count_if(terms, isThere) == 1 ? dyn_cast<AffineConstantExpr>(*step)
                                                               : AffineConstantExpr(nullptr);
  if (!known || known.getValue() < -1)
    return emitIndex(index).isBelow(emitIndex(size));
  Value &within = bounds[{index, size}];
  if (!within) {
    int64_t distance = std::abs(known.getValue());
    auto countSteps = [&](AffineExpr end) {
      return (flow.shapes.onHost(end) + (distance - 1)).floorDiv(distance);
    };
    AffineExpr from = known.getValue() > 0 ? -offset : offset + 1 - size;
    Int first = countSteps(from), end = countSteps(from + size);
    within = plan::WithinOp::create(e, step - terms.begin(), first, end);
  }
  return e(within);
}

Int Draft::isInRange(ArrayRef<AffineExpr> indices, ArrayRef<AffineExpr> sizes) {
  Int inside = e.boolean(true);
  for (auto [index, size] : llvm::zip_equal(indices, sizes))
    inside = isInRange(index, size) & inside;
  return inside;
}

std::optional<Values> Draft::getBounds(const Buffer &buffer, ArrayRef<AffineExpr> indices,
                                       bool unchecked) {
  Values found;
  for (auto [index, size] : llvm::zip(unchecked ? indices : ArrayRef<AffineExpr>(), buffer.sizes)) {
    Int inside = isInRange(index, size);
    if (Value(inside).getDefiningOp<plan::WithinOp>())
      found.push_back(inside);
    else if (inside.getConstant() != 1)
      return std::nullopt;
  }
  return found;
}

std::optional<std::pair<Int, Values>> Draft::getStridedView(const Buffer &buffer,
                                                            ArrayRef<AffineExpr> indices) {
  Values sums(region.sizes.size() + 1, host.i64(0));
  for (auto [index, stride] : llvm::zip_equal(indices, buffer.strides)) {
    Exprs terms(sums.size(), e.getAffineConstantExpr(0));
    if (!addLinear(index, e.getAffineConstantExpr(1), terms))
      return std::nullopt;
    for (auto [sum, term] : llvm::zip(sums, terms))
      if (term != 0)
        sum = host(stride) * flow.shapes.onHost(term) + host(sum);
  }
  Int offset = host(sums.pop_back_val());
  return std::pair(host(buffer.address) + offset * getByteSize(buffer.element), sums);
}

Int Draft::getOffset(const Buffer &buffer, ArrayRef<AffineExpr> indices) {
  Int offset = e.i64(0);
  for (auto [index, stride] : llvm::zip_equal(indices, buffer.strides))
    if (index != 0)
      offset = emitIndex(index) * e(stride) + offset;
  return offset;
}

Values Draft::getRow(const Buffer &buffer, ArrayRef<AffineExpr> indices, bool unchecked) {
  unsigned last = region.sizes.size() - 1;
  Value step;
  Int others = host.i64(0);
  for (auto [index, size, stride] : llvm::zip_equal(indices, buffer.sizes, buffer.strides)) {
    if (!flow.dependsOn(index, last))
      others = index == 0 ? others : host(stride) | others;
    else if (!step && index == e.getAffineDimExpr(last) &&
             (!unchecked || isOwnDimension(index, size)))
      step = stride;
    else
      return {};
  }
  return step ? Values{step, others} : Values();
}

/// An exclusive scan that keeps the later of two values moves each on by one, under any schedule.
bool Draft::shift(const Element &element) {
  AffineMap own = region.firstIndices.lookup(element.value);
  Value value = own ? region.elements.lookup({element.value, own, false}) : Value();
  if (!value || region.axes.size() != 1)
    return false;
  int64_t distance = 0;
  for (auto [made, wanted] : llvm::zip_equal(own.getResults(), element.getIndices())) {
    if (made == wanted)
      continue;
    auto steps = llvm::seq_inclusive<int64_t>(-maxShift, maxShift);
    auto found = llvm::find_if(steps, [&](int64_t step) { return wanted + step == made; });
    if (made != e.getAffineDimExpr(region.axes.front()) || found == steps.end())
      return false;
    distance = *found;
  }
  // It goes the way of one of the region's scans, so that it rules out no schedule.
  bool reverse = distance < 0;
  auto scans = region.body->getOps<plan::ScanOp>();
  auto goesAlong = [&](plan::ScanOp scan) { return scan.getReverse() == reverse; };
  if (distance != 0 && (scans.empty() ? reverse : llvm::none_of(scans, goesAlong)))
    return false;
  distance = std::abs(distance);
  for (Type type = value.getType(); distance > 0; --distance)
    value = plan::ScanOp::create(e, type, combiners.getLater(e.getLoc(), type).getValue(), value,
                                 e.zeros(type), /*exclusive=*/true, reverse)
                .getResult(0);
  define(element, value);
  return true;
}

void Draft::load(const Element &element, const Buffer &buffer) {
  define(element, load(buffer, element.getIndices(), element.unchecked));
}

Value Draft::load(const Buffer &buffer, ArrayRef<AffineExpr> indices, bool unchecked) {
  std::optional<Values> within = getBounds(buffer, indices, unchecked);
  Operation *op = nullptr;
  if (auto view = within ? getStridedView(buffer, indices) : std::nullopt) {
    op = plan::LoadOp::create(e, buffer.element, view->first, *within, view->second,
                              /*aliased=*/false, plan::ComponentAttr(), plan::AccessAttr());
  } else {
    Int inside = unchecked ? isInRange(indices, buffer.sizes) : e.boolean(true);
    op = plan::GatherOp::create(e, buffer.element, buffer.address, getOffset(buffer, indices),
                                inside, getRow(buffer, indices, unchecked));
  }
  added.accesses.push_back({&buffer, op, Exprs(indices)});
  return op->getResult(0);
}

Operation *Draft::store(Value value, const Buffer &buffer, const Destination &destination) {
  std::optional<Values> within = getBounds(buffer, destination.indices, destination.unchecked);
  Int wanted = e.boolean(true);
  for (AffineExpr zero : destination.zeros)
    wanted = isInRange(zero, e.getAffineConstantExpr(1)) & wanted;
  if (destination.condition)
    wanted = e(destination.condition) & wanted;
  bool isBound = within && Value(wanted).getDefiningOp<plan::WithinOp>() && !destination.condition;
  if (isBound)
    within->push_back(wanted);
  auto variesInRow = [&](AffineExpr zero) { return flow.dependsOn(zero, region.sizes.size() - 1); };
  bool hasRows = !destination.combiner && llvm::none_of(destination.zeros, variesInRow);
  Operation *op = nullptr;
  if (auto view = isBound || (within && wanted.getConstant() == 1)
                      ? getStridedView(buffer, destination.indices)
                      : std::nullopt) {
    op = plan::StoreOp::create(e, value, view->first, view->second, *within);
  } else {
    if (destination.unchecked)
      wanted = wanted & isInRange(destination.indices, buffer.sizes);
    op = plan::ScatterOp::create(
        e, value, buffer.address, getOffset(buffer, destination.indices), wanted,
        hasRows ? getRow(buffer, destination.indices, destination.unchecked) : Values(),
        destination.combiner ? kernel::CombinerAttr::get(e.getContext(), *destination.combiner)
                             : nullptr);
  }
  added.accesses.push_back({&buffer, op, destination.indices});
  return op;
}

Values Draft::scan(mlir::Region &combiner, ValueRange inputs, ValueRange init, bool exclusive,
                   bool reverse) {
  return plan::ScanOp::create(e, inputs.getTypes(), combiners.outline(combiner).getValue(), inputs,
                              init, exclusive, reverse)
      .getOutputs();
}

Values Draft::reduce(mlir::Region &combiner, ValueRange inputs, ValueRange identity,
                     bool commutes) {
  return plan::ReduceOp::create(e, inputs.getTypes(), combiners.outline(combiner).getValue(),
                                inputs, identity, commutes)
      .getOutputs();
}

Int Draft::countBefore(Int condition) {
  Value before = region.positions.lookup(condition);
  if (!before)
    before = added.positions.lookup(condition);
  if (!before)
    before = added.positions[condition] =
        plan::ScanOp::create(e, e.getI64Type(), combiners.getCount(e.getLoc()).getValue(),
                             Value(condition.toWidth(64)), Value(e.i64(0)), /*exclusive=*/true,
                             /*reverse=*/false)
            .getResult(0);
  return e(before);
}

Footprint Draft::measure() {
  Footprint all = region.footprint;
  all.views += std::ssize(added.accesses);
  auto use = [&](Value value) {
    if (value.getParentBlock() == host.getInsertionBlock() && !matchPattern(value, m_Constant()) &&
        !region.parameters.contains(value) && added.parameters.insert(value))
      ++all.widths[llvm::Log2_64(getByteSize(value.getType()))];
  };
  llvm::for_each(flow.shapes.onHost(region.sizes), use);
  added.body->walk([&](Operation *op) {
    llvm::for_each(op->getOperands(), use);
    all.ops += !isa<arith::ConstantOp>(op);
    if (!isa<plan::CollectiveOpInterface>(op))
      return;
    ++all.collectives;
    all.stateValues += op->getNumResults();
    all.reduces |= isa<plan::ReduceOp>(op);
    for (Type type : op->getResultTypes())
      all.stateBytes += getByteSize(type);
  });
  return all;
}

void Draft::commit(const Footprint &measured) {
  region.footprint = measured;
  region.parameters.insert_range(added.parameters);
  region.body->getOperations().splice(region.body->end(), added.body->getOperations());
  auto extend = [](auto &map, const auto &entries) {
    for (const auto &entry : entries)
      map.insert(entry);
  };
  extend(region.elements, added.elements);
  extend(region.firstIndices, added.firstIndices);
  extend(region.positions, added.positions);
  region.accesses.append(added.accesses);
}

} // namespace kernelfuse::fusion
