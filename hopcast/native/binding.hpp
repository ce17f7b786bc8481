// What the stages' Python bindings share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "hopcast/native/planes.hpp"

namespace hopcast {

namespace nb = nanobind;

using InputArray = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy, std::int64_t, nb::ndim<1>>;
using OutputColumns = std::map<std::string, OutputArray>;

inline ValueSpan view(const InputArray& array) { return {array.data(), array.size()}; }

// Hands the memory over without a copy, to NumPy or as a memoryview.
template <typename Framework, typename Number>
nb::ndarray<Framework, Number, nb::ndim<1>> hand_over(std::vector<Number> numbers) {
  using Numbers = std::vector<Number>;
  auto owned = std::make_unique<Numbers>(std::move(numbers));
  const nb::capsule owner(owned.get(), [](void* p) noexcept { delete static_cast<Numbers*>(p); });
  Numbers& kept = *owned.release();
  return {kept.data(), {kept.size()}, owner};
}

inline OutputArray to_numpy(Values values) { return hand_over<nb::numpy>(std::move(values)); }
OutputColumns to_numpy(Columns columns);

// Its length, base and planes.
nb::tuple to_python(const PackedBlock& block);

// Raises KeyboardInterrupt in native code that runs without the GIL.
void check_for_interrupt();

template <typename Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

void bind_convert(nb::module_& module);
void bind_collectives(nb::module_& module);
void bind_replay(nb::module_& module);

}  // namespace hopcast
