// Runs with no libHalide and no driver.

#include <iostream>

#include <spillway/sparse/files.h>
#include <spillway/sparse/layer.h>

using namespace spillway::sparse;

namespace {

bool is_refused(Device device) {
    LayerOptions options;
    options.device = device;
    try {
        const Layer layer(from_dense({1, 1, {1}}), options);
    } catch (const Error &error) {
        return std::string(error.what()).find("this machine has no") == 0;
    }
    return false;
}

/** A bfloat16 layer has Schedule::Blocks only where the build asked for its kernel. */
bool is_right_under_each_schedule() {
    LayerOptions options;
    options.type = Type::BFloat16;
    options.block = {2, 3};
    Layer layer(from_dense({3, 4, {1, 0, 2, 0, 0, 3, 0, 0, 0, 0, 0, 4}}), options);
    Tensor x(1, 4, options.type);
    x.assign({1, 2, 3, 4});
    for (const Schedule schedule : layer.schedules(Pass::Forward)) {
        Tensor y(1, 3, options.type);
        layer.force(Pass::Forward, schedule);
        layer.forward(x, y);
        std::cout << schedule << '\n';
        if (y.values() != std::vector<float>{7, 6, 16}) {
            return false;
        }
    }
    return true;
}

bool trains_and_reloads(const std::string &path) {
    Layer layer(from_coo({2, 3, {1, 0}, {2, 1}, {3, 5}}));
    Tensor x(1, 3);
    Tensor y(1, 2);
    Matrix dw(layer.weights().pattern());
    x.assign({1, 2, 4});
    layer.forward(x, y);
    layer.grad_w(x, y, dw);
    layer.grad_a(y, x);
    layer.combine(layer.weights(), 1, dw, -0.01F);
    write_matrix(path, layer.weights());
    return x.values() == std::vector<float>{0, 50, 36} && dw.values() == std::vector<float>{20, 48} &&
           read_matrix(path).values() == layer.weights().values();
}

}  // namespace

int main(int argc, char **argv) try {
    return argc == 2 && is_refused(Device::OpenCL) && is_refused(Device::Cuda) && is_right_under_each_schedule() &&
                   trains_and_reloads(argv[1])
               ? 0
               : 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
