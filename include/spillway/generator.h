// Outside the guard: spillway.h includes this file once it has declared what we need.
#include <spillway/spillway.h>

#ifndef SPILLWAY_GENERATOR_H
#define SPILLWAY_GENERATOR_H

namespace spillway {

/** A Halide::Generator with Spillway enabled. Users of its libraries link Spillway::Runtime. */
template<typename T>
class Generator : public Halide::Generator<T> {
protected:
    /** Set these in configure(), generate() or schedule(). */
    Options spillway_options;

    Halide::Pipeline build_pipeline() override {
        Halide::Pipeline built = Halide::Generator<T>::build_pipeline();
        enable(built, spillway_options);
        return built;
    }
};

}  // namespace spillway

#endif
