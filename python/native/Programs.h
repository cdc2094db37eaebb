// Programs, and the bindings that describe or time one set of operands.
#pragma once

#include <nanobind/nanobind.h>

namespace kernelfuse::python {

void definePrograms(nanobind::module_ &module);

} // namespace kernelfuse::python
