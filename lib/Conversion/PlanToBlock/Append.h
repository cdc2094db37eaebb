// A compaction's stores, through a buffer.
#pragma once

#include "Cursor.h"

namespace kernelfuse::schedule {

bool canAppend(const Cursor &cursor, plan::ScatterOp scatter);
/// Takes the scatter's operands for each of the thread's elements.
void append(Cursor &cursor, plan::ScatterOp scatter, mlir::ValueRange values,
            mlir::ValueRange offsets, mlir::ValueRange conditions, bool once);

} // namespace kernelfuse::schedule
