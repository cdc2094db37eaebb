// The reference's scans and reductions: one state, and one element after another.

#include "Frame.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

using namespace mlir;

namespace kernelfuse::reference {

namespace {
class Accumulator {
public:
  Accumulator(const Frame &frame, const Body &body, size_t width)
      : body(body), width(width), slots(frame.getSlots(body, 2 * width)), spare(width) {}

  void clear() { isEmpty = true; }
  void startFromIdentity() {
    body.identity(nullptr, slots.data());
    isEmpty = false;
  }
  void add(ArrayRef<Tensor> tensors, Index index) {
    uint64_t *later = slots.data() + (isEmpty ? 0 : width);
    for (size_t i = 0; i < width; ++i)
      (body.widen ? spare[i] : later[i]) = read(tensors[i], index);
    if (body.widen)
      body.widen(spare.data(), later);
    if (!std::exchange(isEmpty, false)) {
      body.compute(slots.data(), spare.data());
      std::ranges::copy(spare, slots.begin());
    }
  }
  void writeTo(ArrayRef<Tensor> tensors, Index index) {
    if (body.narrow)
      body.narrow(slots.data(), spare.data());
    for (size_t i = 0; i < width; ++i)
      write(tensors[i], index, body.narrow ? spare[i] : slots[i]);
  }

private:
  const Body &body;
  size_t width;
  /// The state so far, the next one, and the body's scalars.
  std::vector<uint64_t> slots, spare;
  bool isEmpty = true;
};

struct Operands {
  Shape shape, lines;
  SmallVector<Tensor> inputs, init, results;
};
} // namespace

template <typename Op>
static Result<Operands> prepare(Frame &frame, Op op, ArrayRef<int64_t> axes, Value heads) {
  SmallVector<Value> elements(op.getInputs());
  if (heads)
    elements.push_back(heads);
  KERNELFUSE_LET(shape, frame.getBroadcastShape(op, elements));
  Operands all{shape, shape, {}, {}, {}};
  for (int64_t axis : axes)
    all.lines[axis] = 1;
  for (Value input : op.getInputs())
    all.inputs.push_back(frame.broadcast(input, shape));
  for (Value init : op.getInit()) {
    Shape own = frame.get(init).shape;
    for (auto [d, stated] : llvm::enumerate(kernel::getShape(init.getType())))
      if (size_t at = shape.size() - own.size() + d; stated != 1 && own[d] != shape[at])
        return refuse(op, "init has size ", own[d], " and the operands ", shape[at],
                      " in dimension ", at, "; they must be equal");
    all.init.push_back(frame.broadcast(init, shape));
  }
  for (OpResult result : op->getResults()) {
    KERNELFUSE_LET(tensor, frame.create(result, isa<kernel::ScanOp>(*op) ? shape : all.lines));
    all.results.push_back(tensor);
  }
  return all;
}

static Status runScan(Frame &frame, kernel::ScanOp scan) {
  int64_t axis = scan.getAxisAttr().getInt();
  bool reverse = scan.getReverse(), exclusive = scan.getExclusive(),
       hasHeads = static_cast<bool>(scan.getHeads());
  KERNELFUSE_LET(all, prepare(frame, scan, axis, scan.getHeads()));
  Tensor heads = hasHeads ? frame.broadcast(scan.getHeads(), all.shape) : Tensor();
  Accumulator state(frame, frame.bodies.get(scan), all.inputs.size());
  int64_t length = all.shape[axis];
  forEachIndex(all.lines, [&](Index line) {
    SmallVector<int64_t, 8> index(line);
    bool afresh = true;
    for (int64_t step = 0; step < length; ++step) {
      index[axis] = reverse ? length - 1 - step : step;
      bool isHead = hasHeads && read(heads, index) != 0;
      if (afresh || (isHead && !reverse)) {
        state.clear();
        if (!all.init.empty())
          state.add(all.init, index);
        else if (exclusive)
          state.startFromIdentity();
      }
      if (exclusive)
        state.writeTo(all.results, index);
      state.add(all.inputs, index);
      if (!exclusive)
        state.writeTo(all.results, index);
      afresh = isHead && reverse;
    }
  });
  return {};
}

static Status runReduce(Frame &frame, kernel::ReduceOp reduce) {
  KERNELFUSE_LET(all, prepare(frame, reduce, reduce.getAxes(), Value()));
  Shape within(all.shape.size(), 1);
  for (int64_t axis : reduce.getAxes())
    within[axis] = all.shape[axis];
  bool isNamed = reduce.getCombiner().has_value();
  if (!isNamed && all.init.empty() && llvm::is_contained(within, 0) &&
      !llvm::is_contained(all.lines, 0))
    return refuse(reduce, "a reduction with a body has no elements here; give it init(...)");
  Accumulator state(frame, frame.bodies.get(reduce), all.inputs.size());
  forEachIndex(all.lines, [&](Index line) {
    state.clear();
    if (!all.init.empty())
      state.add(all.init, line);
    else if (isNamed)
      state.startFromIdentity();
    SmallVector<int64_t, 8> index(line.size());
    forEachIndex(within, [&](Index offset) {
      std::ranges::transform(line, offset, index.begin(), std::plus());
      state.add(all.inputs, index);
    });
    state.writeTo(all.results, line);
  });
  return {};
}

Status runScanOrReduce(Frame &frame, Operation *op) {
  auto scan = dyn_cast<kernel::ScanOp>(op);
  return scan ? runScan(frame, scan) : runReduce(frame, cast<kernel::ReduceOp>(op));
}

} // namespace kernelfuse::reference
