// The derivatives of kernel.recur. Its gradient is a recurrence in the other direction, which
// replays the states between those that were kept.

#include "../Recurrences/Steps.h"
#include "Differentiation.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"
#include "kernelfuse/IR/CloneBody.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// The kept states take at most half the bytes of the inputs, if the longest interval allows that.
/// Small ones are kept so often that one tile replays all the steps between them.
static int64_t chooseInterval(RecurOp op) {
  constexpr int64_t often = 32;
  constexpr double small = 4, least = 64, most = 256;
  auto count = [](ValueRange values) {
    double bytes = 1;
    for (Value value : values)
      bytes += estimateBytes(value);
    return bytes;
  };
  double ratio = count(op.getStates()) / count(op.getSlices());
  return ratio <= small ? often
                        : static_cast<int64_t>(llvm::PowerOf2Ceil(
                              static_cast<uint64_t>(std::clamp(2 * ratio, least, most))));
}

void prepareRecurrences(Block &block, bool isForward) {
  Emitter e(block.getParentOp()->getLoc(), &block);
  Tensors t(e);
  for (RecurOp op : llvm::to_vector(block.getOps<RecurOp>())) {
    e.setInsertionPoint(op);
    e.setLoc(op.getLoc());
    expandHeads(t, op);
    if (!op.getReplayed().empty())
      hoistFromStep(t, op);
    expandIntervals(t, op);
  }
  for (RecurOp op : llvm::to_vector(block.getOps<RecurOp>())) {
    hoistFromStep(t, op);
    if (!isForward)
      keepStates(op, chooseInterval(op));
  }
}

/// Gives the copy's ops, and what it yields.
static std::pair<Differentiation::Operations, Values>
copyStep(const Differentiation &d, Differentiation &inner, RecurOp op, ValueRange arguments) {
  for (auto [original, argument] : llvm::zip_equal(op.getStep().getArguments(), arguments))
    if (d.isActive(original))
      inner.activate(argument);
  Values yielded;
  Differentiation::Operations ops =
      inner.record([&] { yielded = cloneBody(inner.e, op.getStep(), arguments); });
  return {ops, yielded};
}

namespace {
/// The linear values of some of a list of values, which become operands of the derived loop.
struct Carried {
  SmallVector<size_t> places;
  Linears linears;

  Values getValues() const {
    return llvm::map_to_vector(linears, [](Linear linear) { return linear.value; });
  }
  /// Gives each of the values its argument of the derived step.
  void seed(Differentiation &inner, ValueRange values, ValueRange arguments) const {
    for (auto [place, linear, argument] : llvm::zip(places, linears, arguments))
      inner.add(values[place], linear.with(argument));
  }
  /// Gives whether a next one is masked where this was not, so that the step must be derived again.
  bool follow(const Differentiation &inner, ValueRange next) {
    bool changes = false;
    for (auto [place, linear] : llvm::zip_equal(places, linears))
      changes |= inner.get(next[place]).isMasked && !std::exchange(linear.isMasked, true);
    return changes;
  }
};
} // namespace

static Carried carryStates(Differentiation &d, RecurOp op, ValueRange given) {
  Carried carried;
  for (auto [place, state] : llvm::enumerate(op.getStates()))
    if (d.isActive(state)) {
      carried.places.push_back(place);
      carried.linears.push_back(
          d.get(given[place])
              .with(d.t.cast(d.getOrZeros(given[place]), getShape(state.getType()))));
    }
  // A loop has a state, even if no derivative passes from step to step.
  if (carried.places.empty())
    carried.linears.push_back({d.t.splat(d.e.boolean(false), {})});
  return carried;
}

static Carried takeGiven(const Differentiation &d, ValueRange stacks) {
  Carried given;
  for (auto [place, stack] : llvm::enumerate(stacks))
    if (Linear linear = d.get(stack)) {
      given.places.push_back(place);
      given.linears.push_back(linear);
    }
  return given;
}

/// Makes the loop until it is known which of the carried values are masked.
static RecurOp settle(function_ref<RecurOp(bool &)> create) {
  for (;;) {
    bool changes = false;
    RecurOp made = create(changes);
    if (!changes)
      return made;
    made.erase();
  }
}

void RecurOp::pullBack(Differentiation &d) {
  Tensors &t = d.t;
  Carried states = carryStates(d, *this, getFinals()), outputs = takeGiven(d, getOutputs());
  Values init = states.getValues(), inputs = join(getInputs(), outputs.getValues());
  size_t count = getInit().size();
  // For each output of the backward loop: whose cotangent it is, and whether every step adds to it.
  SmallVector<std::tuple<Value, Linear, bool>> targets;
  RecurOp made = settle([&](bool &changes) {
    return createRecur(
        t, {init, inputs, !getReverse(), getKept(), getInterval()}, [&](ValueRange x) {
          ValueRange arguments = x.slice(init.size(), getStep().getNumArguments());
          Differentiation inner = d.enterStep();
          auto [ops, yielded] = copyStep(d, inner, *this, arguments);
          states.seed(inner, yielded, x);
          outputs.seed(inner, ArrayRef(yielded).drop_front(count),
                       x.take_back(outputs.places.size()));
          inner.sweep(ops);
          changes = !states.places.empty() && states.follow(inner, arguments);
          Yields yields{
              Values(x.take_front(init.size())), Values(ArrayRef(yielded).take_front(count)), {}};
          for (auto [place, next] : llvm::zip(states.places, yields.states))
            next = inner.getOrZeros(arguments[place]);
          targets.clear();
          for (auto [input, slice] : llvm::zip_equal(getInputs(), arguments.drop_front(count)))
            if (Linear linear = inner.get(slice))
              targets.emplace_back(input, linear, false);
          for (auto [value, linear] : inner.getOwed())
            targets.emplace_back(value, linear, true);
          for (auto [value, linear, isSummed] : targets)
            yields.outputs.push_back(linear.value);
          return yields;
        });
  });
  for (auto [place, linear, last] : llvm::zip(states.places, states.linears, made.getFinals()))
    d.add(getInit()[place], linear.with(last));
  for (auto [target, stack] : llvm::zip_equal(targets, made.getOutputs())) {
    auto [value, linear, isSummed] = target;
    d.add(value,
          linear.with(isSummed ? t.sumTo(stack, value) : t.cast(stack, getShape(value.getType()))));
  }
}

void RecurOp::pushForward(Differentiation &d) {
  Carried states = carryStates(d, *this, getInit()), slices = takeGiven(d, getInputs()), outputs;
  size_t count = getInit().size(), varied = states.places.size();
  Values init = join(getInit(), ArrayRef(states.getValues()).take_front(varied));
  RecurOp made = settle([&](bool &changes) {
    return createRecur(
        d.t, {init, join(getInputs(), slices.getValues()), getReverse()}, [&](ValueRange x) {
          Values arguments = join(x.take_front(count), x.slice(init.size(), getInputs().size()));
          Differentiation inner = d.enterStep();
          auto [ops, yielded] = copyStep(d, inner, *this, arguments);
          states.seed(inner, arguments, x.drop_front(count));
          slices.seed(inner, ArrayRef(arguments).drop_front(count),
                      x.take_back(slices.places.size()));
          inner.sweep(ops);
          changes = varied > 0 && states.follow(inner, yielded);
          outputs = takeGiven(inner, ArrayRef(yielded).drop_front(count));
          Yields yields{Values(ArrayRef(yielded).take_front(count)), {}, outputs.getValues()};
          for (size_t place : states.places)
            yields.states.push_back(inner.getOrZeros(yielded[place]));
          return yields;
        });
  });
  for (auto [place, linear, last] :
       llvm::zip(states.places, states.linears, made.getFinals().drop_front(count)))
    d.add(getFinals()[place], linear.with(last));
  for (auto [place, linear, stack] :
       llvm::zip_equal(outputs.places, outputs.linears, made.getOutputs()))
    d.add(getOutputs()[place],
          linear.with(d.t.cast(stack, getShape(getOutputs()[place].getType()))));
}

} // namespace kernelfuse::kernel
