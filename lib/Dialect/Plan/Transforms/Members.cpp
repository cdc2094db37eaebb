// What the members of a batch must have in common, and the batch that is made of them.

#include "Members.h"

#include "kernelfuse/Dialect/Plan/IR/Phases.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelfuse::plan {

static bool isSingle(FusedOp fused) {
  return fused.getSizes().size() == 1 && matchPattern(fused.getSizes().front(), m_One());
}

/// Whether the region treats all its dimensions alike, so that it could as well have more of them.
static bool isFlat(FusedOp fused) {
  if (fused.getAxes().size() != fused.getSizes().size())
    return false;
  return llvm::none_of(*fused.getBody(), [](Operation &op) {
    std::optional<View> view = getView(&op);
    return isa<IndexOp, WithinOp>(op) ||
           (view &&
            !llvm::all_equal(llvm::map_range(view->strides.getAsOperandRange(), isConstantZero)));
  });
}

/// Whether members may differ in the value.
static bool isInput(Value value, FusedOp fused) {
  return value.getParentBlock() == fused->getBlock() || value.getDefiningOp<arith::ConstantOp>();
}

Signature::Signature(FusedOp fused) {
  auto add = [&](auto uniqued) {
    code.push_back(reinterpret_cast<uintptr_t>(uniqued.getAsOpaquePointer()));
  };
  bool flat = isFlat(fused);
  code.push_back(flat ? 0 : fused.getSizes().size());
  if (!flat)
    add(fused.getAxesAttr());
  code.insert(code.end(), {fused.getSerial().size(), fused.getDistributed()});

  std::vector<bool> zeros;
  DenseMap<Value, uintptr_t> numbers;
  fused.getRegion().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<arith::ConstantOp>(op))
      return;
    OperandRange operands = op->getOperands();
    if (std::optional<View> view = getView(op)) {
      OperandRange strides = view->strides.getAsOperandRange();
      operands = operands.drop_back(strides.size());
      llvm::append_range(zeros,
                         llvm::map_range(flat ? strides.take_front() : strides, isConstantZero));
    }
    add(op->getName());
    // Flat regions may differ in their number of strides.
    NamedAttrList attributes(op->getAttrDictionary());
    if (isa<LoadOp, StoreOp>(op))
      attributes.erase(LoadOp::getOperandSegmentSizeAttr());
    add(attributes.getDictionary(op->getContext()));
    code.insert(code.end(), {operands.size(), op->getNumResults()});
    for (Region &region : op->getRegions())
      code.push_back(region.empty());
    for (Value operand : operands) {
      add(operand.getType());
      code.push_back(numbers.lookup(operand));
    }
    for (Value result : op->getResults()) {
      add(result.getType());
      numbers.try_emplace(result, numbers.size() + 1);
    }
  });
  if (!flat || !isSingle(fused))
    broadcasts = std::move(zeros);
}

/// Gives a flat region the rank of `model`, with strides that keep packed views packed.
static void alignWith(FusedOp model, FusedOp fused, Emitter &host) {
  size_t added = model.getSizes().size() - fused.getSizes().size();
  bool takesBroadcasts = isSingle(fused) && isFlat(fused);
  if (added == 0 && !takesBroadcasts)
    return;
  auto isView = [](Operation &op) { return getView(&op).has_value(); };
  for (auto [own, its] : llvm::zip_equal(llvm::make_filter_range(*fused.getBody(), isView),
                                         llvm::make_filter_range(*model.getBody(), isView))) {
    MutableOperandRange strides = getView(&own)->strides;
    if (takesBroadcasts)
      strides[0].set(host.i64(!isConstantZero(getView(&its)->strides[0].get())));
    Values all(added, host(strides[0].get()) * host(fused.getSizes().front()));
    llvm::append_range(all, strides.getAsOperandRange());
    strides.assign(all);
  }
  Values sizes(added, host.i64(1));
  llvm::append_range(sizes, fused.getSizes());
  fused.getSizesMutable().assign(sizes);
}

/// In an order that is the same for all members.
static SmallVector<OpOperand *> getInputs(FusedOp fused) {
  SmallVector<OpOperand *> inputs;
  fused->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (isInput(operand.get(), fused))
        inputs.push_back(&operand);
  });
  return inputs;
}

/// Equal constants become one value.
static Value onHost(Value input, Emitter &host) {
  auto constant = input.getDefiningOp<arith::ConstantOp>();
  return constant ? host.constant(constant.getValue()) : input;
}

void createBatch(ArrayRef<FusedOp> members, Emitter &host) {
  FusedOp model = *llvm::max_element(members, [](FusedOp one, FusedOp other) {
    return std::pair(one.getSizes().size(), !isSingle(one)) <
           std::pair(other.getSizes().size(), !isSingle(other));
  });
  SmallVector<OpOperand *> inputs = getInputs(model);
  SmallVector<Values> columns(inputs.size());
  SmallVector<Location> places;
  for (FusedOp member : members) {
    if (member != model)
      alignWith(model, member, host);
    for (auto [column, input] : llvm::zip_equal(columns, getInputs(member)))
      column.push_back(onHost(input->get(), host));
    places.push_back(member.getLoc());
  }

  // What all members agree on stays as it is. Inputs that agree in each member share an argument.
  auto body = std::make_unique<Block>();
  llvm::MapVector<ArrayRef<Value>, Value> arguments;
  for (auto [column, input] : llvm::zip_equal(columns, inputs)) {
    if (llvm::all_equal(column))
      continue;
    Value &argument = arguments[column];
    if (!argument)
      argument = body->addArgument(column.front().getType(), host.getUnknownLoc());
    input->set(argument);
  }
  Values values;
  for (size_t member = 0; member < members.size(); ++member)
    for (ArrayRef<Value> column : llvm::make_first_range(arguments))
      values.push_back(column[member]);

  model->setLoc(host.getFusedLoc(places));
  auto batch = BatchOp::create(host, model.getLoc(), members.size(), values);
  batch.getRegion().push_back(body.release());
  for (FusedOp member : members)
    if (member != model)
      member.erase();
  model->moveBefore(batch.getBody(), batch.getBody()->end());
  eraseDeadOps(*model.getBody());
}

} // namespace kernelfuse::plan
