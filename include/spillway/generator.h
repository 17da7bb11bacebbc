// Outside the guard: spillway.h includes this file once it has declared what we need.
#include <spillway/spillway.h>

#ifndef SPILLWAY_GENERATOR_H
#define SPILLWAY_GENERATOR_H

namespace spillway {

/** A Halide::Generator with Spillway enabled. Users of its libraries link Spillway::Runtime. */
template<typename T>
class Generator : public Halide::Generator<T> {
public:
    /** If set, the memory plan is written to this path plus .txt, .json and .svg. */
    Halide::GeneratorParam<std::string> spillway_explain{"spillway_explain", ""};

protected:
    /** Set these in configure(), generate() or schedule(). */
    // @{
    Options spillway_options;
    Device spillway_device;  // that the written plan is for
    // @}

    Halide::Pipeline build_pipeline() override {
        Halide::Pipeline built = Halide::Generator<T>::build_pipeline();
        enable(built, spillway_options);
        if (!spillway_explain.value().empty()) {
            explain(built, this->get_target(), spillway_device).write(spillway_explain.value());
        }
        return built;
    }
};

}  // namespace spillway

#endif
