// The handlers through which XLA runs a program, on its own buffers and stream.
#pragma once

#include <nanobind/nanobind.h>

namespace kernelfuse::python {

void defineXla(nanobind::module_ &module);

} // namespace kernelfuse::python
