#include "lowering/pass.h"

#include <sstream>

#include "lowering/capture/launches.h"
#include "lowering/emit/emit_kernel.h"
#include "lowering/emit/emit_tasks.h"
#include "lowering/emit/empty_buffers.h"
#include "lowering/emit/query.h"
#include "lowering/emit/runtime_calls.h"
#include "lowering/plan/plan_kernel.h"
#include "lowering/plan/plan_tasks.h"
#include "lowering/size/sizes.h"

namespace spillway::lowering {
namespace {

void check_has_no_allocations(const Kernel &kernel) {
    if (!kernel.allocations.empty()) {
        std::ostringstream api;
        api << kernel.api;
        refuse("Func " + kernel.allocations.front().func + " is computed in a " + api.str() + " kernel, but " +
               "Spillway supports only OpenCL and CUDA. Don't call spillway::enable for this target.");
    }
}

}  // namespace

Stmt Pass::mutate(const Stmt &pipeline) {
    Stmt s = reveal_sizes(pipeline);
    s = skip_empty_buffers(s);
    s = skip_work_in_queries(s, marks);
    s = rewrite_kernels(s, [&](const For *loop, const Context &host) { return expand_kernel(loop, host); });
    s = rewrite_pooled_loops(
        s, marks, [&](const For *loop, const Context &host, Share share) { return expand_tasks(loop, host, share); });
    s = detach_carriers(s, marks);
    return within_call(s);
}

Stmt Pass::expand_kernel(const For *loop, const Context &host) const {
    Kernel kernel = capture_kernel(loop, marks);
    if (kernel.api != DeviceAPI::OpenCL && kernel.api != DeviceAPI::CUDA) {
        check_has_no_allocations(kernel);
        return loop;
    }
    find_sizes(kernel.allocations, kernel.scratch, host);
    const LaunchRecord record = plan_kernel(kernel, host, options);
    report(record);
    return emit_kernel(kernel, record, options);
}

Stmt Pass::expand_tasks(const For *loop, const Context &host, Share share) const {
    Tasks tasks = capture_tasks(loop, marks);
    find_sizes(tasks.allocations, tasks.scratch, host);
    const LaunchRecord record = plan_tasks(tasks, host, share, options);
    report(record);
    return emit_tasks(tasks, record);
}

void Pass::report(const LaunchRecord &record) const {
    if (records != nullptr) {
        records->push_back(record);
    }
}

const Pass *find_pass(const std::vector<CustomLoweringPass> &passes) {
    for (const CustomLoweringPass &each : passes) {
        if (const auto *ours = dynamic_cast<const Pass *>(each.pass)) {
            return ours;
        }
    }
    return nullptr;
}

}  // namespace spillway::lowering
