#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace plimsoll::python {

// The library's plain structs, as Python's classes.
void bind_structs(nanobind::module_& module);

}  // namespace plimsoll::python
