// spillway._halide: the directive, for the objects of Halide's own wheel.

#include <dlfcn.h>

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>

#include <spillway/spillway.h>

namespace spillway::python {
namespace {

namespace nb = nanobind;

/** The wheel is made with pybind11, whose objects give their C++ pointers to any code of the same ABI. */
template<typename T>
T *unwrap(nb::handle object) {
    constexpr const char *conduit = "_pybind11_conduit_v1_";
    if (!nb::hasattr(object, conduit)) {
        return nullptr;
    }
    const nb::object pointer = object.attr(conduit)(nb::bytes("system_libstdcpp_gxx_abi_1xxx_use_cxx11_abi_1"),
                                                    nb::capsule(&typeid(T), typeid(std::type_info).name()),
                                                    nb::bytes("raw_pointer_ephemeral"));
    return pointer.is_none() ? nullptr : static_cast<T *>(nb::borrow<nb::capsule>(pointer).data());
}

template<typename T>
T &expect(nb::handle object, const char *otherwise) {
    T *found = unwrap<T>(object);
    return found != nullptr ? *found : throw nb::type_error(otherwise);
}

const Halide::Target &target_in(nb::handle object) {
    return expect<Halide::Target>(object, "expected a halide.Target");
}

std::string path_in(nb::handle object) {
    const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(object));
    return {bytes.c_str(), bytes.size()};
}

/** As Halide's own calls do, `action` keeps the GIL, which is all that guards the IR's shared nodes. */
template<typename Action>
auto with_func_or_pipeline(nb::handle object, Action action) {
    auto *func = unwrap<Halide::Func>(object);
    return func != nullptr ? action(*func)
                           : action(expect<Halide::Pipeline>(object, "expected a halide.Func or a halide.Pipeline"));
}

/** Returns the path of the runtime's library. JIT code finds its functions only among the global symbols. */
std::string publish_runtime() {
    Dl_info library{};
    if (dladdr(reinterpret_cast<void *>(&release_pools), &library) == 0 ||
        dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL) == nullptr) {
        throw nb::import_error("Spillway's runtime would not load");
    }
    return library.dli_fname;
}

void define_halide(nb::module_ &module) {
    // Halide::Error is no std::exception.
    nb::register_exception_translator([](const std::exception_ptr &thrown, void * /*payload*/) {
        try {
            std::rethrow_exception(thrown);
        } catch (const Halide::Error &error) {
            PyErr_SetString(nb::module_::import_("halide").attr("HalideError").ptr(), error.what());
        }
    });
    module.attr("runtime_library") = publish_runtime();
    module.attr("GLOBAL") = static_cast<int>(MemoryType::Global);
    module.attr("GLOBAL_CONTIGUOUS") = static_cast<int>(MemoryType::GlobalContiguous);
    module.attr("GLOBAL_INTERLEAVED") = static_cast<int>(MemoryType::GlobalInterleaved);

    nb::class_<Options>(module, "Options")
        .def(nb::init<>())
        .def_rw("max_slots", &Options::max_slots)
        .def_rw("max_pool_bytes", &Options::max_pool_bytes)
        .def_rw("shared_limit", &Options::shared_limit)
        .def_rw("automatic_spill", &Options::automatic_spill)
        .def_rw("adopt_heap", &Options::adopt_heap)
        .def_rw("max_threads", &Options::max_threads)
        .def_rw("launch_bounds", &Options::launch_bounds);
    module.def("set_kernel_options", &internal::set_kernel_options);

    module.def("set_kernel",
               [](Options &options, const std::string &func, int max_slots, int shared_limit, int max_threads) {
                   options.kernels[func] = {max_slots, shared_limit, max_threads};
               });

    nb::class_<MemoryPlan>(module, "MemoryPlan")
        .def_ro("peak_bytes", &MemoryPlan::peak_bytes)
        .def("__str__", &MemoryPlan::table)
        .def("table", &MemoryPlan::table)
        .def("json", &MemoryPlan::json)
        .def("svg", &MemoryPlan::svg);

    nb::class_<Tuning>(module, "Tuning")
        .def(nb::init<>())
        .def("__str__", &Tuning::table)
        .def("table", &Tuning::table)
        .def("json", &Tuning::json)
        .def("save", [](const Tuning &tuning, nb::handle path) { tuning.save(path_in(path)); })
        .def_static("load", [](nb::handle path) { return Tuning::load(path_in(path)); });
    module.def("tune", &tune, nb::arg("call"), nb::arg("progress").none());
    module.def("use_tuning", &use_tuning);

    module.def("enable", [](nb::handle object, const Options &options) {
        with_func_or_pipeline(object, [&](auto &found) { enable(found, options); });
    });
    module.def("explain", [](nb::handle object, nb::handle target, bool is_for_this_machine) {
        const Device device = is_for_this_machine ? Device::query(target_in(target)) : Device();
        return with_func_or_pipeline(object, [&](auto &found) { return explain(found, target_in(target), device); });
    });
    module.def("enable_generated", [](nb::handle built, nb::handle target, nb::handle autoscheduler, bool is_on,
                                      const Options &options, const std::string &explain_path) {
        const internal::GeneratorSettings settings{is_on, options, Device(), explain_path};
        auto &pipeline = expect<Halide::Pipeline>(built, "expected a halide.Pipeline");
        auto &params = expect<Halide::AutoschedulerParams>(autoscheduler, "expected a halide.AutoschedulerParams");
        if (params.name.empty()) {
            pipeline = internal::enabled_copy(pipeline, target_in(target), settings);
        } else {
            params = internal::then_enable(params, settings);
        }
    });
    module.def("release_pools", &release_pools, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace
}  // namespace spillway::python

NB_MODULE(_halide, module) {
    nanobind::set_leak_warnings(false);
    spillway::python::define_halide(module);
}
