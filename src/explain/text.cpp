#include "explain/text.h"

#include "lowering/ir/ir.h"

namespace spillway::text {

const char *name_of(FuncPlan::Space space) {
    return space == FuncPlan::Space::Registers ? "registers" : space == FuncPlan::Space::Shared ? "shared" : "pool";
}

const char *name_of(FuncPlan::Owner owner) {
    return owner == FuncPlan::Owner::Block ? "block" : owner == FuncPlan::Owner::Thread ? "thread" : "task";
}

std::string name_of(Halide::DeviceAPI api) {
    return api == Halide::DeviceAPI::Host ? "CPU" : lowering::api_name(api);
}

std::string figure(int64_t number) {
    return number == MemoryPlan::unknown ? "an unknown number of" : with_commas(number);
}

std::string summary_of(const LaunchPlan &launch) {
    if (launch.slots == MemoryPlan::unknown) {
        return "its sizes are unknown";
    }
    const std::string striding =
        launch.threads_asked > launch.threads ? ", which stride over " + with_commas(launch.threads_asked) : "";
    const std::string grid = launch.api == Halide::DeviceAPI::Host
                                 ? " tasks"
                                 : " blocks of " + with_commas(launch.threads) + " threads" + striding;
    const std::string pool = launch.slots == 0
                                 ? "no pool"
                                 : "pool " + with_commas(launch.pool_bytes) + " bytes (" + with_commas(launch.slots) +
                                       " slots of " + with_commas(launch.slot_bytes) + ")";
    const std::string heap =
        launch.heap_bytes == MemoryPlan::unknown ? "" : "; Heap would take " + with_commas(launch.heap_bytes);
    return figure(launch.blocks) + grid + "; " + pool + heap;
}

}  // namespace spillway::text
