#include "lowering/pass.h"

#include "lowering/emit/empty_buffers.h"
#include "lowering/emit/query.h"
#include "lowering/expand_kernels.h"
#include "lowering/expand_tasks.h"

namespace spillway::lowering {

Stmt Pass::mutate(const Stmt &pipeline) {
    Stmt s = reveal_sizes(pipeline);
    s = skip_empty_buffers(s);
    s = skip_work_in_queries(s, marks);
    s = expand_kernels(s, marks, options, records);
    s = expand_tasks(s, marks, options, records);
    s = detach_carriers(s, marks);
    return within_call(s);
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
