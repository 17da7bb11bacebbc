#include "pipeline.h"

class Differences : public spillway::Generator<Differences> {
public:
    Output<Buffer<int, 1>> out{"out"};

    void generate() {
        define_differences(out);
    }
};

HALIDE_REGISTER_GENERATOR(Differences, differences)
