#include "hopcast/native/binding.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <functional>
#include <future>
#include <thread>

#include "hopcast/native/census.hpp"
#include "hopcast/native/flat.hpp"
#include "hopcast/native/huge_pages.hpp"
#include "hopcast/native/unfolded_size.hpp"
#include "hopcast/native/unmatched.hpp"

namespace hopcast {

// NOLINTNEXTLINE(performance-unnecessary-value-param): each column is moved from
OutputColumns to_numpy(Columns columns) {
  OutputColumns arrays;
  for (auto& [name, values] : columns) arrays.emplace(name, to_numpy(std::move(values)));
  return arrays;
}

nb::tuple to_python(const PackedBlock& block) {
  return nb::make_tuple(block.length, block.base,
                        nb::bytes(block.planes.data(), block.planes.size()));
}

void check_for_interrupt() {
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

namespace {

template <std::size_t N>
std::vector<std::string> names(const std::array<std::string_view, N>& views) {
  return {views.begin(), views.end()};
}

// Runs `work` on a thread of its own, which Ctrl-C asks to stop.
template <typename Result>
Result interruptibly(Result (*work)(const Trace&, const Slice&, const std::stop_token&),
                     const Trace& trace, const Slice& slice) {
  const nb::gil_scoped_release release;
  std::packaged_task<Result(std::stop_token)> task(std::bind_front(work, std::cref(trace), slice));
  std::future<Result> result = task.get_future();
  const std::jthread worker(std::move(task));
  while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
    check_for_interrupt();
  return result.get();
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    const nb::object type = nb::module_::import_("hopcast.errors").attr("HopcastError");
    PyErr_Format(type.ptr(), "%s", error.what());  // replaces bytes that are not UTF-8
  }
}

void bind_vocabulary(nb::module_& module) {
  module.attr("ACTIONS") = names(kActionNames);
  module.attr("FIELDS") = names(kFieldNames);
  module.attr("OPERATORS") = names(kOperatorNames);
  module.attr("MAX_RANKS") = kMaxRanks;

  nb::enum_<Operator> operators(module, "Operator");
  for (std::size_t code = 0; code < kOperatorNames.size(); ++code) {
    operators.value(std::string(kOperatorNames[code]).c_str(), static_cast<Operator>(code));
  }
  nb::enum_<Phase>(module, "Phase")
      .value("all", Phase::all)
      .value("startup", Phase::startup)
      .value("loop", Phase::loop)
      .value("shutdown", Phase::shutdown)
      .value("marked", Phase::marked);
  nb::class_<Slice>(module, "Slice")
      .def(nb::init<>())
      .def_rw("phase", &Slice::phase)
      .def_rw("first_step", &Slice::first_step)
      .def_rw("end_step", &Slice::end_step)
      .def_rw("mark", &Slice::mark);
}

using Planes = nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

auto unpack_all(const std::vector<std::tuple<std::size_t, std::int64_t, Planes>>& blocks) {
  std::size_t total = 0;
  for (const auto& [length, base, planes] : blocks) total += length;
  Values values;
  values.reserve(total);
  prefer_huge_pages(values.data(), total * sizeof values[0]);
  for (const auto& [length, base, planes] : blocks)
    unpack(length, base, {static_cast<const std::uint8_t*>(planes.data()), planes.size()}, values);
  return hand_over<nb::memview>(std::move(values));
}

void bind_trace(nb::module_& module) {
  module.def("unpack", &unpack_all);
  module.def("pack", [](const InputArray& values) { return to_python(pack(view(values))); });
  nb::class_<Census>(module, "Census")
      .def_ro("calls", &Census::calls)
      .def_ro("messages", &Census::messages)
      .def_ro("bytes", &Census::bytes)
      .def_ro("collectives", &Census::collectives)
      .def_prop_ro("balanced", &Census::balanced);

  nb::class_<Trace>(module, "Programs")
      .def(
          "__init__",
          [](Trace* self, const nb::dict& arrays, std::vector<std::string> site_names) {
            ColumnViews columns;
            for (const auto [name, array] : arrays) {
              columns[nb::cast<std::string>(name)] = view(nb::cast<InputArray>(array, false));
            }
            new (self) Trace(columns, std::move(site_names));
          },
          nb::keep_alive<1, 2>())
      .def("has_io", &Trace::has_io)
      .def("steps", &count_steps)
      .def("unfolded_size", &unfolded_size)
      .def("census", [](const Trace& trace,
                        const Slice& slice) { return interruptibly(take_census, trace, slice); })
      .def("unmatched_call", &describe_unmatched_call, nb::call_guard<nb::gil_scoped_release>())
      .def("pairs",
           [](const Trace& trace, const Slice& slice) {
             return to_numpy(interruptibly(count_pairs, trace, slice));
           })
      .def("flatten", [](const Trace& trace, const Slice& slice, bool with_loops) {
        const Loops loops = with_loops ? Loops::report : Loops::unfold;
        return to_numpy(without_gil([&] { return flatten(trace, slice, loops); }));
      });
}

void bind_expression_pool(nb::module_& module) {
  nb::class_<ExpressionPool>(module, "ExpressionPool")
      .def(nb::init<>())
      .def("constant", &ExpressionPool::constant)
      .def("variable", &ExpressionPool::variable)
      .def("combine", &ExpressionPool::combine)
      .def("lookup", [](ExpressionPool& pool, const InputArray& column,
                        ExpressionId index) { return pool.lookup(view(column), index); })
      .def("encode_column",
           [](ExpressionPool& pool, const Trace& trace, const InputArray& ranks,
              const InputArray& nodes, const InputArray& values, ExpressionId member) {
             return to_numpy(
                 encode_column(trace, view(ranks), view(nodes), view(values), member, pool));
           })
      .def("columns", [](const ExpressionPool& pool) {
        Columns columns;
        ExpressionPool(pool).write(columns);
        return to_numpy(std::move(columns));
      });

  module.def("communicator_columns", [](const std::vector<InputArray>& communicators) {
    Columns columns;
    for (const InputArray& members : communicators) write_communicator(view(members), 0, columns);
    return to_numpy(std::move(columns));
  });
}

}  // namespace
}  // namespace hopcast

NB_MODULE(_native, module) {
  // The command collects no garbage, so whatever is in a cycle at exit would look leaked.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(hopcast::translate_error);
  hopcast::bind_vocabulary(module);
  hopcast::bind_trace(module);
  hopcast::bind_expression_pool(module);
  hopcast::bind_convert(module);
  hopcast::bind_collectives(module);
  hopcast::bind_replay(module);
}
