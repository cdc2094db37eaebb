// The reference's main loop, and its elementwise ops.

#include "kernelfuse/Reference/Interpreter.h"

#include "Frame.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Target/Elements.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse::reference {

/// A map, or with no inputs a scalar op.
static Status runBody(Frame &frame, Operation *op, ValueRange inputs) {
  KERNELFUSE_LET(shape, frame.getBroadcastShape(op, inputs));
  SmallVector<Tensor> operands, results;
  for (Value input : inputs)
    operands.push_back(frame.broadcast(input, shape));
  for (OpResult result : op->getResults()) {
    KERNELFUSE_LET(tensor, frame.create(result, shape));
    results.push_back(tensor);
  }
  const Body &body = frame.bodies.get(op);
  std::vector<uint64_t> in = frame.getSlots(body, inputs.size()), out(results.size());
  forEachIndex(shape, [&](Index index) {
    for (size_t i = 0; i < operands.size(); ++i)
      in[i] = read(operands[i], index);
    body.compute(in.data(), out.data());
    for (size_t i = 0; i < results.size(); ++i)
      write(results[i], index, out[i]);
  });
  return {};
}

static Status runCompact(Frame &frame, kernel::CompactOp compact) {
  Tensor mask = frame.get(compact.getMask());
  int64_t kept = 0;
  for (auto [number, input] : llvm::enumerate(compact.getInputs())) {
    Tensor source = frame.get(input);
    if (source.shape[0] != mask.shape[0])
      return refuse(compact, "an operand has length ", source.shape[0], " and the mask ",
                    mask.shape[0], "; they must be equal");
    KERNELFUSE_LET(result, frame.create(compact->getResult(number), source.shape));
    if (!compact.getFill().empty()) {
      uint64_t fill = read(frame.get(compact.getFill()[number]), {});
      forEachIndex(source.shape, [&](Index index) { write(result, index, fill); });
    }
    Shape slice = source.shape;
    slice[0] = 1;
    kept = 0;
    for (int64_t row = 0; row < mask.shape[0]; ++row) {
      if (read(mask, row) == 0)
        continue;
      forEachIndex(slice, [&](Index inSlice) {
        SmallVector<int64_t, 8> from(inSlice), to(inSlice);
        from[0] = row;
        to[0] = kept;
        write(result, to, read(source, from));
      });
      ++kept;
    }
  }
  KERNELFUSE_LET(count, frame.create(compact->getResults().back(), {}));
  write(count, {}, kept);
  return {};
}

Status runOp(Frame &frame, Operation *op) {
  KERNELFUSE_TRY(checkInterrupt());
  if (isa<kernel::RecurOp>(op))
    return runRecurrence(frame, op);
  if (auto map = dyn_cast<kernel::MapOp>(op))
    return runBody(frame, op, map.getInputs());
  if (isa<kernel::ScanOp, kernel::ReduceOp>(op))
    return runScanOrReduce(frame, op);
  if (isa<kernel::GatherOp, kernel::ScatterOp>(op))
    return runGatherOrScatter(frame, op);
  if (auto compact = dyn_cast<kernel::CompactOp>(op))
    return runCompact(frame, compact);
  if (auto iota = dyn_cast<kernel::IotaOp>(op)) {
    KERNELFUSE_LET(result, frame.create(op->getResult(0), frame.get(iota.getInput()).shape));
    forEachIndex(result.shape,
                 [&, axis = iota.getAxis()](Index index) { write(result, index, index[axis]); });
    return {};
  }
  if (auto check = dyn_cast<cf::AssertOp>(op))
    return read(frame.get(check.getArg()), {}) != 0 ? Status() : refuse(op, check.getMsg().str());
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    KERNELFUSE_LET(result, frame.create(op->getResult(0), {}));
    write(result, {}, frame.get(dim.getSource()).shape[*dim.getConstantIndex()]);
    return {};
  }
  if (llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return op->getNumResults() > 0 ? runBody(frame, op, {}) : Status();
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    KERNELFUSE_LET(result,
                   frame.create(op->getResult(0), kernel::getShape(constant.getType()).vec()));
    std::ranges::copy(getElementBytes(cast<DenseElementsAttr>(constant.getValue())),
                      static_cast<uint8_t *>(result.data));
    return {};
  }
  return runView(frame, op);
}

FailureOr<std::unique_ptr<Interpreter>> Interpreter::create(func::FuncOp program,
                                                            ArrayRef<File> libraries) {
  FailureOr<std::unique_ptr<Bodies>> bodies = Bodies::compile(program, libraries);
  if (failed(bodies))
    return failure();
  return std::make_unique<Interpreter>(program, std::move(*bodies));
}

Interpreter::Interpreter(func::FuncOp program, std::unique_ptr<Bodies> bodies)
    : program(program), bodies(std::move(bodies)) {}

Interpreter::~Interpreter() = default;

Status Interpreter::run(std::span<const Tensor> arguments, std::span<const Tensor> results) const {
  Block &block = func::FuncOp(program).front();
  Frame frame{*bodies, DenseMap<Value, OwnedTensor>()};
  for (auto [parameter, argument] : llvm::zip_equal(block.getArguments(), arguments))
    frame.values[parameter] = {argument, nullptr};
  DenseMap<Value, Operation *> lastUsers;
  for (Operation &op : block)
    for (Value operand : getUsedValues(&op))
      lastUsers[operand] = &op;

  for (Operation &op : block.without_terminator()) {
    KERNELFUSE_TRY(runOp(frame, &op));
    for (Value operand : getUsedValues(&op))
      if (isa<TensorType>(operand.getType()) && lastUsers[operand] == &op)
        frame.values.erase(operand);
  }
  std::vector<OwnedTensor> computed;
  for (auto [returned, result] : llvm::zip_equal(block.back().getOperands(), results)) {
    OwnedTensor &value = computed.emplace_back(frame.values.at(returned));
    if (value.view.shape != result.shape)
      return refuse(&block.back(), "the reference computes ",
                    describe(result.type, value.view.shape), " where the plan has ",
                    describe(result.type, result.shape), "; report this fault");
    if (value.memory)
      continue;
    KERNELFUSE_LET(packed, allocateOnHost(result.type, result.shape));
    copy(value.view, packed.view);
    value = packed;
  }
  for (auto [value, result] : llvm::zip_equal(computed, results))
    copy(value.view, result);
  return {};
}

} // namespace kernelfuse::reference
