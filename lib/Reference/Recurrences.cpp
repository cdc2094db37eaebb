// The reference's recurrences: it runs the step's ops on one slice after another.

#include "Frame.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Target/Elements.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::reference {

using Slices = std::vector<OwnedTensor>;

static Tensor getSlice(const Tensor &stack, int64_t index) {
  return {stack.type,
          static_cast<char *>(stack.data) +
              (stack.isEmpty() ? 0 : index * stack.strides[0] * getByteSize(stack.type)),
          Shape(stack.shape.begin() + 1, stack.shape.end()),
          Shape(stack.strides.begin() + 1, stack.strides.end())};
}

/// Past the end it is all zeros.
static OwnedTensor getSliceOrZeros(const Tensor &stack, int64_t index) {
  static uint64_t zero = 0;
  bool isThere = index < stack.shape[0];
  Tensor slice = getSlice(stack, isThere ? index : 0);
  return {isThere ? slice : Tensor{slice.type, &zero, slice.shape, Shape(slice.shape.size(), 0)},
          nullptr};
}

namespace {
class Loop {
public:
  Loop(Frame &frame, kernel::RecurOp op)
      : frame(frame), op(op), length(frame.get(op.getInputs().front()).shape[0]) {}
  Status run();

private:
  /// Gives all that the step yields.
  Result<Slices> runStep(int64_t index, const Slices &replayed);
  Status createResults();
  /// For each step of a stretch, the replayed states before it.
  Result<std::vector<Slices>> replay(int64_t first, int64_t end);
  Status reset(int64_t index);

  Frame &frame;
  kernel::RecurOp op;
  int64_t length;
  Slices states;
  /// The number of the segment at each of the heads.
  OwnedTensor segments;
};
} // namespace

static Slices getSlices(const Frame &frame, ValueRange stacks, int64_t index) {
  Slices slices;
  for (Value stack : stacks)
    slices.push_back(getSliceOrZeros(frame.get(stack), index));
  return slices;
}

Result<Slices> Loop::runStep(int64_t index, const Slices &replayed) {
  Slices arguments = states, yielded;
  llvm::append_range(arguments, replayed);
  llvm::append_range(arguments, getSlices(frame, op.getInputs(), index));
  for (auto [parameter, argument] : llvm::zip_equal(op.getStep().getArguments(), arguments))
    frame.values[parameter] = argument;
  for (Operation &inner : op.getStep().without_terminator())
    KERNELFUSE_TRY(runOp(frame, &inner));
  for (Value value : op.getStep().back().getOperands())
    yielded.push_back(frame.values.at(value));
  return yielded;
}

/// A trial step shows the outputs' shapes, even if there are no steps.
Status Loop::createResults() {
  KERNELFUSE_LET(trial, runStep(0, getSlices(frame, op.getReplayed(), 0)));
  auto create = [&](Value result, int64_t count, const OwnedTensor &slice) {
    Shape shape = slice.view.shape;
    shape.insert(shape.begin(), count);
    return frame.create(cast<OpResult>(result), shape).getStatus();
  };
  for (auto [output, slice] :
       llvm::zip(op.getOutputs(), ArrayRef(trial).take_back(op.getOutputs().size())))
    KERNELFUSE_TRY(create(output, length, slice));
  for (auto [kept, state] : llvm::zip(op.getKept(), states))
    KERNELFUSE_TRY(create(kept, llvm::divideCeilSigned(length, op.getIntervalOrOne()), state));
  if (!op.getPerSegment())
    return {};
  Tensor heads = frame.get(op.getHeads());
  KERNELFUSE_LET(numbers, allocateOnHost(ElementType::I64, heads.shape));
  forEachIndex(heads.shape, [&](Index index) {
    SmallVector<int64_t, 8> before(index);
    write(numbers.view, index,
          before[0]-- == 0 ? 0 : read(numbers.view, before) + read(heads, index));
  });
  segments = numbers;
  return {};
}

Result<std::vector<Slices>> Loop::replay(int64_t first, int64_t end) {
  std::vector<Slices> history(end - first);
  Slices replayed = getSlices(frame, op.getReplayed(), first / op.getIntervalOrOne());
  for (int64_t i = 0; i < end - first && !replayed.empty(); ++i) {
    int64_t index = op.getReverse() ? first + i : end - 1 - i;
    history[index - first] = replayed;
    KERNELFUSE_LET(yielded, runStep(index, replayed));
    llvm::copy(ArrayRef(yielded).slice(states.size(), replayed.size()), replayed.begin());
  }
  return history;
}

/// A head marks its segment's lowest index, so backwards it is the step before that starts afresh.
Status Loop::reset(int64_t index) {
  bool isFirst = index == (op.getReverse() ? length - 1 : 0);
  for (auto [state, init] : llvm::zip_equal(states, op.getInit())) {
    const Shape &shape = state.view.shape;
    Tensor first = frame.get(init),
           heads = broadcast(
               getSlice(frame.get(op.getHeads()), isFirst ? 0 : index + op.getReverse()), shape),
           numbers =
               op.getPerSegment() ? broadcast(getSlice(segments.view, index), shape) : Tensor();
    KERNELFUSE_LET(fresh, allocateOnHost(state.view.type, shape));
    forEachIndex(shape, [&](Index at) {
      if (!isFirst && read(heads, at) == 0)
        return write(fresh.view, at, read(state.view, at));
      write(fresh.view, at,
            read(op.getPerSegment()
                     ? getSliceOrZeros(first, static_cast<int64_t>(read(numbers, at))).view
                     : first,
                 at));
    });
    state = fresh;
  }
  return {};
}

Status Loop::run() {
  for (Value init : op.getInit())
    states.push_back(op.getPerSegment() ? getSliceOrZeros(frame.get(init), 0)
                                        : frame.values.at(init));
  KERNELFUSE_TRY(createResults());
  int64_t interval = op.getIntervalOrOne(), stretches = llvm::divideCeilSigned(length, interval);
  for (int64_t done = 0; done < stretches; ++done) {
    int64_t stretch = op.getReverse() ? stretches - 1 - done : done, first = stretch * interval,
            end = std::min(first + interval, length);
    for (auto [kept, state] : llvm::zip(op.getKept(), states))
      copy(state.view, getSlice(frame.get(kept), stretch));
    KERNELFUSE_LET(history, replay(first, end));
    for (int64_t i = 0; i < end - first; ++i) {
      int64_t index = op.getReverse() ? end - 1 - i : first + i;
      if (op.getHeads())
        KERNELFUSE_TRY(reset(index));
      KERNELFUSE_LET(yielded, runStep(index, history[index - first]));
      for (auto [output, slice] :
           llvm::zip(op.getOutputs(), ArrayRef(yielded).take_back(op.getOutputs().size())))
        copy(slice.view, getSlice(frame.get(output), index));
      llvm::copy(ArrayRef(yielded).take_front(states.size()), states.begin());
    }
  }
  // A state may be a slice of an input, which is soon freed.
  for (auto [last, state] : llvm::zip_equal(op.getFinals(), states)) {
    KERNELFUSE_LET(result, frame.create(last, state.view.shape));
    copy(state.view, result);
  }
  return {};
}

Status runRecurrence(Frame &frame, Operation *op) {
  return Loop(frame, cast<kernel::RecurOp>(op)).run();
}

} // namespace kernelfuse::reference
