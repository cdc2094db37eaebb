// A fused region while it grows.

#include "Region.h"

using namespace mlir;

namespace kernelfuse::fusion {

Region::Mark Region::mark() const {
  return {body->empty() ? nullptr : &body->back(),
          elements.size(),
          firstIndices.size(),
          positions.size(),
          accesses.size(),
          parameters.size(),
          axes,
          serial,
          footprint};
}

void Region::shrinkTo(const Mark &mark) {
  auto shrink = [](auto &list, size_t size) {
    while (list.size() > size)
      list.pop_back();
  };
  shrink(elements, mark.elements);
  shrink(firstIndices, mark.firstIndices);
  shrink(positions, mark.positions);
  shrink(accesses, mark.accesses);
  shrink(parameters, mark.parameters);
  while (!body->empty() && &body->back() != mark.last)
    body->back().erase();
  axes = mark.axes;
  serial = mark.serial;
  footprint = mark.footprint;
}

} // namespace kernelfuse::fusion
