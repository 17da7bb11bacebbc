#include "lowering/pass.h"

#include "lowering/capture/launches.h"
#include "lowering/emit/emit.h"
#include "lowering/emit/workarounds.h"
#include "lowering/ir/analyses.h"
#include "lowering/plan/accumulators.h"
#include "lowering/plan/plan.h"
#include "lowering/ragged/markers.h"
#include "lowering/size/sizes.h"

namespace spillway::lowering {
namespace {

/** A pipeline whose kernels are all for other APIs may be for a platform that has no runtime of ours. */
bool uses_our_runtime(const Stmt &pipeline, const Marks &marks) {
    const auto is_kernel = [](const For *loop) { return loop->for_type == ForType::GPUBlock; };
    return !contains<For>(pipeline, is_kernel) || contains<For>(pipeline, [&](const For *loop) {
        return (is_kernel(loop) && has_driver(loop->device_api)) || is_pooled_loop(marks, loop);
    });
}

}  // namespace

Stmt PoolPass::mutate(const Stmt &pipeline) {
    Stmt s = name_unknowns(reveal_sizes(pipeline));
    const std::set<std::string> strays = funcs_with_stray_lengths(s);
    if (uses_our_runtime(pipeline, marks)) {
        s = unprofile_pooled_funcs(s, marks);
        s = skip_empty_buffers(s);
        s = skip_work_in_queries(s, marks);
    }
    s = rewrite_kernels(s, [&](const For *loop, const Context &host) { return expand_kernel(loop, host, strays); });
    s = rewrite_pooled_loops(s, marks, [&](const For *loop, const Context &host, Share share) {
        return expand_tasks(loop, host, share, strays);
    });
    return detach_carriers(drop_sizes_of_lanes(resolve_other_lengths(s, marks)), marks);
}

Stmt PoolPass::expand_kernel(const For *loop, const Context &host, std::set<std::string> unmeasured) const {
    for (const auto &[func, mark] : has_driver(loop->device_api) ? Marks() : marks) {
        unmeasured.insert(func);
    }
    Lengths lengths;
    const Stmt resolved =
        resolve_lengths(loop, host, marks, unmeasured, most_private_bytes(loop->device_api, options), lengths);
    const Context estimated = lengths.estimated(host);
    const LaunchOptions own = options_for(options, stage_of(loop->name));
    Kernel kernel = capture_kernel(resolved.as<For>(), marks, own);
    find_accumulators(kernel, plan_fit(kernel, estimated, own), own);
    find_sizes(kernel.allocations, kernel.scratch, estimated);
    kernel.body = with_exact_bounds(kernel.body);
    LaunchRecord record = plan_kernel(kernel, estimated, own);
    record.lengths = lengths;
    record.fingerprint = fingerprint_of(loop);
    report(record);
    return has_driver(kernel.api) ? emit_kernel(kernel, record) : emit_as_stock_halide(kernel, record);
}

Stmt PoolPass::expand_tasks(const For *loop, const Context &host, Share share,
                            const std::set<std::string> &unmeasured) const {
    Lengths lengths;
    const Stmt resolved = resolve_lengths(loop, host, marks, unmeasured, 0, lengths);
    const Context estimated = lengths.estimated(host);
    Tasks tasks = capture_tasks(resolved.as<For>(), marks);
    find_sizes(tasks.allocations, tasks.scratch, estimated);
    LaunchRecord record = plan_tasks(tasks, estimated, share, options_for(options, tasks.name));
    record.lengths = lengths;
    record.fingerprint = fingerprint_of(loop);
    report(record);
    return with_exact_bounds(emit_tasks(tasks, record));
}

void PoolPass::report(const LaunchRecord &record) const {
    if (records != nullptr) {
        records->push_back(record);
    }
}

const PoolPass *find_pass(const std::vector<CustomLoweringPass> &passes) {
    for (const CustomLoweringPass &each : passes) {
        if (const auto *ours = dynamic_cast<const PoolPass *>(each.pass)) {
            return ours;
        }
    }
    return nullptr;
}

}  // namespace spillway::lowering
