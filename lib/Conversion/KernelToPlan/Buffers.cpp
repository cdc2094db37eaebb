// The memory that holds a grouping's arguments, results, constants and temporaries.

#include "Grouping.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kernelfuse::fusion {

const Buffer &Grouping::getOperand(unsigned number, Value value) {
  const Buffer *&known = operands[number];
  if (!known) {
    Buffer buffer{plan::AddressOp::create(host, number),
                  {},
                  flow.getSizes(value),
                  getElementTypeOrSelf(value)};
    for (auto [d, size] : llvm::enumerate(buffer.sizes))
      buffer.strides.push_back(isUnit(size) ? Value(host.i64(0))
                                            : Value(plan::StrideOp::create(host, number, d)));
    known = &buffers.emplace_back(std::move(buffer));
  }
  return *known;
}

const Buffer &Grouping::getArgument(unsigned number) {
  return getOperand(number, program.getArgument(number));
}

const Buffer &Grouping::getResult(unsigned number) {
  return getOperand(program.getNumArguments() + number, results[number]);
}

const Buffer &Grouping::createPacked(const Exprs &shape, Type element, Value address) {
  Buffer buffer{address, {}, shape, element};
  Values sizes = flow.shapes.onHost(buffer.sizes);
  for (size_t d = 0; d < sizes.size(); ++d)
    buffer.strides.push_back(host.product(ValueRange(sizes).drop_front(d + 1)));
  return buffers.emplace_back(std::move(buffer));
}

const Buffer &Grouping::createTemporary(const Exprs &sizes, Type element) {
  Int bytes = host.product(flow.shapes.onHost(sizes)) * getByteSize(element);
  return createPacked(sizes, element, plan::TemporaryOp::create(host, bytes));
}

const Buffer &Grouping::createTemporary(Value value) {
  return createTemporary(flow.getSizes(value), getElementTypeOrSelf(value));
}

Grouping::Home Grouping::getHome(Value value) {
  Home &home = homes[value];
  if (home.buffer)
    return home;
  if (auto argument = dyn_cast<BlockArgument>(value))
    home.buffer = &getArgument(argument.getArgNumber());
  else
    home.buffer = &createPacked(
        flow.getSizes(value), getElementTypeOrSelf(value),
        plan::ConstantOp::create(
            host, cast<ElementsAttr>(value.getDefiningOp<arith::ConstantOp>().getValue())));
  return home;
}

const Buffer &Grouping::getTarget(const Root &root, Value value) {
  std::optional<unsigned> result = root.copyTo ? root.copyTo : returnedAs.lookup(value);
  if (result)
    return standIns.contains(*result) ? *standIns[*result] : getResult(*result);
  // Whether another region reads it is not known yet, so its store is counted now and dropped
  // later.
  return createTemporary(value);
}

} // namespace kernelfuse::fusion
