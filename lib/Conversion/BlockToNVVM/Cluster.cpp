// The part of `block.scan` that joins the blocks of a cluster.
//
// Each block posts its total into the shared memory of all, with a tag beside each word, and polls
// its own. That needs no fence.

#include "Lowerings.h"
#include "kernelfuse/Layout/LookBackState.h"

#include "kernelfuse/Layout/SharedLayout.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace kernelfuse::nvvm {

/// An array that is cleared before the cluster's blocks join.
static Value allocateCleared(Machine &machine, block::ScanOp scan, int64_t words) {
  Emitter &e = machine.e;
  OpBuilder::InsertionGuard guard(e);
  Block &entry = scan->getParentOfType<FunctionOpInterface>().front();
  e.setInsertionPoint(&*llvm::find_if_not(entry, llvm::IsaPred<arith::ConstantOp>));
  Value array = machine.allocateShared(words);
  e.ifThen(machine.getThread() < warpLanes, [&] {
    for (int64_t first = 0; first < words; first += warpLanes)
      e.ifThen(machine.getThread() < words - first,
               [&] { machine.storeShared(array, machine.getThread() + first, e.i32(0)); });
  });
  return array;
}

void lowerJoin(Machine &machine, block::JoinOp join) {
  Emitter &e = machine.e;
  machine.clusterBarrier();
  // No block ends while another may post to it. It arrives long before it waits, and with no fence.
  Block *body = join->getBlock();
  e.setInsertionPointAfter(
      &*llvm::find_if(llvm::reverse(*body), llvm::IsaPred<block::ScanOp, block::JoinOp>));
  NVVM::ClusterArriveRelaxedOp::create(e, UnitAttr());
  e.setInsertionPoint(body->getTerminator());
  NVVM::ClusterWaitOp::create(e, UnitAttr());
}

Values scanCluster(Machine &machine, block::ScanOp scan, Int rank, ValueRange total) {
  Emitter &e = machine.e;
  int blocks = static_cast<int>(scan.getBlocks());
  int64_t words = countWords(total.getTypes());
  Value posted = allocateCleared(machine, scan, getClusterWords(blocks, words));
  Int lane = machine.getLane(), tag = e.i64(1);
  e.ifThen(lane < blocks, [&] {
    for (auto [i, word] : llvm::enumerate(packWords(e, total)))
      machine.postShared(lane, posted, (rank * words + static_cast<int64_t>(i)) * 2,
                         tagWord(e, tag, word));
  });
  auto look = [&](ValueRange) {
    return llvm::map_to_vector(llvm::seq(words), [&](int64_t i) -> Value {
      return machine.pollShared(posted, (lane % blocks * words + i) * 2);
    });
  };
  auto mustWait = [&](ValueRange seen) {
    Int tags = tag << 32;
    for (Value word : seen)
      tags = e(word) & tags;
    return machine.any(tags.equals(0));
  };
  Values tagged = e.retry(look({}), mustWait, look);
  return machine.scanLanes(scan.getCombinerAttr(), unpackTagged(e, tagged, total.getTypes()),
                           blocks,
                           /*stride=*/1);
}

} // namespace kernelfuse::nvvm
