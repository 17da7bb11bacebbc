// What each of a bitmap's kernels would cost, and how it would be cut into tasks. The constants were fitted on Zen 3,
// and checked on Zen 5.

#include <cmath>

#include "sparse/frozen/bitmap.h"
#include "sparse/plan/costs.h"
#include "sparse/plan/scratch.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace spillway::sparse {
namespace {

constexpr int64_t word_bytes = sizeof(float);

/** The multiply-adds of a dense bfloat16 library in a cycle, or 0 without instructions for it. These are two thirds
 * of what oneDNN reaches on Emerald Rapids, and nine tenths on Zen 4 and Zen 5. Intel's AVX-512 BF16 is no faster than
 * float32. */
double dense_bfloat16_rate() {
#ifdef __x86_64__
    constexpr unsigned amx_bfloat16 = 1U << 22;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (edx & amx_bfloat16) != 0) {
        return 210;
    }
    __builtin_cpu_init();
    if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx512bf16")) {
        return 0;
    }
    // That extension came with Zen 5, whose vectors are whole where Zen 4 takes each in two halves.
    return __builtin_cpu_supports("avx512vp2intersect") ? 48 : 28;
#else
    return 0;
#endif
}

/** Found once, since a virtual machine takes microseconds to answer. */
const double bfloat16_rate = dense_bfloat16_rate();

double parts_of(double whole, double part) {
    return std::ceil(whole / part);
}

/** A task's share of the bands and of the strips. */
struct TaskSize {
    double bands;
    double strips;
};

/** Tasks shrink until the threads have about equal numbers of them. */
TaskSize shared_evenly(TaskSize task, TaskSize whole, int threads) {
    const auto is_even = [&] {
        const double tasks = parts_of(whole.bands, task.bands) * parts_of(whole.strips, task.strips);
        return tasks >= 0.9 * parts_of(tasks, threads) * threads;
    };
    while (!is_even() && task.bands * task.strips > 1) {
        task.strips > task.bands ? task.strips-- : task.bands--;
    }
    return task;
}

}  // namespace

FrozenPlan BitmapProduct::plan_in_place(int batch) const {
    FrozenPlan plan{batch > frozen::task_samples ? Schedule::Dense : Schedule::Lanes};
    plan.task_samples = options.memory_budget > 0 ? 1 : std::clamp(batch, 1, frozen::task_samples);
    plan.scratch.other_bytes = plan.task_samples * sample_floats() * word_bytes;
    const double shuffles = parts_of(batch, std::min(plan.task_samples, frozen::tile_samples(processor.lanes)));
    const double per_shuffle = processor.lanes == 4 ? 5 : w.values.type == WeightType::BFloat16 ? 1.2 : 1.7;
    const double per_sample = processor.lanes == 16 ? 0.65 : 0.5;
    const double steps = static_cast<double>(group_rows * w.row_bytes * 8) / processor.lanes;
    plan.cost = options.groups *
                (steps * (shuffles * per_shuffle + batch * per_sample) + batch * (group_rows * 8.0 + w.columns / 2.0));
    return plan;
}

FrozenPlan BitmapProduct::plan_with(const Build &build, int batch, Layout /*layout*/, int threads) const {
    const KernelShape shape = build.kernel->shape(processor, {});
    const double rows = group_rows;
    const double columns = w.columns;
    const double entries = static_cast<double>(offsets.back()) / options.groups;
    const double strip_bytes = shape.strip * double{word_bytes};
    const double vectors = static_cast<double>(shape.strip) / processor.lanes;
    FrozenPlan plan{build.kernel->schedule};
    plan.build = &build;

    // A slab's inputs should fit the nearest cache, unless a row's part would be too short to repay its sums' traffic.
    const double wanted = std::max(1.1 * first_cache_bytes() / strip_bytes, 24 * rows * columns / entries);
    const double words = parts_of(columns, frozen::word_columns);
    const double slabs = parts_of(words, std::clamp(std::floor(wanted / frozen::word_columns), 1.0, 32.0));
    plan.slab_columns = static_cast<int>(parts_of(words, slabs)) * frozen::word_columns;
    plan.unpacked_size = std::min(most_band_entries, shape.band_rows * plan.slab_columns) +
                         shape.band_rows * shape.ways + frozen::unpacked_start + frozen::overrun;

    // A task unpacks its bands once for all its samples, and copies those once for all its bands. With more of either,
    // its sums would leave the second cache.
    const TaskSize whole{parts_of(rows, shape.band_rows), parts_of(batch, shape.strip)};
    const TaskSize most =
        options.memory_budget > 0
            ? TaskSize{1, 1}
            : TaskSize{std::clamp(parts_of(whole.bands * 96 * columns, entries), 1.0, 16.0), 128.0 / shape.strip};
    const double copies = parts_of(whole.bands, most.bands);
    const double unpackings = parts_of(whole.strips, most.strips);
    const TaskSize largest{parts_of(whole.bands, copies), parts_of(whole.strips, unpackings)};

    const double to_unpack = entries * 0.3 + rows * columns / 4 + rows * slabs * 16;
    const double per_entry = 0.95 + vectors * (0.6 + miss_cycles(plan.slab_columns * strip_bytes));
    const double per_strip =
        entries * per_entry + rows * slabs * (12 + 2 * vectors) + (rows + copies * columns) * vectors * 4;
    const double per_group = unpackings * to_unpack + whole.strips * per_strip;
    plan.cost = options.groups * per_group;

    const int width = threads_worth_using(per_group, threads);
    const TaskSize task = shared_evenly(largest, whole, width);
    plan.task_bands = static_cast<int>(task.bands);
    plan.task_samples = static_cast<int>(task.strips) * shape.strip;
    // It does not depend on the threads, so that they have no say in which kernel fits a budget.
    const double slot_floats =
        largest.strips * shape.strip * (largest.bands * shape.band_rows + plan.slab_columns + 2 * line_floats);
    const double tasks = parts_of(whole.bands, task.bands) * parts_of(whole.strips, task.strips);
    plan.scratch = {static_cast<int64_t>(slot_floats) * word_bytes + plan.unpacked_size * (word_bytes + 2) + slot_slack,
                    static_cast<int64_t>(std::min<double>(tasks, width)),
                    static_cast<int64_t>(whole.strips * rows) * word_bytes};
    return plan;
}

bool BitmapProduct::dense_is_faster(int batch, Type type) const {
    // To write a weight, and for the library to read it and lay it out in its own way.
    const double per_weight = w.values.type == WeightType::Int8 ? 1 : 0.8;
    constexpr double per_call = 400000;
    const double rate = type == Type::Float32                             ? 1.8 * processor.lanes
                        : type == Type::BFloat16 && processor.lanes == 16 ? bfloat16_rate
                                                                          : 0;
    const double weights = static_cast<double>(group_rows) * options.groups * w.columns;
    const double cost = choose(batch, type, Layout::BatchMajor, 1).cost;
    return rate > 0 && weights * (per_weight * 8 / processor.lanes + batch / rate) + per_call < cost;
}

}  // namespace spillway::sparse
