// The batch schedule: the grids of many members lie end to end, and each block finds its member in
// an argument table. From there it runs any other schedule.

#include "Schedules.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"
#include "kernelfuse/Layout/TableSearch.h"

using namespace mlir;

namespace kernelfuse::schedule {

/// A row of up to this many values stays in registers. A longer one is read wherever it is used.
static constexpr size_t maxHeldValues = 24;

static Int load(Emitter &e, Int address, Type type, bool constant) {
  return e(block::LoadOp::create(e, type, address, e.i64(1), e.i32(1), /*from=*/Value(),
                                 /*vector=*/false,
                                 /*whole=*/true, constant, /*once=*/false)
               .getResult(0));
}

void expandReadTable(Emitter &e, plan::ReadTableOp read) {
  e.setInsertionPoint(read);
  auto [block, row] =
      table::findMember(e, e(read.getAddress()), read.getMembers(), std::ssize(read.getRow()),
                        e(block::IndexOp::create(e)), [&](Int address) {
                          return load(e, address, e.getI32Type(), /*constant=*/true);
                        });
  read.getBlock().replaceAllUsesWith(block);
  bool isHeld = read.getRow().size() <= maxHeldValues;
  for (auto [column, value] : llvm::enumerate(read.getRow())) {
    // LLVM would merge and hoist loads that it knew to be constant, and then spill them.
    auto emit = [&, offset = static_cast<int64_t>(column) * table::valueBytes,
                 type = value.getType()] {
      return e.fromBits(load(e, row + offset, e.getI64Type(), /*constant=*/isHeld), type);
    };
    if (isHeld)
      value.replaceAllUsesWith(emit());
    for (OpOperand &use : llvm::make_early_inc_range(value.getUses())) {
      e.setInsertionPoint(use.getOwner());
      use.set(emit());
    }
  }
  read.erase();
}

} // namespace kernelfuse::schedule
