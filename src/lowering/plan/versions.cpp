#include "lowering/plan/versions.h"

#include <algorithm>
#include <tuple>

#include "lowering/plan/layout.h"
#include "lowering/plan/plan.h"
#include "runtime/shared_memory.h"

namespace spillway::lowering {
namespace {

/** Each version is another kernel for Halide and for the driver to compile. */
constexpr size_t max_versions = 5;

/** OpenCL's full profile promises 32 KB of local memory, of which a GPU's driver keeps a little. */
constexpr int64_t least_opencl_shared = (32 << 10) - runtime::opencl_spare_shared;

/** The most that a CUDA block can opt in to, on an H100. Only what can't spill is given more. */
constexpr int64_t most_cuda_shared = 227 << 10;

/** A kernel of fixed size keeps the versions that suit these limits of common devices. CUDA's leaves room for a second
 * block on an H100, and its last version suits every other device. */
constexpr int64_t common_cuda_limit = 113 << 10;
constexpr std::array<int64_t, max_versions - 2> common_opencl_limits = {128 << 10, 64 << 10, 48 << 10};

/** For a block whose size is known only at run time. */
constexpr int64_t typical_threads = 256;
constexpr int64_t most_threads = 4096;

Rule rule_for(const Allocation &allocation, const Kernel &kernel, const Options &options) {
    const Halide::MemoryType requested = allocation.mark.requested;
    if (!has_driver(kernel.api)) {
        if (allocation.mark.insists_on_pool) {
            refuse("Func " + allocation.func + " is stored in spillway::MemoryType::Global in a " +
                   api_name(kernel.api) +
                   " kernel, but the pool serves only OpenCL and CUDA. Store it in Heap for this target, or use " +
                   "spillway::Generator, which does that for you.");
        }
        const bool is_shared =
            requested == Halide::MemoryType::GPUShared || (allocation.level == Level::Block && !is_global(requested));
        return is_shared ? Rule::StockShared : Rule::StockHeap;
    }
    if (is_global(requested)) {
        return Rule::AskedForPool;
    }
    const bool cannot_be_shared = allocation.needs_compare_and_swap && kernel.api == DeviceAPI::OpenCL;
    if (requested == Halide::MemoryType::GPUShared) {
        if (cannot_be_shared) {
            refuse("Func " + allocation.func + " is stored in GPUShared, but Halide's OpenCL back end can do no " +
                   "atomic update there but a plain integer add. Store it in spillway::MemoryType::Global, or remove "
                   "its store_in.");
        }
        return Rule::AskedForShared;
    }
    if (allocation.level == Level::Thread && (!is_const_one(kernel.thread_count()) || !kernel.stock_shared.empty())) {
        return Rule::ThreadScratch;
    }
    return cannot_be_shared ? Rule::Atomic : options.automatic_spill ? Rule::WhileItFits : Rule::SpillIsOff;
}

bool is_interleaved(const Allocation &allocation, const Kernel &kernel) {
    if (allocation.level == Level::Block) {
        return allocation.mark.requested == MemoryType::GlobalInterleaved;
    }
    return allocation.mark.requested != MemoryType::GlobalContiguous && !is_const_one(kernel.thread_count());
}

int alignment_of(const Allocation &allocation, const Arena &arena) {
    if (arena.chunk > 0) {
        return arena.chunk * allocation.type.bytes();
    }
    if (arena.space == Space::Pool && arena.level == Level::Block) {
        return slice_alignment_of(allocation);
    }
    const auto widest = static_cast<int>(next_power_of_two(allocation.widest_lanes)) * allocation.type.bytes();
    return std::min(widest, runtime::slice_alignment);
}

class VersionPlanner {
public:
    VersionPlanner(const Kernel &to_plan, const LaunchOptions &options, Estimator &estimator) : kernel(to_plan) {
        const bool is_cuda = kernel.api == DeviceAPI::CUDA;
        const int64_t asked = options.shared_limit > 0 ? options.shared_limit : INT64_MAX;
        lowest_limit = std::min(asked, is_cuda ? runtime::cuda_shared_limit : least_opencl_shared);
        lowest_limit = kernel.stock_shared.empty() ? lowest_limit : 0;
        highest_limit = std::min(asked, is_cuda ? most_cuda_shared : INT64_MAX);
        likely_limit = is_cuda && !options.has_own_shared_limit ? std::min(asked, common_cuda_limit) : highest_limit;

        std::vector<const Allocation *> movable;
        for (const Allocation &allocation : kernel.allocations) {
            plan.rules.push_back(rule_for(allocation, kernel, options));
            if (plan.rules.back() == Rule::WhileItFits) {
                movable.push_back(&allocation);
            }
            estimates.push_back(int64(estimator.elements(allocation.size)));
            const Expr &bound = allocation.size.bound;
            const Expr most = bound.defined() ? find_constant_bound(bound, Direction::Upper) : Expr();
            const Expr least = simplify(allocation.size.probes.empty() ? bound : allocation.size.at_least);
            upper_bounds.push_back(most.defined() ? min(most, INT32_MAX) : int64(INT32_MAX));
            lower_bounds.push_back(is_const(least) ? least : int64(0));
        }
        has_estimates = estimator.missing().empty() &&
                        std::all_of(kernel.allocations.begin(), kernel.allocations.end(), [](const Allocation &each) {
                            return each.size.probes.empty() && each.mark.ragged.sized.empty();
                        });
        plan.spill_order = rank_for_spilling(movable, likely_limit, estimator);
    }

    VersionPlan finish() {
        std::vector<int64_t> estimated_bytes;
        bool sizes_are_constant = true;
        for (size_t spilled = 0; spilled <= plan.spill_order.size(); spilled++) {
            const Version version = make_version(
                {plan.spill_order.begin(), plan.spill_order.begin() + static_cast<std::ptrdiff_t>(spilled)});
            const int64_t least = shared_bytes(version, lower_bounds, 1);
            const int64_t estimate = shared_bytes(version, estimates, typical_threads);
            const int64_t most = shared_bytes(version, upper_bounds, most_threads);
            const bool is_last = spilled == plan.spill_order.size() || most <= lowest_limit;
            const bool saves_space = estimated_bytes.empty() || estimate < estimated_bytes.back();
            if (is_last || (least <= highest_limit && saves_space)) {
                plan.versions.push_back(version);
                estimated_bytes.push_back(estimate);
                sizes_are_constant = sizes_are_constant && least == most;
            }
            if (is_last) {
                break;
            }
        }
        // The schedule's own estimates say that nothing will spill, so one version serves for when they are wrong.
        if (plan.versions.size() > 2 && has_estimates && estimated_bytes.front() <= lowest_limit) {
            plan.versions = {plan.versions.front(), plan.versions.back()};
        } else if (plan.versions.size() > max_versions || (sizes_are_constant && kernel.api == DeviceAPI::CUDA)) {
            thin_out(estimated_bytes, sizes_are_constant);
        }
        for (Version &version : plan.versions) {
            // The last resort must need the least shared memory at any size, not just at the estimates.
            if (&version != &plan.versions.back() || version.spilled.size() < plan.spill_order.size()) {
                take_back_what_is_free(version);
            }
        }
        if (kernel.api == DeviceAPI::CUDA) {
            take_back_what_always_fits(plan.versions.back());
        }
        plan.assured_shared = lowest_limit;
        for (const Version &version : reverse_view(plan.versions)) {
            const int64_t bytes = shared_bytes(version, estimates, typical_threads);
            const int64_t limit = kernel.api == DeviceAPI::CUDA ? likely_limit : runtime::cuda_shared_limit;
            plan.likely_shared = bytes <= limit || &version == &plan.versions.back() ? bytes : plan.likely_shared;
        }
        return plan;
    }

private:
    Space space_of(size_t id, const std::set<std::string> &spilled) const {
        const Rule rule = plan.rules[id];
        if (rule != Rule::WhileItFits) {
            return rule == Rule::AskedForShared || rule == Rule::SpillIsOff || rule == Rule::StockShared ? Space::Shared
                                                                                                         : Space::Pool;
        }
        return spilled.count(kernel.allocations[id].func) != 0 ? Space::Pool : Space::Shared;
    }

    Version make_version(const std::set<std::string> &spilled) const {
        using Key = std::tuple<Space, Level, int, std::string, Type>;
        std::map<Key, std::pair<Arena, std::vector<PackingItem>>> groups;
        for (size_t id = 0; id < kernel.allocations.size(); id++) {
            const Allocation &allocation = kernel.allocations[id];
            Arena arena;
            arena.space = space_of(id, spilled);
            arena.level = allocation.level;
            arena.chunk = is_interleaved(allocation, kernel) ? allocation.aligned_lanes : 0;
            arena.atomic_allocation = allocation.is_atomic && arena.space == Space::Pool ? allocation.name : "";
            // Types can share space only where a barrier parts them: compilers assume they don't alias.
            const bool mixes_types =
                arena.level == Level::Block && arena.chunk == 0 && can_mix_types(kernel.api, arena.space);
            const Type type = mixes_types ? UInt(8) : allocation.type;
            auto &group = groups[{arena.space, arena.level, arena.chunk, arena.atomic_allocation, type}];
            group.first = arena;
            group.second.push_back({id, allocation.lifetime, *as_const_int(estimates[id]) * allocation.type.bytes(),
                                    alignment_of(allocation, arena)});
        }
        Version version{spilled, {}};
        for (auto &[key, group] : groups) {
            group.first.members = pack(group.second);
            version.arenas.push_back(group.first);
        }
        return version;
    }

    int64_t shared_bytes(Version version, const std::vector<Expr> &counts, int64_t threads_if_unknown) const {
        const auto in_pool = [](const Arena &arena) { return arena.space == Space::Pool; };
        version.arenas.erase(std::remove_if(version.arenas.begin(), version.arenas.end(), in_pool),
                             version.arenas.end());
        const int64_t threads = as_const_int(kernel.thread_count()).value_or(threads_if_unknown);
        Bindings constants;
        return *as_const_int(lay_out(version, kernel.allocations, counts, int64(threads), constants).shared_bytes);
    }

    /** Returns spilled Funcs to shared memory, the hottest first, where the result is acceptable. */
    template<typename Predicate>
    void take_back(Version &version, Predicate is_acceptable) const {
        for (const std::string &func : reverse_view(plan.spill_order)) {
            std::set<std::string> fewer = version.spilled;
            if (fewer.erase(func) != 0) {
                const Version candidate = make_version(fewer);
                version = is_acceptable(candidate) ? candidate : version;
            }
        }
    }

    /** A colder Func may not be live when shared memory is fullest, and then spilling it gains nothing. */
    void take_back_what_is_free(Version &version) const {
        const int64_t estimate = shared_bytes(version, estimates, typical_threads);
        const int64_t most = shared_bytes(version, upper_bounds, most_threads);
        take_back(version, [&](const Version &candidate) {
            return shared_bytes(candidate, estimates, typical_threads) <= estimate &&
                   (most > lowest_limit || shared_bytes(candidate, upper_bounds, most_threads) <= lowest_limit);
        });
    }

    /** Colder Funcs went first to keep a hot one in large shared memory. Where it has to go too, they can return. */
    void take_back_what_always_fits(Version &version) const {
        take_back(version, [&](const Version &candidate) {
            return shared_bytes(candidate, upper_bounds, most_threads) <= lowest_limit;
        });
    }

    /** Keeps the first version, the last, and a spread of those between. */
    void thin_out(const std::vector<int64_t> &estimated_bytes, bool sizes_are_constant) {
        const size_t last = plan.versions.size() - 1;
        std::set<size_t> kept = {0, last};
        for (size_t i = 0; i < max_versions - 2; i++) {
            const int64_t limit = kernel.api == DeviceAPI::CUDA ? common_cuda_limit : common_opencl_limits.at(i);
            const auto fits = [&](int64_t bytes) { return bytes <= limit; };
            const auto first_to_fit = std::find_if(estimated_bytes.begin(), estimated_bytes.end() - 1, fits);
            kept.insert(sizes_are_constant ? static_cast<size_t>(first_to_fit - estimated_bytes.begin())
                                           : last * (i + 1) / (max_versions - 1));
        }
        std::vector<Version> versions;
        versions.reserve(kept.size());
        for (const size_t index : kept) {
            versions.push_back(plan.versions[index]);
        }
        plan.versions = versions;
    }

    const Kernel &kernel;
    VersionPlan plan;
    bool has_estimates;                                       // for all of its sizes, or needs none
    int64_t lowest_limit, likely_limit, highest_limit;        // that a launch may meet
    std::vector<Expr> lower_bounds, estimates, upper_bounds;  // constant element counts
};

}  // namespace

VersionPlan plan_versions(const Kernel &kernel, const LaunchOptions &options, Estimator &estimator) {
    return VersionPlanner(kernel, options, estimator).finish();
}

bool can_mix_types(DeviceAPI api, Space space) {
    return has_driver(api) || (api == DeviceAPI::Metal && space == Space::Shared);
}

std::set<std::string> funcs_in(Space space, const Version &version, const std::vector<Allocation> &allocations) {
    std::set<std::string> funcs;
    for (const Arena &arena : version.arenas) {
        for (const Packed &member : arena.members) {
            if (arena.space == space) {
                funcs.insert(allocations[member.id].func);
            }
        }
    }
    return funcs;
}

}  // namespace spillway::lowering
