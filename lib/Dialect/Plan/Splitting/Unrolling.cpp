// Writes out a step along the few dimensions in which it mixes its states, so that it is scalar.

#include "Splitting.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;

namespace kernelfuse::plan {

/// The ops that the states need, in order.
static Operations getChain(const Loop &loop) {
  DenseSet<Value> needed;
  Operations chain;
  for (Operation &op : llvm::reverse(*loop.fused.getBody()))
    if (isa<AdvanceOp>(op) ||
        llvm::any_of(op.getResults(), [&](Value own) { return needed.contains(own); })) {
      chain.push_back(&op);
      needed.insert_range(getUsedValues(&op));
    }
  std::ranges::reverse(chain);
  return chain;
}

Dims findMixedDims(const Loop &loop) {
  Dims dims = 0;
  for (Operation *op : getChain(loop))
    llvm::TypeSwitch<Operation *>(op).Case<TotalOp, ExchangeOp>(
        [&](auto own) { dims |= toDims(own.getDimensions()); });
  return dims;
}

namespace {
using Indices = SmallVector<int64_t>;

class Unroller {
public:
  Unroller(const Loop &loop, Dims dims, const SymbolTable &symbols, Emitter &host, Block *body)
      : loop(loop), dims(dims), symbols(symbols), host(host), e(loop.fused.getLoc(), body) {}

  SmallVector<Indices, 0> list(Dims along, const Indices &others) const {
    SmallVector<Indices, 0> all{others};
    for (int64_t d : listDims(along & dims))
      for (Indices indices : std::exchange(all, {}))
        for (indices[d] = 0; indices[d] < loop.getSize(d); ++indices[d])
          all.push_back(indices);
    return all;
  }

  void run(Operation *op, const Indices &indices) {
    e.setLoc(op->getLoc());
    for (auto [result, made] : llvm::zip_equal(op->getResults(), emit(op, indices)))
      values[result][indices] = made;
  }

private:
  Value get(Value value, Indices indices) const {
    for (auto [d, index] : llvm::enumerate(indices))
      index = (loop.getDims(value) >> d & 1) != 0 ? index : 0;
    return value.getParentBlock() == loop.fused.getBody() ? values.at(value).at(indices) : value;
  }
  Values get(ValueRange operands, const Indices &indices) const {
    return llvm::map_to_vector(operands, [&](Value value) { return get(value, indices); });
  }
  bool isUnrolled(int64_t dimension) const { return (dims >> dimension & 1) != 0; }

  Values fold(Operation *op, IRMapping &mapping) {
    Operation *copy = e.clone(*op, mapping);
    Values folded;
    if (copy->hasTrait<OpTrait::ConstantLike>() || failed(e.tryFold(copy, folded)) ||
        folded.empty())
      return copy->getResults();
    copy->erase();
    mapping.map(op->getResults(), folded);
    return folded;
  }

  Values emitTotal(TotalOp total, const Indices &indices) {
    Block &combiner = symbols.lookup<func::FuncOp>(total.getCombiner()).front();
    Values state;
    for (const Indices &own : list(toDims(total.getDimensions()), indices)) {
      state.append(get(total.getInputs(), own));
      if (state.size() < combiner.getNumArguments())
        continue;
      IRMapping mapping;
      mapping.map(combiner.getArguments(), state);
      for (Operation &op : combiner.without_terminator())
        fold(&op, mapping);
      state = llvm::map_to_vector(combiner.back().getOperands(),
                                  [&](Value value) { return mapping.lookup(value); });
    }
    return state;
  }

  Value emitExchange(ExchangeOp exchange, const Indices &indices) {
    Value picked;
    for (const Indices &own : list(toDims(exchange.getDimensions()), indices)) {
      Int isIt = e.boolean(true);
      for (auto [d, index] : llvm::zip_equal(exchange.getDimensions(), exchange.getIndices()))
        isIt = e(get(index, indices)).equals(own[d]) & isIt;
      picked = picked ? Value(e.select(isIt, get(exchange.getSource(), own), picked))
                      : get(exchange.getSource(), own);
    }
    return picked;
  }

  Value emitLoad(LoadOp load, const Indices &indices) {
    Int address = host(load.getAddress());
    Values strides(load.getStrides()), bounds;
    for (int64_t d : listDims(dims))
      address = address + host(std::exchange(strides[d], host.i64(0))) *
                              (indices[d] * getByteSize(load.getType()));
    for (WithinOp bound : llvm::to_vector(getView(load)->bounds)) {
      int64_t shift = indices[bound.getDimension()];
      bounds.push_back(WithinOp::create(e, bound.getDimension(), host(bound.getFrom()) - shift,
                                        host(bound.getTo()) - shift));
    }
    return LoadOp::create(e, load.getType(), address, bounds, strides, load.getAliased(),
                          ComponentAttr(), AccessAttr());
  }

  Values emit(Operation *op, const Indices &indices) {
    if (auto total = dyn_cast<TotalOp>(op))
      return emitTotal(total, indices);
    if (auto exchange = dyn_cast<ExchangeOp>(op))
      return {emitExchange(exchange, indices)};
    if (auto load = dyn_cast<LoadOp>(op))
      return {emitLoad(load, indices)};
    if (auto index = dyn_cast<IndexOp>(op); index && isUnrolled(index.getDimension()))
      return {e.i64(indices[index.getDimension()])};
    if (auto bound = dyn_cast<WithinOp>(op); bound && isUnrolled(bound.getDimension()))
      return {(e(bound.getFrom()) <= indices[bound.getDimension()]) &
              (e(bound.getTo()) > indices[bound.getDimension()])};
    IRMapping mapping;
    for (Value used : getUsedValues(op))
      mapping.map(used, get(used, indices));
    Values made = fold(op, mapping);
    if (auto carry = dyn_cast<CarryOp>(op))
      made.front().getDefiningOp<CarryOp>().setDimensions(
          listDims(toDims(carry.getDimensions()) & ~dims));
    return made;
  }

  const Loop &loop;
  Dims dims;
  const SymbolTable &symbols;
  Emitter &host;
  Emitter e;
  DenseMap<Value, std::map<Indices, Value>> values;
};
} // namespace

Unrolled unroll(const Loop &loop, Dims dims, const SymbolTable &symbols, Emitter &host) {
  Unrolled made{loop.fused.cloneWithoutRegions(), {}};
  Unroller unroller(loop, dims, symbols, host, &made.fused->getRegion().emplaceBlock());
  for (Operation *op : getChain(loop))
    for (const Indices &indices :
         unroller.list(loop.getDims(op), Indices(loop.fused.getSizes().size(), 0))) {
      unroller.run(op, indices);
      if (const auto *own = llvm::find(loop.carries, dyn_cast<CarryOp>(op));
          own != loop.carries.end())
        made.components.push_back({static_cast<size_t>(own - loop.carries.begin()), indices});
    }
  for (int64_t d : listDims(dims))
    made.fused->getSizesMutable()[d].set(host.i64(1));
  eraseDeadOps(*made.fused->getBody());
  return made;
}

} // namespace kernelfuse::plan
