// Which of a program's regions must run before which.

#include "Dependences.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::plan {

/// The address of the whole buffer that the op loads from or stores to, if it does.
static Value getBuffer(Operation *op) {
  Value address = llvm::TypeSwitch<Operation *, Value>(op)
                      .Case<LoadOp, StoreOp, GatherOp, ScatterOp>(
                          [](auto access) { return access.getAddress(); })
                      .Default(Value());
  while (auto offset = address ? address.getDefiningOp<arith::AddIOp>() : nullptr)
    address = offset.getLhs();
  return address;
}

SmallVector<SmallVector<size_t>> findDependences(ProgramOp program, ArrayRef<FusedOp> regions) {
  ArrayRef<int64_t> aliases = program.getAliases();
  DenseMap<int64_t, Value> operands;
  auto getMemory = [&](Value buffer) {
    auto operand = buffer.getDefiningOp<AddressOp>();
    if (!operand)
      return buffer;
    int64_t number = operand.getNumber();
    if (number < std::ssize(aliases) && aliases[number] >= 0)
      number = std::ssize(aliases) + aliases[number];
    return operands.try_emplace(number, buffer).first->second;
  };

  struct History {
    std::optional<size_t> writer;
    SmallVector<size_t, 1> readersSince;
  };
  DenseMap<Value, History> histories;
  SmallVector<SmallVector<size_t>> dependences(regions.size());
  for (auto [number, earlier] : llvm::enumerate(dependences)) {
    for (Operation &op : *FusedOp(regions[number]).getBody()) {
      Value buffer = getBuffer(&op);
      if (!buffer)
        continue;
      History &history = histories[getMemory(buffer)];
      if (history.writer)
        earlier.push_back(*history.writer);
      if (op.getNumResults() > 0) {
        history.readersSince.push_back(number);
      } else {
        earlier.append(history.readersSince);
        history = {number, {}};
      }
    }
    llvm::erase(earlier, number);
  }
  return dependences;
}

} // namespace kernelfuse::plan
