// The reference's gathers and scatters.

#include "Frame.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"

using namespace mlir;

namespace kernelfuse::reference {

/// The index with the one from `indices` on the axis, if that is below `size`.
static std::optional<Shape> follow(const Tensor &indices, Index index, int64_t axis, int64_t size) {
  Shape followed = index.vec();
  followed[axis] = llvm::SignExtend64(read(indices, index), 8 * getByteSize(indices.type));
  return followed[axis] >= 0 && followed[axis] < size ? std::optional(followed) : std::nullopt;
}

static Status runGather(Frame &frame, kernel::GatherOp gather) {
  KERNELFUSE_LET(shape, frame.getBroadcastShape(gather, gather->getOperands().take_front(2),
                                                {{0, gather.getAxis()}}));
  KERNELFUSE_LET(result, frame.create(gather->getResult(0), shape));
  Tensor source = frame.broadcast(gather.getSource(), shape),
         indices = frame.broadcast(gather.getIndices(), shape);
  int64_t size = frame.get(gather.getSource()).shape[gather.getAxis()];
  uint64_t fill = gather.getFill() ? read(frame.get(gather.getFill()), {}) : 0;
  forEachIndex(shape, [&](Index index) {
    std::optional<Shape> from = follow(indices, index,
                                       gather.getAxisAttr().getInt() + gather.getType().getRank() -
                                           gather.getSource().getType().getRank(),
                                       size);
    write(result, index, from ? read(source, *from) : fill);
  });
  return {};
}

static Status runScatter(Frame &frame, kernel::ScatterOp scatter) {
  int64_t axis = scatter.getAxisAttr().getInt();
  KERNELFUSE_LET(shape, frame.getBroadcastShape(scatter, scatter->getOperands(), {{1, axis}}));
  Tensor base = frame.get(scatter.getBase()), values = frame.broadcast(scatter.getValues(), shape),
         indices = frame.broadcast(scatter.getIndices(), shape);
  KERNELFUSE_LET(result, frame.create(scatter->getResult(0), base.shape));
  if (!scatter.getCombiner()) {
    forEachIndex(base.shape, [&](Index index) { write(result, index, read(base, index)); });
    forEachIndex(shape, [&](Index index) {
      if (std::optional<Shape> to = follow(indices, index, axis, base.shape[axis]))
        write(result, *to, read(values, index));
    });
    return {};
  }
  // Each total is rounded only once.
  const Body &body = frame.bodies.get(scatter);
  KERNELFUSE_LET(totals, allocateOnHost(ElementType::I64, base.shape));
  auto apply = [](Function function, std::array<uint64_t, 2> operands) {
    uint64_t made = 0;
    function(operands.data(), &made);
    return made;
  };
  forEachIndex(base.shape, [&](Index index) {
    write(totals.view, index, apply(body.widen, {read(base, index)}));
  });
  forEachIndex(shape, [&](Index index) {
    if (std::optional<Shape> to = follow(indices, index, axis, base.shape[axis]))
      write(
          totals.view, *to,
          apply(body.compute, {read(totals.view, *to), apply(body.widen, {read(values, index)})}));
  });
  forEachIndex(base.shape, [&](Index index) {
    write(result, index, apply(body.narrow, {read(totals.view, index)}));
  });
  return {};
}

Status runGatherOrScatter(Frame &frame, Operation *op) {
  auto gather = dyn_cast<kernel::GatherOp>(op);
  return gather ? runGather(frame, gather) : runScatter(frame, cast<kernel::ScatterOp>(op));
}

} // namespace kernelfuse::reference
