#ifndef SPILLWAY_SPARSE_PLAN_KERNEL_H
#define SPILLWAY_SPARSE_PLAN_KERNEL_H

/** \file
 * The record of a kernel, which says all that anyone needs to know of it. table.h says where they are listed.
 */

#include <functional>
#include <string>

#include "sparse/pack/format.h"

namespace Halide {
class Func;
}

namespace spillway::sparse {

enum class WeightType;

/** Each takes the inputs and then the output of the generator of that name. GatherRounded is a Gather that rounds to
 * its type, but stores float32. */
enum class Kind {
    Product,
    Dots,
    Bitmap,
    Widening,
    Gather,
    GatherRounded,
    GatherSums,
    Combine,
    GradRelu,
    GradBias,
    PacketRows,
    PacketTiles,
    PacketUnpack,
    // From here on, a GPU's kernels take operands of any span.
    PacketMend,
    Copy,
    FindNonFinite,
    CsrUnpack,
    CsrSample,
    CsrCompare,
    CsrForward,
    CsrGradA,
    CsrGradW,
};

/** A CPU can also run those before its own. CUDA's are for compute capabilities from 5.0 and from 8.0. */
enum class BackEnd { Baseline, Avx2, Avx512, OpenCL, Cuda50, Cuda80 };

constexpr bool is_cuda(BackEnd back_end) {
    return back_end >= BackEnd::Cuda50;
}

constexpr Processor processor_of(BackEnd back_end) {
    constexpr Processor baseline{false, 4, 16};
    constexpr Processor avx2{false, 8, 16};
    constexpr Processor avx512{false, 16, 32};
    return back_end == BackEnd::Baseline ? baseline
           : back_end == BackEnd::Avx2   ? avx2
           : back_end == BackEnd::Avx512 ? avx512
                                         : gpu_processor;
}

/** With the pattern, the options and the back end, everything that a choice depends on. The thread count is not
 * among it, so that it can't change the order of a sum. */
struct PlanRequest {
    Pass pass = Pass::Forward;
    Type type = Type::Float32;
    int batch = 0;
    /** The layout of the inputs. */
    Layout layout = Layout::BatchMajor;
    /** A kernel may use the tensor whose features are the matrix's rows, a product's result or gradW's dY, where it
     * lies: it has every row, and its samples are adjacent. */
    bool rows_in_place = false;
    /** The widest that every operand allows a GPU. */
    Loads loads = Loads::Singles;
    Schedule forced = Schedule::Automatic;

    auto key() const {
        return std::tuple(pass, type, batch, layout, rows_in_place, loads, forced);
    }
};

/** What a kernel is set to do. */
struct Work {
    const Processor &processor;
    const KernelShape &shape;
    const Census &census;
    int partition_columns;
    int batch;
    Layout layout;
    Type type;
    /** The rows in a band, on a GPU. */
    int band_height;
    /** For a cost that can't be foreseen from the census. It takes a walk of the pattern. */
    std::function<PackedSize()> count_packed = {};

    int64_t strips() const {
        return divide_up(batch, shape.strip);
    }
};

/** The most that a pass holds while it runs: a pool of slots, and some bytes beside it. */
struct Scratch {
    int64_t slot_bytes;
    int64_t slots;
    int64_t other_bytes = 0;
};

namespace stages {
struct ProductJob;
struct DotsJob;
/** Each defines and schedules `result`. They are in generators/. */
using ProductStages = void(const ProductJob &job, const Halide::Func &result);
using DotsStages = void(const DotsJob &job, const Halide::Func &result);
}  // namespace stages

/** The forms in which the library carries a kernel. */
struct Forms {
    std::vector<BackEnd> back_ends;
    std::vector<Type> types;
    /** If there are none, the type and block are each of SPILLWAY_TUNED_KERNELS. */
    std::vector<Block> blocks = {{1, 1}};
};

/** What LayerFuncs, which knows no strides or alignment, can compile a kernel for. */
enum class InPipelines { Never, SingleEntries, AnyBlock };

struct KernelRecord {
    std::string name;
    Kind kind;
    std::vector<Forms> forms;

    /** The rest is for the passes. This is its Schedule on single entries, with whole rows. */
    Schedule schedule = Schedule::Automatic;
    KernelShape (*shape)(const Processor &processor, Block block) = nullptr;
    bool (*takes)(const KernelShape &shape, const PlanRequest &request) = nullptr;
    /** The width at which to cut its rows. Null if they must stay whole. */
    int (*partition)(const Work &work) = nullptr;
    double (*cost)(const Work &work) = nullptr;
    Scratch (*scratch)(const Work &work, int threads) = nullptr;
    InPipelines in_pipelines = InPipelines::Never;
    /** Null in Spillway::Sparse, which has no libHalide. */
    stages::ProductStages *product_stages = nullptr;
    stages::DotsStages *dots_stages = nullptr;
    /** Whether Halide generates it. If not, src/sparse defines its functions, under the names that generated ones would
     * have. */
    bool is_generated = true;
    /** The type of W, for a kernel that reads packets. */
    WeightType weights = {};

    bool is_for_gpu() const {
        return processor_of(forms.front().back_ends.front()).is_gpu;
    }
};

const std::vector<KernelRecord> &kernel_table();

/** Throws if the table has none. */
const KernelRecord &kernel_named(const std::string &name);

const char *name_of(Schedule schedule);

/** A kernel in one of its forms. */
struct Build {
    const KernelRecord *kernel;
    Type type;
    Block block;
    /** These two are set only for a kernel that the library carries. */
    BackEnd back_end = BackEnd::Baseline;
    int (*function)(void **arguments) = nullptr;
};

}  // namespace spillway::sparse

#endif
