// The lowerings of the block ops that are more than one machine operation.
#pragma once

#include "Machine.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"

namespace kernelfuse::nvvm {

// Accesses.cpp
Values lowerLoad(Machine &machine, block::LoadOp load);
void lowerStore(Machine &machine, block::StoreOp store);
void lowerUpdate(Machine &machine, block::UpdateOp update);

// Approximations.cpp
bool isApproximate(mlir::Operation *op);
mlir::Value approximate(Emitter &e, mlir::Operation *op);

// BlockScan.cpp
Values lowerBlockScan(Machine &machine, block::ScanOp scan);

// Cluster.cpp
void lowerJoin(Machine &machine, block::JoinOp join);
/// Run by a whole warp of each block, in the order of their `ranks`. Gives lane i the totals of the
/// first i + 1.
Values scanCluster(Machine &machine, block::ScanOp scan, Int rank, mlir::ValueRange total);

// Copy.cpp
Int lowerBuffer(Machine &machine, block::BufferOp buffer);
void lowerCopy(Machine &machine, block::CopyOp copy);

// Divide.cpp
Values lowerDivide(Emitter &e, block::DivideOp divide);

// LookBack.cpp
Values lowerClaim(Machine &machine, block::ClaimOp claim);
/// Run by a whole warp, in which a group's worth of lanes share each `line` of the tile. Posts the
/// tile's `total`, and gives all that comes before the tile, which is unspecified for tile 0.
Values lookBack(Machine &machine, block::ScanOp scan, Int line, mlir::ValueRange total);

} // namespace kernelfuse::nvvm
