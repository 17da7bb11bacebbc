#include <spillway/spillway.h>

namespace {

using namespace Halide;

/** The sum of two squares `reach` apart. A block's slot is a row of width + reach ints. */
class Window : public spillway::Generator<Window> {
public:
    GeneratorParam<int64_t> budget{"budget", 0};
    GeneratorParam<int> slots{"slots", 0};
    GeneratorParam<int> width{"width", 32};
    GeneratorParam<Halide::MemoryType> memory{"memory",
                                              spillway::MemoryType::Global,
                                              {{"Global", spillway::MemoryType::Global},
                                               {"Auto", Halide::MemoryType::Auto},
                                               {"GPUShared", Halide::MemoryType::GPUShared}}};

    Input<Buffer<int32_t, 1>> input{"input"};
    Input<int> reach{"reach", 0, 0, 1 << 28};
    Output<Buffer<int32_t, 1>> output{"output"};

    void generate() {
        const Var x("x");
        const Var block("block");
        const Var thread("thread");
        Func squares("squares");
        const Func padded = BoundaryConditions::repeat_edge(input);
        squares(x) = padded(x) * padded(x);
        output(x) = squares(x) + squares(x + reach);

        output.split(x, block, thread, width);
        squares.compute_at(output, block).store_in(memory);
        if (get_target().has_gpu_feature()) {
            output.gpu_blocks(block).gpu_threads(thread);
            squares.split(x, x, thread, 32, TailStrategy::GuardWithIf).gpu_threads(thread);
        } else {
            output.parallel(block);
        }
        spillway_options.max_pool_bytes = budget;
        spillway_options.max_slots = slots;
    }
};

}  // namespace

HALIDE_REGISTER_GENERATOR(Window, window)
