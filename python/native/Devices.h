// Devices, and memory that belongs to no library which the package knows.
#pragma once

#include <nanobind/nanobind.h>

namespace kernelfuse::python {

void defineDevices(nanobind::module_ &module);

} // namespace kernelfuse::python
