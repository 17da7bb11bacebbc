#include "bundle/cases.h"

#include <set>

#include "workloads/patterns.h"

namespace spillway::bundle {
namespace {

using bench::Case;
using bench::LayerCase;
using bench::Step;
using sparse::Layout;
using sparse::Schedule;
using sparse::Type;

const std::vector<Layout> either_layout = {Layout::BatchMajor, Layout::FeatureMajor};

LayerCase layer_on(const Settings &settings, const bench::NamedPattern &named, Type type, int batch,
                   const std::vector<Layout> &layouts, int block = 1) {
    const sparse::Device device = settings.api == "cuda" ? sparse::Device::Cuda : sparse::Device::OpenCL;
    return {named,
            {device, type, {block, block}},
            batch,
            layouts,
            {Step::Forward, Step::GradA, Step::GradW, Step::Backward}};
}

class Agenda {
public:
    explicit Agenda(const Settings &chosen) : settings(chosen) {}

    void add(const std::string &stage, const std::vector<Case> &more) {
        for (const Case &each : more) {
            cases.emplace_back(each).stage = stage;
            cases.back().is_required = stage == "checks";
            cases.back().patience = stage == "language-model" ? 3 : 1;
        }
    }

    /** Each layer by each entrant, which is "Spillway", "forced" or a peer. */
    void add_layers(const std::string &stage, const std::vector<LayerCase> &layers,
                    const std::vector<std::string> &entrants) {
        for (const LayerCase &layer : layers) {
            for (const std::string &entrant : entrants) {
                LayerCase each = layer;
                each.has_planned = entrant == "Spillway";
                each.has_forced = entrant == "forced";
                if (each.has_planned || each.has_forced) {
                    add(stage, {timing_of(each, entrant)});
                } else if (settings.has_peers && each.layouts.front() == Layout::BatchMajor) {
                    add_peer(stage, each, entrant);
                }
            }
        }
    }

    void add_language_model() {
        const char *probe = "import sys; sys.dont_write_bytecode = True; sys.path.insert(0, sys.argv[1]); "
                            "import spillway.torch, torch; torch.cuda.init()";
        if (!add_probe("language-model", {settings.python, "-c", probe, settings.bundle / "python"})) {
            return;
        }
        for (std::vector<std::string> words :
             std::vector<std::vector<std::string>>{{"layer", "4096", "4096"}, {"layer", "11008", "4096"}, {"decode"}}) {
            const std::string name = "PyTorch, " + (words.size() > 1 ? words[1] + "x" + words[2] : "decoding");
            words.insert(words.begin(), {settings.python, "-B", settings.bundle / "python" / "language_model.py",
                                         "--json", comparing::results_path});
            add("language-model", {{name, "language_model", running(words), "", "language-model"}});
        }
    }

    /** Each starts this program again, under the sanitizer, for one check. */
    void add_sanitized(const std::vector<Case> &checks) {
        // Probing for a device or a pointer can fail by design, which is no fault of a kernel's.
        std::vector<std::string> words = {settings.sanitizer,
                                          "--error-exitcode",
                                          "1",
                                          "--report-api-errors",
                                          "no",
                                          settings.bundle / "bin" / "run_all",
                                          "--small-check",
                                          "0"};
        for (size_t index = add_probe("sanitizer", words) ? 1 : checks.size(); index < checks.size(); index++) {
            words.back() = std::to_string(index);
            add("sanitizer",
                {{checks[index].name + ", under compute-sanitizer", "checks", running(words), "", "sanitizer"}});
        }
    }

    std::vector<Case> cases;

private:
    static std::function<void(const bench::Send &)> running(const std::vector<std::string> &words) {
        return [words](const bench::Send &) { comparing::become(words); };
    }

    /** A case with the stage's name, for the others to need. That the program does not work here is no failure. */
    bool add_probe(const std::string &stage, const std::vector<std::string> &words) {
        if (!words.front().empty()) {
            add(stage, {{stage, "unavailable", running(words), "", "", {{"stage", stage}}, true}});
        }
        return !words.front().empty();
    }

    void add_peer(const std::string &stage, LayerCase each, const std::string &peer) {
        const std::string module = settings.bundle / "lib" / ("libpeer_" + peer + ".so");
        if (loaded.emplace(stage, peer).second) {
            const auto describe = [module](const bench::Send &send) {
                send({{"peer", bench::load_peer(module).describe()}});
            };
            add(stage, {{"loading " + peer, "peers", describe, "", "loading " + peer}});
        }
        each.peers = {module};
        each.layouts = either_layout;
        each.peers_choose_layout = true;
        add(stage, {timing_of(each, peer)});
        cases.back().needs = "loading " + peer;
    }

    const Settings &settings;
    std::set<std::pair<std::string, std::string>> loaded;
};

}  // namespace

std::vector<Case> small_checks(const Settings &settings) {
    const auto layer = [&](int rows, int columns, double density, Type type, int batch, int block = 1) {
        const std::string name = std::to_string(rows) + "x" + std::to_string(columns);
        return layer_on(settings, {name, workloads::uneven_pattern(rows, columns, density, 1, {block, block})}, type,
                        batch, either_layout, block);
    };
    // 304 x 72 has its features in whole vectors. The panels of the last two take large shared memory and the pool.
    const std::vector<LayerCase> layers = {
        layer(300, 70, 0.1, Type::Float32, 132), layer(300, 70, 0.1, Type::Float32, 5),
        layer(300, 70, 0.1, Type::Float32, 1),   layer(300, 70, 0.1, Type::Float32, 36, 4),
        layer(300, 70, 0.1, Type::Float16, 36),  layer(300, 70, 0.1, Type::BFloat16, 40),
        layer(304, 72, 0.1, Type::Float32, 12),  layer(304, 72, 0.1, Type::Float16, 24),
        layer(304, 72, 0.1, Type::BFloat16, 24), layer(40, 2500, 0.3, Type::BFloat16, 1),
        layer(40, 2500, 0.3, Type::BFloat16, 9), layer(16, 2048, 0.01, Type::Float32, 4),
        layer(8, 8192, 0.01, Type::Float32, 4)};
    std::vector<Case> cases = {
        {"opening the device", "checks", [options = layers.front().options](const bench::Send &) {
             sparse::Layer(sparse::from_dense({1, 1, {1}}), options).wait();
         }}};
    for (const Step step : {Step::Forward, Step::GradA, Step::GradW, Step::Backward, Step::Frozen}) {
        std::vector<Schedule> schedules = {Schedule::Automatic};
        if (step <= Step::GradW) {
            schedules.insert(schedules.end(), {Schedule::Rows, Schedule::Partitions, Schedule::Panels, Schedule::Lanes,
                                               Schedule::Blocks, Schedule::Dense});
        } else if (step == Step::Frozen && settings.api == "cuda") {
            schedules.insert(schedules.end(), {Schedule::Rows, Schedule::Tiles});
        }
        for (const Schedule schedule : schedules) {
            const auto work = [layers, step, schedule](const bench::Send &) {
                for (LayerCase each : layers) {
                    each.steps = {step};
                    check(each, schedule);
                }
            };
            cases.push_back({name_of(step) + (", " + bench::name_of(schedule)), "checks", work});
        }
    }
    const std::vector<Case> pipelines = pipeline_cases(settings, Purpose::SmallCheck);
    cases.insert(cases.end(), pipelines.begin(), pipelines.end());
    return cases;
}

std::vector<Case> all_cases(const Settings &settings) {
    const std::vector<bench::NamedPattern> &patterns = settings.patterns;
    std::vector<LayerCase> main_shape;
    std::vector<LayerCase> other_shapes;
    for (const bench::NamedPattern &named : patterns) {
        main_shape.push_back(layer_on(settings, named, Type::Float32, 256, {Layout::BatchMajor}));
        other_shapes.push_back(layer_on(settings, named, Type::Float32, 256, {Layout::FeatureMajor}));
    }
    // The middle pattern of each quarter by size stands for the rest.
    const size_t count = std::min<size_t>(patterns.size(), 4);
    for (size_t i = 0; i < count; i++) {
        for (const auto &[type, batch] : {std::pair{Type::BFloat16, 256},
                                          {Type::Float16, 256},
                                          {Type::Float32, 1},
                                          {Type::Float32, 32},
                                          {Type::Float32, 2048}}) {
            other_shapes.push_back(
                layer_on(settings, patterns[(2 * i + 1) * patterns.size() / (2 * count)], type, batch, either_layout));
        }
    }
    const std::vector<Case> checks = small_checks(settings);
    Agenda agenda(settings);
    agenda.add_layers("layer", main_shape, {"Spillway", "cuSPARSE"});
    agenda.add("checks", checks);
    agenda.add("checks", settings.small_checks ? std::vector<Case>() : pipeline_cases(settings, Purpose::LargeCheck));
    agenda.add_language_model();
    agenda.add_layers("forced", main_shape, {"forced"});
    agenda.add_layers("dense", main_shape, {"cuBLAS"});
    agenda.add("tiers", pipeline_cases(settings, Purpose::Tier));
    agenda.add_layers("shapes", other_shapes, {"Spillway", "cuSPARSE"});
    agenda.add("pipelines", pipeline_cases(settings, Purpose::Timed));
    agenda.add_sanitized(checks);
    agenda.add_layers("more-shapes", other_shapes, {"cuBLAS", "forced"});
    agenda.add("more-pipelines", pipeline_cases(settings, Purpose::PoolSetting));
    return agenda.cases;
}

}  // namespace spillway::bundle
