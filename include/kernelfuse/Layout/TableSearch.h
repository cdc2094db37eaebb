// How a kernel finds its member in an argument table.
#pragma once

#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/Support/TableLayout.h"

namespace kernelfuse::table {

struct Member {
  /// The block's number among its member's, and the address of that member's row.
  Int block, row;
};

/// `load` gives the 32 bits at an address.
inline Member findMember(Emitter &e, Int list, uint64_t members, int64_t columns, Int block,
                         llvm::function_ref<Int(Int)> load) {
  Int member = e.i32(0), firstBlock = e.i32(0);
  for (int64_t step = getListLength(members) / 2; step > 0; step /= 2) {
    Int later = member + step;
    Int start = load(list + later.toWidth(64) * firstBlockBytes);
    member = e.select(start <= block, later, member);
    firstBlock = e.select(start <= block, start, firstBlock);
  }
  Int own = block - firstBlock;
  return {own, list + member.toWidth(64) * (columns * valueBytes) + getRowsOffset(members)};
}

} // namespace kernelfuse::table
