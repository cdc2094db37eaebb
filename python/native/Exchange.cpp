// Reads a tensor through DLPack's exchange table.

#include "Exchange.h"

namespace nb = nanobind;

namespace kernelfuse::python {
namespace {
/// The start of `DLPackExchangeAPI` in major version 1, which Debian's header is too old to have.
struct Exchange {
  uint32_t major, minor;
  const Exchange *older;
  void *allocate, *share, *adopt;
  int (*borrow)(void *object, DLTensor *tensor);
};
} // namespace

static const Exchange *findExchange(nb::handle type) {
  nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (capsule.is_none())
    return nullptr;
  const auto *exchange =
      static_cast<const Exchange *>(nb::cast<nb::capsule>(capsule).data("dlpack_exchange_api"));
  while (exchange && exchange->major != 1)
    exchange = exchange->older;
  return exchange && exchange->borrow ? exchange : nullptr;
}

std::optional<DLTensor> borrowTensor(nb::handle object) {
  // For the latest type that was asked about, which is kept alive. The GIL guards them.
  static nb::handle type;
  static const Exchange *exchange = nullptr;
  if (PyCapsule_CheckExact(object.ptr()))
    return std::nullopt;
  if (!object.type().is(type)) {
    exchange = findExchange(object.type());
    std::exchange(type, object.type().inc_ref()).dec_ref();
  }
  if (!exchange)
    return std::nullopt;
  DLTensor tensor{.device = {kDLCPU, 0}};
  if (exchange->borrow(object.ptr(), &tensor) != 0)
    throw nb::python_error();
  return tensor;
}

} // namespace kernelfuse::python
