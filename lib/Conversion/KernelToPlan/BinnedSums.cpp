// The regions around a loop whose blocks add their partial sums into bins. They have no elements,
// and so no launch, for sizes at which each block stores its own sums.

#include "BinnedSums.h"

#include "kernelfuse/Layout/Bins.h"

using namespace mlir;

namespace kernelfuse::fusion {

void surroundBinnedSums(plan::FusedOp loop, Emitter &host) {
  auto stores = llvm::filter_to_vector(loop.getOps<plan::StoreOp>(),
                                       [](plan::StoreOp store) { return bool(store.getBins()); });
  Values strides{host.i64(1)};
  auto createRegion = [&](Int size, StringRef reason) {
    return plan::FusedOp::create(host, loop.getLoc(), Values{size}, ArrayRef<int64_t>{0}, reason);
  };
  for (plan::StoreOp store : stores) {
    plan::FusedOp clear = createRegion(host(store.getBins()) * (bins::bytesOfSum / 4),
                                       "it clears the exact sums of a loop");
    Emitter e(loop.getLoc(), clear.getBody());
    plan::StoreOp::create(e, e.i32(0), store.getAddress(), strides);
    loop->moveAfter(clear);
  }
  for (plan::StoreOp store : stores) {
    Int address = host(store.getAddress()), pitch = host(store.getBins());
    SmallVector<Int> starts;
    for (int bin = 0; bin < bins::count; ++bin)
      starts.push_back(address + bins::getOffset(pitch, host.i64(bin)));
    plan::FusedOp round = createRegion(pitch, "it rounds the exact sums of a loop");
    Emitter e(loop.getLoc(), round.getBody());
    auto load = [&](Type type, Int start, bool aliased) -> Value {
      return plan::LoadOp::create(e, type, start, ValueRange(), strides, aliased,
                                  plan::ComponentAttr(), plan::AccessAttr());
    };
    Values multiples = llvm::map_to_vector(
        starts, [&](Int start) { return load(e.getI64Type(), start, /*aliased=*/false); });
    Value sum = bins::join(e, e(load(e.getI32Type(), address, /*aliased=*/true)), multiples);
    plan::StoreOp::create(e, sum, address, strides).setAliased(true);
  }
}

} // namespace kernelfuse::fusion
