#include "bundle/agenda.h"

#include <spillway/sparse/files.h>

#include "report/measurement_json.h"
#include "workloads/patterns.h"

namespace spillway::bundle {
namespace {

using sparse::Layout;
using sparse::Type;

constexpr int checked_block = 4;

template<typename T>
std::vector<T> joined(std::vector<T> first, const std::vector<T> &second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

text::Json layer_request(const char *action, const std::vector<LayerCase> &cases) {
    return nlohmann::json{{"action", action}, {"cases", cases}};
}

std::vector<LayerCase> at_each_step(LayerCase each, const std::vector<Layout> &layouts) {
    std::vector<LayerCase> cases;
    for (const Layout layout : layouts) {
        for (const Step step : all_steps) {
            each.layout = layout;
            each.step = step;
            cases.push_back(each);
        }
    }
    return cases;
}

std::vector<LayerCase> in_both_layouts(const std::vector<LayerCase> &problems) {
    std::vector<LayerCase> cases;
    for (const LayerCase &each : problems) {
        cases = joined(cases, at_each_step(each, {Layout::BatchMajor, Layout::FeatureMajor}));
    }
    return cases;
}

auto problem_of(const LayerCase &each) {
    return std::tuple(each.pattern, each.type, each.batch);
}

}  // namespace

const std::vector<Agenda::Item> &Agenda::items() {
    static const std::vector<Item> all = {
        {"layer", 8, [](Agenda &a) { return a.layer_tasks(a.main_shape(), a.by_peer("cuSPARSE", a.main_shape())); }},
        {"checks", 3, [](Agenda &a) { return joined(a.small_checks(), a.pipeline_tasks(Role::LargeCheck)); }},
        {"forced", 2, [](Agenda &a) { return a.layer_tasks(a.forced(a.main_shape())); }},
        {"dense", 2, [](Agenda &a) { return a.layer_tasks(a.by_peer("cuBLAS", a.main_shape())); }},
        {"tiers", 1, [](Agenda &a) { return a.pipeline_tasks(Role::Tier); }},
        {"shapes", 4,
         [](Agenda &a) { return a.layer_tasks(a.other_shapes(), a.by_peer("cuSPARSE", a.other_shapes())); }},
        {"pipelines", 3, [](Agenda &a) { return a.pipeline_tasks(Role::Timed); }},
        {"sanitizer", 2, [](Agenda &a) { return a.sanitized_checks(); }},
        {"more-shapes", 2,
         [](Agenda &a) { return a.layer_tasks(a.by_peer("cuBLAS", a.other_shapes()), a.forced(a.other_shapes())); }},
        {"more-pipelines", 1, [](Agenda &a) { return a.pipeline_tasks(Role::PoolSetting); }}};
    return all;
}

Agenda::Agenda(Settings chosen, std::vector<bench::NamedPattern> timed, Runner &running, Findings &found)
    : settings(std::move(chosen)), patterns(std::move(timed)), runner(running), findings(found),
      cases(read_cases(settings.bundle, settings.api)) {
    size_t saved = 0;
    const auto save = [&](const sparse::Pattern &pattern) {
        sparse::write_matrix(pattern_file(settings.scratch, saved++), sparse::Matrix(pattern));
    };
    for (const bench::NamedPattern &named : patterns) {
        save(named.pattern);
    }
    for (const int block : {1, checked_block}) {
        save(workloads::uneven_pattern(300, 70, 0.1, 1, {block, block}));
    }
    // One whose features are in whole vectors, and two whose panels take large shared memory and the pool.
    save(workloads::uneven_pattern(304, 72, 0.1, 1));
    save(workloads::uneven_pattern(16, 2048, 0.01, 1));
    save(workloads::uneven_pattern(8, 8192, 0.01, 1));
}

std::vector<std::string> Agenda::stage_names() {
    std::vector<std::string> names;
    for (const Item &item : items()) {
        names.emplace_back(item.name);
    }
    return names;
}

void Agenda::probe() {
    const std::string problem = runner.ask(command_of("run_layer"), layer_request("probe", {})).problem;
    if (!problem.empty()) {
        throw std::runtime_error(runner.is_over() ? "stopped before the GPU answered"
                                                  : "there is no GPU to run on: " + problem);
    }
}

std::vector<Stage> Agenda::stages(const std::vector<std::string> &names) {
    const auto is_named = [&](const char *name) { return std::find(names.begin(), names.end(), name) != names.end(); };
    // These compare with the planner's choice, which an earlier stage times.
    const std::map<std::string, bool> is_needed = {{"layer", is_named("forced") || is_named("dense")},
                                                   {"shapes", is_named("more-shapes")}};
    std::vector<Stage> chosen;
    for (const Item &item : items()) {
        if (is_named(item.name) || (is_needed.count(item.name) != 0 && is_needed.at(item.name))) {
            chosen.push_back({item.name, item.share, [this, item] { return item.tasks(*this); }});
        }
    }
    return chosen;
}

Command Agenda::command_of(const char *program) const {
    return {settings.bundle / "bin" / program, settings.bundle, settings.api, settings.scratch};
}

Task Agenda::check_of(const std::string &name, const char *program, const text::Json &request) {
    Task task{name, command_of(program), request, {}};
    task.note = [this, name](const Reply &reply) { findings.checks.push_back({name, reply.problem}); };
    task.is_required = true;
    return task;
}

Task Agenda::task_of(const LayerCase &each) {
    const std::string kin = entrant_of(each) + ", " + name_of(each.step) + ", " + sparse::name_of(each.type) + ", " +
                            bench::name_of(each.layout);
    const std::string name = kin + ", batch " + std::to_string(each.batch) + ", " + patterns.at(each.pattern).name;
    const auto note = [this, each, name](const Reply &reply) {
        findings.layer.add(each, reply.value.is_null() ? nlohmann::json::array() : nlohmann::json(reply.value));
        if (!reply.problem.empty()) {
            findings.checks.push_back({name, reply.problem});
        }
    };
    return {name, command_of("run_layer"), layer_request("time", {each}), note, kin};
}

Task Agenda::task_of(size_t index) {
    const Case &each = cases.at(index);
    const std::string name = each.pipeline + ", " + each.variant;
    if (is_check(each.role)) {
        return check_of(name, "run_pipeline", index);
    }
    const auto note = [this, &each, name](const Reply &reply) {
        (each.role == Role::Tier ? findings.tiers : findings.schedules)
            .rows.push_back(reply.problem.empty() ? reply.value.get<Measurement>()
                                                  : Measurement{each.pipeline, each.variant, reply.problem});
        if (!reply.problem.empty() && !each.is_baseline) {
            findings.failed_rows.push_back({name, reply.problem});
        }
    };
    return {name, command_of("run_pipeline"), index, note};
}

Agenda::LayerCases Agenda::main_shape() const {
    LayerCases all;
    for (size_t pattern = 0; pattern < patterns.size(); pattern++) {
        all = joined(all, at_each_step({pattern}, {Layout::BatchMajor}));
    }
    return all;
}

Agenda::LayerCases Agenda::other_shapes() const {
    LayerCases all;
    for (size_t pattern = 0; pattern < patterns.size(); pattern++) {
        all = joined(all, at_each_step({pattern}, {Layout::FeatureMajor}));
    }
    // The middle pattern of each quarter by size stands for the rest.
    const size_t count = std::min<size_t>(patterns.size(), 4);
    for (size_t i = 0; i < count; i++) {
        const size_t pattern = (2 * i + 1) * patterns.size() / (2 * count);
        all = joined(all, in_both_layouts({{pattern, Type::BFloat16},
                                           {pattern, Type::Float16},
                                           {pattern, Type::Float32, 1},
                                           {pattern, Type::Float32, 32},
                                           {pattern, Type::Float32, 2048}}));
    }
    return all;
}

Agenda::LayerCases Agenda::forced(const LayerCases &planned) {
    LayerCases passes;
    std::copy_if(planned.begin(), planned.end(), std::back_inserter(passes),
                 [](const LayerCase &each) { return each.step != Step::Backward; });
    const Reply reply = runner.ask(command_of("run_layer"), layer_request("list", passes));
    if (reply.problem.empty()) {
        return nlohmann::json(reply.value);
    }
    if (runner.is_over()) {
        findings.not_run["forced"] = {"listing the layer's schedules"};
    } else {
        findings.checks.push_back({"listing the layer's schedules", reply.problem});
    }
    return {};
}

/** In both layouts, for the problems whose batch-major cases are given. */
Agenda::LayerCases Agenda::by_peer(const std::string &peer, const LayerCases &planned) {
    if (settings.api != "cuda") {
        return {};
    }
    if (peer_works.count(peer) == 0) {
        LayerCase any;
        any.peer = peer;
        const Reply reply = runner.ask(command_of("run_layer"), layer_request("describe", {any}));
        peer_works[peer] = reply.problem.empty() || runner.is_over();
        if (reply.problem.empty()) {
            findings.peers.push_back(reply.value);
        } else if (!runner.is_over()) {
            findings.checks.push_back({"loading " + peer, reply.problem});
        }
    }
    LayerCases all;
    for (LayerCase each : planned) {
        if (peer_works[peer] && each.layout == Layout::BatchMajor && each.step != Step::Backward) {
            each.peer = peer;
            for (const Layout layout : bench::both_layouts) {
                each.layout = layout;
                all.push_back(each);
            }
        }
    }
    return all;
}

/** Those of one problem come together, so that they share its float64 results. */
Agenda::Tasks Agenda::layer_tasks(const LayerCases &first, const LayerCases &second) {
    LayerCases all = joined(first, second);
    std::map<decltype(problem_of({})), size_t> places;
    for (const LayerCase &each : all) {
        places.emplace(problem_of(each), places.size());
    }
    std::stable_sort(all.begin(), all.end(), [&](const LayerCase &a, const LayerCase &b) {
        return places.at(problem_of(a)) < places.at(problem_of(b));
    });
    Tasks tasks;
    for (const LayerCase &each : all) {
        tasks.push_back(task_of(each));
    }
    return tasks;
}

Agenda::Tasks Agenda::pipeline_tasks(Role role) {
    Tasks tasks;
    for (size_t index = 0; index < cases.size(); index++) {
        if (cases[index].role == role && !(role == Role::LargeCheck && settings.small_checks)) {
            tasks.push_back(task_of(index));
        }
    }
    return tasks;
}

Agenda::Tasks Agenda::small_checks() {
    const size_t plain = patterns.size();
    const LayerCases planned = in_both_layouts({{plain, Type::Float32, 132},
                                                {plain, Type::Float32, 5},
                                                {plain, Type::Float32, 1},
                                                {plain + 1, Type::Float32, 36, checked_block},
                                                {plain, Type::Float16, 36},
                                                {plain, Type::BFloat16, 40},
                                                {plain + 2, Type::Float32, 12},
                                                {plain + 2, Type::Float16, 24},
                                                {plain + 2, Type::BFloat16, 24},
                                                {plain + 3, Type::Float32, 4},
                                                {plain + 4, Type::Float32, 4}});
    std::map<std::pair<Step, sparse::Schedule>, LayerCases> groups;
    for (const LayerCase &each : joined(planned, forced(planned))) {
        groups[{each.step, each.schedule}].push_back(each);
    }
    Tasks tasks;
    for (const auto &[key, group] : groups) {
        tasks.push_back(
            check_of(name_of(key.first) + ", " + name_of(key.second), "run_layer", layer_request("check", group)));
    }
    return joined(tasks, pipeline_tasks(Role::SmallCheck));
}

Agenda::Tasks Agenda::sanitized_checks() {
    if (settings.sanitizer.empty()) {
        return {};
    }
    // Probing for a device or a pointer can fail by design, which is no fault of a kernel's.
    const Command prefix = {settings.sanitizer, "--error-exitcode", "1", "--report-api-errors", "no"};
    // Some virtual machines have a GPU that it does not support.
    const Reply probed = runner.ask(joined(prefix, command_of("run_layer")), layer_request("probe", {}), true);
    if (!probed.problem.empty() && !runner.is_over()) {
        findings.not_run["sanitizer"] = {"all, since it does not work here: " + probed.problem};
        return {};
    }
    Tasks tasks;
    for (const Task &check : small_checks()) {
        const std::string name = check.name + ", under compute-sanitizer";
        const auto note = [this, name](const Reply &reply) {
            findings.checks.push_back({name, reply.problem});
            findings.sanitized_checks++;
        };
        tasks.push_back({name, joined(prefix, check.command), check.request, note, "", true});
    }
    return tasks;
}

}  // namespace spillway::bundle
