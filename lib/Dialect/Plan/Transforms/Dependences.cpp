// Which of a program's regions must run before which.

#include "Dependences.h"
#include "kernelfuse/Dialect/Plan/IR/Accesses.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelfuse::plan {

/// The addresses of the whole buffers that the op loads from or stores to: one for each member.
static SmallVector<Value, 1> getBuffers(Operation *op) {
  Value address = llvm::TypeSwitch<Operation *, Value>(op)
                      .Case<LoadOp, StoreOp, GatherOp, ScatterOp>(
                          [](auto access) { return access.getAddress(); })
                      .Default(Value());
  if (!address)
    return {};
  SmallVector<Value, 1> buffers{address};
  if (auto argument = dyn_cast<BlockArgument>(address)) {
    OperandRange values = cast<BatchOp>(argument.getOwner()->getParentOp()).getValues();
    buffers.clear();
    for (size_t i = argument.getArgNumber(); i < values.size();
         i += argument.getOwner()->getNumArguments())
      buffers.push_back(values[i]);
  }
  for (Value &buffer : buffers)
    buffer = getBuffer(buffer);
  return buffers;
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
    for (Operation &op : *FusedOp(regions[number]).getBody())
      for (Value buffer : getBuffers(&op)) {
        History &history = histories[getMemory(buffer)];
        if (history.writer)
          earlier.push_back(*history.writer);
        if (isLoad(&op)) {
          history.readersSince.push_back(number);
        } else {
          earlier.append(history.readersSince);
          history = {number, {}};
        }
      }
    llvm::erase(earlier, number);
    llvm::sort(earlier);
    earlier.erase(llvm::unique(earlier), earlier.end());
  }
  return dependences;
}

} // namespace kernelfuse::plan
