// The worker for the layer and its peers. A request has an "action" and the "cases" that it is for.
// usage: run_layer BUNDLE_FOLDER opencl|cuda SCRATCH_FOLDER

#include <cmath>

#include <spillway/sparse/files.h>

#include "bundle/layer_case.h"
#include "bundle/serve.h"

namespace spillway::bundle {
namespace {

namespace fs = std::filesystem;
using bench::Contender;
using bench::Problem;

class LayerWorker {
public:
    LayerWorker(fs::path bundle_folder, sparse::Device chosen, fs::path scratch_folder)
        : bundle(std::move(bundle_folder)), device(chosen), scratch(std::move(scratch_folder)) {}

    Reply answer(const nlohmann::json &request) {
        const std::string action = request.at("action");
        const std::vector<LayerCase> cases = request.at("cases");
        if (action == "probe") {
            sparse::Layer(sparse::from_dense({1, 1, {1}}), {device, sparse::Type::Float32, {}}).wait();
            return {};
        }
        if (action == "describe") {
            return {peer_of(cases.at(0)).describe()};
        }
        if (action == "list") {
            return {nlohmann::json(under_each_schedule(cases))};
        }
        if (action == "time") {
            return time(cases.at(0));
        }
        for (const LayerCase &each : cases) {
            check(each);
        }
        return {};
    }

private:
    std::vector<LayerCase> under_each_schedule(const std::vector<LayerCase> &cases) const {
        std::vector<LayerCase> forced;
        for (LayerCase each : cases) {
            const sparse::Layer layer(sparse::read_matrix(pattern_file(scratch, each.pattern)), options_of(each));
            for (const sparse::Schedule schedule : layer.schedules(pass_of(each.step))) {
                each.schedule = schedule;
                forced.push_back(each);
            }
        }
        return forced;
    }

    /** With one launch, unlike a race, since a sanitizer makes each slow. */
    void check(const LayerCase &each) {
        const Problem &problem = problem_of(each);
        const auto tensor_of = [&](const bench::Array &array) {
            sparse::Tensor tensor(array.batch, array.features, each.type, each.layout);
            tensor.assign(array.view().values());
            return tensor;
        };
        sparse::Layer layer(problem.w, problem.options);
        workloads::Operands operands = workloads::operands_for(layer, tensor_of(problem.x(each.layout)),
                                                               tensor_of(problem.dy(each.layout)), each.layout);
        // So that an output which is never written is wrong.
        for (sparse::Tensor *output : {&operands.y, &operands.dx}) {
            output->assign(std::vector<float>(output->values().size(), NAN));
        }
        operands.dw = {problem.w.pattern(), std::vector<float>(problem.w.values().size(), NAN)};
        std::vector<sparse::Pass> passes = {sparse::Pass::GradA, sparse::Pass::GradW};
        if (each.step == Step::Backward) {
            layer.backward(operands.x, operands.dy, operands.dx, operands.dw);
        } else {
            passes = {pass_of(each.step)};
            layer.force(passes.front(), each.schedule);
            operands.run(layer, passes.front());
        }
        for (const sparse::Pass pass : passes) {
            if (operands.error(pass, problem.w) > 1) {
                throw std::runtime_error(bench::name_of(pass) + " is wrong on " + problem.named.name + ", " +
                                         bench::name_of(each.layout) + ", in blocks of " + std::to_string(each.block));
            }
        }
    }

    Reply time(const LayerCase &each) {
        const Problem &problem = problem_of(each);
        if (each.step == Step::Backward) {
            const auto [grad_a, grad_w] = enter_backward(problem, each.layout);
            const std::vector<bench::Time> times = race(problem, sparse::Pass::GradA, {grad_a});
            bench::check(problem, sparse::Pass::GradW, grad_w);
            return {nlohmann::json(times)};
        }
        const sparse::Pass pass = pass_of(each.step);
        std::vector<Contender> ways;
        if (each.peer.empty()) {
            ways.push_back(enter_layer(problem, pass, each.layout, each.schedule));
            ways.back().name = entrant_of(each);
        } else {
            ways = peer_of(each).enter(problem, pass, each.layout);
        }
        // One wrong way of a peer's leaves the others their times.
        std::vector<std::string> problems;
        Reply reply{nlohmann::json(race(problem, pass, ways, &problems))};
        for (const std::string &wrong : problems) {
            reply.problem += (reply.problem.empty() ? "" : "; ") + wrong;
        }
        return reply;
    }

    sparse::LayerOptions options_of(const LayerCase &each) const {
        return {device, each.type, {each.block, each.block}};
    }

    /** The last one is kept, since its float64 results take longer than timing does. */
    const Problem &problem_of(const LayerCase &each) {
        const auto key = std::tuple(each.pattern, each.type, each.batch, each.block);
        if (!latest || key != latest_key) {
            const sparse::Pattern pattern = sparse::read_matrix(pattern_file(scratch, each.pattern)).pattern();
            const std::string name = std::to_string(pattern.rows()) + "x" + std::to_string(pattern.columns()) + " in " +
                                     sparse::name_of(each.type) + " at batch " + std::to_string(each.batch);
            latest = std::make_unique<Problem>(bench::NamedPattern{name, pattern}, each.batch, options_of(each));
            latest_key = key;
        }
        return *latest;
    }

    bench::Peer peer_of(const LayerCase &each) const {
        return bench::load_peer(bundle / "lib" / ("libpeer_" + each.peer + ".so"));
    }

    fs::path bundle;
    sparse::Device device;
    fs::path scratch;
    std::unique_ptr<Problem> latest;
    std::tuple<size_t, sparse::Type, int, int> latest_key;
};

}  // namespace
}  // namespace spillway::bundle

int main(int argc, char **argv) try {
    using namespace spillway;
    if (argc != 4) {
        throw std::invalid_argument("use the bundle's run script");
    }
    bundle::LayerWorker worker(argv[1], argv[2] == std::string("cuda") ? sparse::Device::Cuda : sparse::Device::OpenCL,
                               argv[3]);
    bundle::serve([&](const text::Json &request) { return worker.answer(request); });
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
