// The values of one run of the reference, and how its ops read and write their elements.

#include "Frame.h"

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Target/Elements.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"

#include <cstring>

using namespace mlir;

namespace kernelfuse::reference {

static char *locate(const Tensor &tensor, Index index) {
  int64_t offset = 0;
  for (size_t d = 0; d < index.size(); ++d)
    offset += index[d] * tensor.strides[d];
  return static_cast<char *>(tensor.data) + offset * getByteSize(tensor.type);
}

uint64_t read(const Tensor &tensor, Index index) {
  uint64_t bits = 0;
  std::memcpy(&bits, locate(tensor, index), getByteSize(tensor.type));
  return tensor.type == ElementType::I1 ? bits != 0 : bits;
}

void write(const Tensor &tensor, Index index, uint64_t bits) {
  std::memcpy(locate(tensor, index), &bits, getByteSize(tensor.type));
}

void forEachIndex(Index shape, function_ref<void(Index)> visit) {
  if (llvm::is_contained(shape, 0))
    return;
  SmallVector<int64_t, 8> index(shape.size());
  for (bool more = true; more;) {
    visit(index);
    more = false;
    for (size_t d = shape.size(); d-- > 0 && !more;) {
      more = ++index[d] < shape[d];
      if (!more)
        index[d] = 0;
    }
  }
}

int64_t Frame::getIndex(OpFoldResult index) const {
  if (isa<Attribute>(index))
    return *getConstantIntValue(index);
  return static_cast<int64_t>(read(get(cast<Value>(index)), {}));
}

Status Frame::define(OpResult result, OwnedTensor tensor) {
  for (auto [d, stated, size] :
       llvm::enumerate(kernel::getShape(result.getType()), tensor.view.shape))
    if (ShapedType::isStatic(stated) && stated != size)
      return refuse(result.getOwner(), "dimension ", d, " has size ", size, ", but its type says ",
                    stated);
  values[result] = std::move(tensor);
  return {};
}

Result<Tensor> Frame::create(OpResult result, const Shape &shape) {
  if (Result<int64_t> count = countElements(shape); !count.ok())
    return refuse(result.getOwner(), getErrorText(count.getStatus()));
  KERNELFUSE_LET(tensor, allocateOnHost(translateType(getElementTypeOrSelf(result)), shape));
  KERNELFUSE_TRY(define(result, tensor));
  return tensor.view;
}

Result<Shape> Frame::getBroadcastShape(Operation *op, ValueRange operands,
                                       std::optional<std::pair<size_t, size_t>> indexed) const {
  size_t rank = 0;
  for (Value operand : operands)
    rank = std::max(rank, kernel::getShape(operand.getType()).size());
  Shape shape(rank, 1);
  std::vector<std::optional<size_t>> givenBy(rank);
  for (auto [number, operand] : llvm::enumerate(operands)) {
    Shape own = get(operand).shape;
    for (auto [d, stated] : llvm::enumerate(kernel::getShape(operand.getType()))) {
      size_t at = rank - own.size() + d;
      if (stated == 1 || indexed == std::pair(number, d))
        continue;
      if (givenBy[at] && shape[at] != own[d])
        return refuse(op, "operands ", *givenBy[at], " and ", number, " have sizes ", shape[at],
                      " and ", own[d], " in dimension ", at,
                      "; they must be equal, as only a static 1 broadcasts");
      shape[at] = own[d];
      givenBy[at] = givenBy[at].value_or(number);
    }
  }
  return shape;
}

Tensor broadcast(const Tensor &own, const Shape &shape) {
  Shape strides(shape.size(), 0);
  for (size_t d = 0; d < own.shape.size(); ++d)
    strides[shape.size() - own.shape.size() + d] = own.shape[d] == 1 ? 0 : own.strides[d];
  return {own.type, own.data, shape, strides};
}

std::vector<uint64_t> Frame::getSlots(const Body &body, size_t arguments) const {
  std::vector<uint64_t> slots(arguments);
  for (Value scalar : body.outside)
    slots.push_back(read(get(scalar), {}));
  return slots;
}

} // namespace kernelfuse::reference
