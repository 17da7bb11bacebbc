// Outside the guard: spillway.h includes this file once it has declared what we need.
#include <spillway/spillway.h>

#ifndef SPILLWAY_GENERATOR_H
#define SPILLWAY_GENERATOR_H

#include <optional>

namespace spillway {

/** What Generator is made of. Not for other use: it can change in any release. */
namespace internal {

/** A GeneratorParam that replaces a value only if the build gave it. */
template<typename T>
class Override : public Halide::GeneratorParam<T> {
public:
    using Halide::GeneratorParam<T>::GeneratorParam;
    using Halide::GeneratorParam<T>::set;

    void set(const T &given) override {
        Halide::GeneratorParam<T>::set(given);
        is_given = true;
    }

    void apply_to(T &setting) const {
        setting = is_given ? this->value() : setting;
    }

private:
    bool is_given = false;
};

struct GeneratorSettings {
    bool is_on;
    Options options;
    Device device;
    std::string explain_path;
};

/** From text such as "blur.max_threads:256,blur.max_slots:4". */
void set_kernel_options(Options &options, const std::string &settings);

/** An enabled copy of a scheduled pipeline. */
Halide::Pipeline enabled_copy(const Halide::Pipeline &built, const Halide::Target &target,
                              const GeneratorSettings &settings);

/** An autoscheduler that runs this one, and then enables the pipeline. */
Halide::AutoschedulerParams then_enable(const Halide::AutoschedulerParams &autoscheduler,
                                        const GeneratorSettings &settings);

}  // namespace internal

/** A Halide::Generator with Spillway enabled. Users of its libraries link Spillway::Runtime. */
template<typename T>
class Generator : public Halide::Generator<T> {
public:
    /** If set, the memory plan is written to this path plus .txt, .json and .svg. */
    Halide::GeneratorParam<std::string> spillway_explain{"spillway_explain", ""};
    /** If false, this is a plain Halide::Generator, in whose kernels Global means Heap. */
    Halide::GeneratorParam<bool> spillway_enable{"spillway_enable", true};

    /** Each, if given, replaces its field of spillway_options. */
    // @{
    internal::Override<int> spillway_max_slots{"spillway_max_slots", Options().max_slots};
    internal::Override<int64_t> spillway_max_pool_bytes{"spillway_max_pool_bytes", Options().max_pool_bytes};
    internal::Override<int> spillway_shared_limit{"spillway_shared_limit", Options().shared_limit};
    internal::Override<bool> spillway_automatic_spill{"spillway_automatic_spill", Options().automatic_spill};
    internal::Override<bool> spillway_adopt_heap{"spillway_adopt_heap", Options().adopt_heap};
    internal::Override<int> spillway_max_threads{"spillway_max_threads", Options().max_threads};
    internal::Override<bool> spillway_launch_bounds{"spillway_launch_bounds", Options().launch_bounds};
    // @}
    /** Options for one Func's launches, such as "blur.max_threads:256,blur.max_slots:4". */
    Halide::GeneratorParam<std::string> spillway_kernels{"spillway_kernels", ""};

    /** Halide autoschedules what build_pipeline returns, and asks here which autoscheduler to use. */
    Halide::GeneratorContext context() const override {
        return spillway_autoscheduler ? Halide::GeneratorContext(this->get_target(), *spillway_autoscheduler)
                                      : Halide::Generator<T>::context();
    }

protected:
    /** Set these in configure(), generate() or schedule(). */
    // @{
    Options spillway_options;
    Device spillway_device;  // that the written plan is for
    // @}

    Halide::Pipeline build_pipeline() override {
        Halide::Pipeline built = Halide::Generator<T>::build_pipeline();
        internal::GeneratorSettings settings{spillway_enable, spillway_options, spillway_device, spillway_explain};
        spillway_max_slots.apply_to(settings.options.max_slots);
        spillway_max_pool_bytes.apply_to(settings.options.max_pool_bytes);
        spillway_shared_limit.apply_to(settings.options.shared_limit);
        spillway_automatic_spill.apply_to(settings.options.automatic_spill);
        spillway_adopt_heap.apply_to(settings.options.adopt_heap);
        spillway_max_threads.apply_to(settings.options.max_threads);
        spillway_launch_bounds.apply_to(settings.options.launch_bounds);
        internal::set_kernel_options(settings.options, spillway_kernels);
        if (!this->using_autoscheduler()) {
            return internal::enabled_copy(built, this->get_target(), settings);
        }
        spillway_autoscheduler =
            internal::then_enable(Halide::Generator<T>::context().autoscheduler_params(), settings);
        return built;
    }

private:
    std::optional<Halide::AutoschedulerParams> spillway_autoscheduler;
};

}  // namespace spillway

#endif
