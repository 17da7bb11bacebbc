#include "bench/sweep.h"

#include <cmath>
#include <filesystem>
#include <iostream>

#include <spillway/sparse/files.h>

#include "report/escape.h"
#include "report/table.h"
#include "workloads/patterns.h"

namespace spillway::bench {

double Result::gflops(const Time &time) const {
    return flops / time.seconds * 1e-9;
}

const Time *Result::best_of(Role role) const {
    const Time *best = nullptr;
    for (const Time &time : times) {
        if (time.role == role && time.name.rfind(our_name, 0) != 0 &&
            (best == nullptr || time.seconds < best->seconds)) {
            best = &time;
        }
    }
    return best;
}

const Time *Result::best_peer() const {
    const Time *sparse = best_of(Role::Sparse);
    const Time *dense = best_of(Role::Dense);
    return sparse == nullptr || (dense != nullptr && dense->seconds < sparse->seconds) ? dense : sparse;
}

double Result::speedup() const {
    return best_peer()->seconds / times.front().seconds;
}

std::vector<NamedPattern> generated_patterns(sparse::Block block) {
    struct Shape {
        int rows, columns, percent;
    };
    constexpr std::array<Shape, 10> shapes = {{{512, 512, 70},
                                               {2048, 512, 70},
                                               {128, 576, 80},
                                               {512, 2048, 80},
                                               {512, 512, 90},
                                               {2048, 512, 90},
                                               {512, 4608, 90},
                                               {1024, 256, 95},
                                               {512, 2048, 95},
                                               {2048, 512, 98}}};
    std::vector<NamedPattern> patterns;
    for (const auto &[rows, columns, percent] : shapes) {
        const std::string name =
            "generated_" + std::to_string(rows) + "x" + std::to_string(columns) + "_" + std::to_string(percent);
        patterns.push_back({name, workloads::uneven_pattern(rows, columns, 1 - percent / 100.0, 1, block, 0.5)});
    }
    return patterns;
}

std::vector<NamedPattern> read_patterns(const std::vector<std::string> &paths) {
    std::vector<NamedPattern> patterns;
    patterns.reserve(paths.size());
    for (const std::string &path : paths) {
        patterns.push_back({std::filesystem::path(path).stem(), sparse::read_matrix(path).pattern()});
    }
    return patterns;
}

Result measure(const Problem &problem, Pass pass, Layout layout, int threads, const std::vector<Peer> &peers,
               bool each_schedule) {
    sparse::set_threads(threads);
    std::vector<Contender> contenders = {enter_layer(problem, pass, layout)};
    for (const sparse::Schedule schedule :
         each_schedule ? sparse::Layer(problem.w, problem.options).schedules(pass) : std::vector<sparse::Schedule>()) {
        Contender &forced = contenders.emplace_back(enter_layer(problem, pass, layout, schedule));
        forced.name += ": " + forced.way;
    }
    for (const Peer &peer : peers) {
        peer.set_threads(threads);
        const std::vector<Contender> ways = peer.enter(problem, pass, layout);
        contenders.insert(contenders.end(), ways.begin(), ways.end());
    }
    Result result{problem.named, pass,    problem.batch,   problem.options,
                  layout,        threads, problem.flops(), race(problem, pass, contenders)};
    std::cerr << text::printable(problem.named.name) << ", " << pass << ", batch " << problem.batch << ": "
              << text::with_decimals(result.gflops(result.times.front()), 1) << " GFLOP/s\n";
    return result;
}

double geometric_mean(const std::vector<double> &values) {
    double sum = 0;
    for (const double value : values) {
        sum += std::log(value);
    }
    return std::exp(sum / static_cast<double>(values.size()));
}

}  // namespace spillway::bench
