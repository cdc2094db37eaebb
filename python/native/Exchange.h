// Reads a tensor through DLPack's exchange table, which needs no capsule and allocates nothing.
#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <optional>

namespace kernelfuse::python {

/// Nothing if the object's type has no such table. The sizes and strides are the object's own, and
/// last until Python code runs again.
std::optional<DLTensor> borrowTensor(nanobind::handle object);

} // namespace kernelfuse::python
