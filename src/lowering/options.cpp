#include "lowering/options.h"

#include <charconv>

#include "lowering/prepare/loop_nest.h"

namespace spillway::lowering {
namespace {

template<typename Limits>
void check_limits(const std::string &func, const Limits &limits, int64_t budget) {
    if (limits.max_slots < 0 || limits.shared_limit < 0 || limits.max_threads < 0 || budget < 0) {
        refuse("the Options for Func " + func + " have a negative limit. Use 0 to ask the device.");
    }
}

/** A stage that compute_with fuses into another's loops is launched under the other's name. */
bool launches(const Function &func) {
    const std::vector<StageDefinition> stages = definitions_of(func);
    return std::any_of(stages.begin(), stages.end(), [](const StageDefinition &stage) {
        const StageSchedule &schedule = stage.definition.schedule();
        const LoopLevel &fused = schedule.fuse_level().level;
        // From the inside out, as far as the loops are its own.
        for (const Dim &dim : schedule.dims()) {
            if (!fused.is_inlined() && ends_with("." + dim.var, "." + fused.var_name())) {
                break;
            }
            if (dim.for_type == ForType::GPUBlock || dim.for_type == ForType::Parallel) {
                return true;
            }
        }
        return false;
    });
}

template<typename Limits>
void apply(const KernelOptions &own, Limits &to) {
    to.max_threads = own.max_threads > 0 ? own.max_threads : to.max_threads;
    to.max_slots = own.max_slots > 0 ? own.max_slots : to.max_slots;
    to.shared_limit = own.shared_limit > 0 ? own.shared_limit : to.shared_limit;
}

}  // namespace

Options checked_options(const std::vector<Function> &outputs, const Options &options) {
    check_limits(outputs.front().name(), options, options.max_pool_bytes);
    std::set<std::string> launchers;
    for (const auto &[name, func] : options.kernels.empty() ? Environment() : build_environment(outputs)) {
        if (launches(func)) {
            launchers.insert(name);
        }
    }
    Options checked = options;
    checked.kernels.clear();
    // Halide numbers the later Funcs of a process that are given one name. In the map's order, a name with its number
    // comes after the same without, and so wins.
    for (const auto &[given, own] : options.kernels) {
        check_limits(given, own, 0);
        bool is_found = false;
        for (const std::string &func : launchers) {
            if (given == (launchers.count(given) != 0 ? func : func.substr(0, func.rfind('$')))) {
                apply(own, checked.kernels[func]);
                is_found = true;
            }
        }
        if (!is_found) {
            refuse("Options::kernels has " + given +
                   ", but no Func of that name has gpu_blocks or parallel of its own. " +
                   (launchers.empty() ? "No Func has." : "Those that have are " + list_names(launchers) + "."));
        }
    }
    return checked;
}

LaunchOptions options_for(const Options &options, const std::string &stage) {
    LaunchOptions result{options};
    if (const auto own = options.kernels.find(stage.substr(0, stage.find('.'))); own != options.kernels.end()) {
        apply(own->second, result);
        result.has_own_shared_limit = own->second.shared_limit > 0;
    }
    return result;
}

}  // namespace spillway::lowering

void spillway::internal::set_kernel_options(Options &options, const std::string &settings) {
    const std::map<std::string, int KernelOptions::*> fields = {{"max_threads", &KernelOptions::max_threads},
                                                                {"max_slots", &KernelOptions::max_slots},
                                                                {"shared_limit", &KernelOptions::shared_limit}};
    for (const std::string &setting :
         settings.empty() ? std::vector<std::string>() : lowering::split_string(settings, ",")) {
        const size_t dot = setting.find('.');
        const size_t colon = setting.rfind(':');
        const auto field = dot < colon && colon != std::string::npos
                               ? fields.find(setting.substr(dot + 1, colon - dot - 1))
                               : fields.end();
        int value = 0;
        const char *end = setting.data() + setting.size();
        const std::from_chars_result parsed = std::from_chars(setting.data() + (colon + 1), end, value);
        if (field == fields.end() || parsed.ec != std::errc() || parsed.ptr != end) {
            lowering::refuse("spillway_kernels has \"" + setting +
                             "\". Write FUNC.OPTION:NUMBER, with commas between " +
                             "several, where the option is max_threads, max_slots or shared_limit.");
        }
        options.kernels[setting.substr(0, dot)].*field->second = value;
    }
}
