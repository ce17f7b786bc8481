#include "hopcast/native/binding.hpp"

#include "convert/native/raw_source.hpp"
#include "convert/native/repair.hpp"
#include "convert/native/step_loop.hpp"

namespace hopcast {
namespace {

// File and host names need not be valid UTF-8.
nb::str decoded(const std::string& name) {
  return nb::steal<nb::str>(PyUnicode_DecodeFSDefaultAndSize(name.data(), std::ssize(name)));
}

Values copy_of(const InputArray& array) { return {array.data(), array.data() + array.size()}; }

}  // namespace

void bind_convert(nb::module_& module) {
  const nb::class_<Source> source(module, "Source");

  nb::class_<RawSource, Source>(module, "RawSource")
      .def(nb::init<const std::vector<std::string>&>())
      .def("facts", [](const RawSource& raw) { return to_numpy(raw.facts()); })
      .def("hosts", &RawSource::hosts)
      .def("executable",
           [](const RawSource& raw) { return decoded(raw.first_process().executable); })
      .def("library", [](const RawSource& raw) { return decoded(raw.first_process().library); });

  nb::class_<RepairedSource, Source>(module, "RepairedSource")
      .def(
          "__init__",
          [](RepairedSource* self, const Trace& trace, const InputArray& cutoffs,
             const InputArray& sites) {
            new (self) RepairedSource(trace, copy_of(cutoffs), copy_of(sites));
          },
          nb::keep_alive<1, 2>())
      .def("dropped", &RepairedSource::dropped);

  nb::class_<Converter>(module, "Converter")
      .def(nb::init<Source&>(), nb::keep_alive<1, 2>())
      .def("done", &Converter::done)
      .def("advance",
           [](Converter& converter) {
             return to_numpy(without_gil([&] { return converter.advance(); }));
           })
      .def("columns",
           [](const Converter& converter) {
             return to_numpy(without_gil([&] { return converter.assembler().columns(); }));
           })
      .def("unmodelled",
           [](const Converter& converter) { return converter.assembler().unmodelled(); })
      .def("sites", [](const Converter& converter) {
        nb::list sites;
        for (const Site& site : converter.assembler().sites()) {
          sites.append(nb::make_tuple(decoded(site.function), decoded(site.module), site.offset));
        }
        return sites;
      });

  module.def("find_step_loops", [](const Trace& trace) {
    return to_numpy(without_gil([&] { return find_step_loops(trace); }));
  });
}

}  // namespace hopcast
