// Rewrites a region that needs several sweeps of its lines into what a schedule can run.
#pragma once

#include "kernelfuse/Dialect/Plan/IR/Phases.h"
#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/IR/DistinctFunctions.h"

namespace kernelfuse::plan {

/// One detached region for each phase. What later phases need goes through temporaries, for
/// whose parameters `Grouping::fits` leaves room.
llvm::SmallVector<mlir::OwningOpRef<FusedOp>> splitPhases(FusedOp fused, const Phases &phases,
                                                          Emitter &host);

/// In a tile that is swept forwards, a backward scan meets the positions past the line's end first.
/// This gives each such scan a flag that makes it skip them.
void flagBackwardScans(FusedOp fused, DistinctFunctions &combiners);

} // namespace kernelfuse::plan
