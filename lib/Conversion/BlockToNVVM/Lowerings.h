// The lowerings of the block ops that are more than one machine operation.
#pragma once

#include "Machine.h"
#include "kernelfuse/Dialect/Block/IR/BlockOps.h"

namespace kernelfuse::nvvm {

// Accesses.cpp
Values lowerLoad(Machine &machine, block::LoadOp load);
void lowerStore(Machine &machine, block::StoreOp store);
void lowerUpdate(Machine &machine, block::UpdateOp update);

// BlockScan.cpp
Values lowerBlockScan(Machine &machine, block::ScanOp scan);

// LookBack.cpp
Values lowerClaim(Machine &machine, block::ClaimOp claim);
/// Run by a whole warp, for one of each lane's columns. Posts the tile's `total`, and gives all
/// that comes before the tile, which is unspecified for tile 0.
Values lookBack(Machine &machine, block::ScanOp scan, Int column, mlir::ValueRange total);

} // namespace kernelfuse::nvvm
