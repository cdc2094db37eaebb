// Writes heads, and kept and replayed states, as plain loops.

#include "Steps.h"
#include "kernelfuse/IR/CloneBody.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// With the rank of a stack of `slice`.
static Value alignSlices(Tensors &t, Value stack, Value slice) {
  return t.addUnits(stack,
                    llvm::to_vector(llvm::seq<int64_t>(1, getRank(slice) + 2 - getRank(stack))));
}

static Value choose(Tensors &t, Value flag, Value then, Value otherwise) {
  return t.mapOne(otherwise, {flag, then, otherwise},
                  [&](ValueRange x) -> Value { return t.e.select(t.e(x[0]), x[1], x[2]); });
}

static Value pick(Tensors &t, Value stack, Value indices, Value slice) {
  return t.gather(stack, alignSlices(t, indices, slice), 0);
}

static Yields cloneStep(Tensors &t, RecurOp op, ValueRange arguments) {
  Values all = cloneBody(t.e, op.getStep(), arguments);
  ArrayRef<Value> rest = ArrayRef(all).drop_front(op.getInit().size());
  return {Values(ArrayRef(all).take_front(op.getInit().size())),
          Values(rest.take_front(op.getReplayed().size())),
          Values(rest.drop_front(op.getReplayed().size()))};
}

static void replace(Tensors &t, RecurOp &op, RecurOp made, ValueRange results) {
  for (auto [before, after] : llvm::zip_equal(op->getResults(), results))
    before.replaceAllUsesWith(t.cast(after, getShape(before.getType())));
  std::exchange(op, made).erase();
}

/// The index of the step that comes first, among those below `end`.
static Int getFirst(Int start, Int end, bool reverse) { return reverse ? end - 1 : start; }

void expandHeads(Tensors &t, RecurOp &op) {
  if (!op.getHeads())
    return;
  Emitter &e = t.e;
  Value heads = op.getHeads();
  // Backwards, the step before a head starts afresh.
  Value resets = op.getReverse() ? t.shift(heads, 0, /*reverse=*/true, e.boolean(true)) : heads;
  Values init(op.getInit()), starts;
  if (op.getPerSegment()) {
    Value position = t.iota(t.getSizes(heads).front(), 0, getRank(heads));
    Value segments = t.scan(
        Combiner::Add,
        t.mapOne(heads, {heads, position},
                 [&](ValueRange x) -> Value { return (e(x[0]) & (e(x[1]) > 0)).toWidth(64); }),
        {0});
    Value wanted = t.mapOne(heads, {resets, segments}, [&](ValueRange x) -> Value {
      return e.select(e(x[0]), x[1], e.i64(-1));
    });
    for (auto [first, state] : llvm::zip_equal(init, op.getStates())) {
      starts.push_back(pick(t, first, wanted, state));
      first = t.dropUnits(pick(t, first, t.toRank(e.i64(0), 1), state), 0);
    }
  }
  RecurOp made = createRecur(
      t, {init, join(op.getInputs(), resets, starts), op.getReverse()}, [&](ValueRange x) {
        Values arguments(x.drop_back(starts.size() + 1));
        for (size_t i = 0; i < init.size(); ++i)
          arguments[i] = choose(t, x[arguments.size()],
                                starts.empty() ? init[i] : x[arguments.size() + 1 + i], x[i]);
        return cloneStep(t, op, arguments);
      });
  replace(t, op, made, made->getResults());
}

/// Each state before each step, from a loop that starts again at every kept one.
static Values replayAll(Tensors &t, RecurOp op) {
  Emitter &e = t.e;
  int64_t interval = op.getIntervalOrOne();
  OpFoldResult length = t.getSizes(op.getInputs().front()).front();
  Value position = t.iota(length, 0, 1), end = e.toBits(t.toIndex(length));
  Value wanted = t.mapOne(position, position, [&](ValueRange x) -> Value {
    Int stretch = e(x[0]) / interval, start = stretch * interval;
    return e.select(
        e(x[0]).equals(getFirst(start, (start + interval).min(e(end)), !op.getReverse())), stretch,
        e.i64(-1));
  });
  Value resets = t.mapOne(wanted, wanted, [&](ValueRange x) -> Value { return e(x[0]) >= 0; });
  Values init, starts;
  for (auto [kept, state] : llvm::zip_equal(op.getReplayed(), op.getReplayedStates())) {
    starts.push_back(pick(t, kept, wanted, state));
    init.push_back(
        t.splat(e.zeros(getElementTypes(kept)).front(), ArrayRef(t.getSizes(kept)).drop_front()));
  }
  return createRecur(t, {init, join(op.getInputs(), resets, starts), !op.getReverse()},
                     [&](ValueRange x) {
                       ValueRange slices = x.slice(init.size(), op.getInputs().size());
                       Values states;
                       for (auto [state, start] : llvm::zip(x, x.take_back(init.size())))
                         states.push_back(choose(t, x.drop_back(init.size()).back(), start, state));
                       return Yields{cloneStep(t, op, join(op.getInit(), states, slices)).replayed,
                                     {},
                                     states};
                     })
      .getOutputs();
}

void expandIntervals(Tensors &t, RecurOp &op) {
  if (!op.getInterval())
    return;
  Emitter &e = t.e;
  Values history = op.getKeeps() ? Values() : replayAll(t, op);
  RecurOp made = createRecur(
      t, {op.getInit(), join(history, op.getInputs()), op.getReverse()}, [&](ValueRange x) {
        Yields yields = cloneStep(t, op, x);
        return Yields{yields.states, {}, join(yields.outputs, x.take_front(op.getKept().size()))};
      });
  Values results(made->getResults());
  if (op.getKeeps()) {
    int64_t interval = op.getIntervalOrOne();
    Int length = t.toIndex(t.getSizes(op.getInputs().front()).front());
    Value stretch = t.iota(getAsOpFoldResult(Value(length.ceilDiv(interval))), 0, 1),
          end = e.toBits(length);
    Value firsts = t.mapOne(stretch, stretch, [&](ValueRange x) -> Value {
      Int start = e(x[0]) * interval;
      return getFirst(start, (start + interval).min(e(end)), op.getReverse());
    });
    for (auto [kept, state] :
         llvm::zip(MutableArrayRef(results).take_back(op.getInit().size()), op.getStates()))
      kept = pick(t, kept, firsts, state);
  }
  replace(t, op, made, results);
}

} // namespace kernelfuse::kernel
