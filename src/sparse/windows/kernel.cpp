// A CPU's product (SpMM) for a few samples, which are too few to fill a vector. Each lane has a row of W instead. The
// packer has put nonzeros with nearby columns in the same step (pack/windows.h), so one permutation of a window of X
// fetches all of their inputs, with no gather. Halide can't express that permutation, so the kernel is C++. It takes
// the arguments of the generator sparse_product, so that it is called like the others.

#include <HalideRuntime.h>

#include "sparse/pack/shape.h"
#include "sparse/windows/layout.h"
#include "sparse/windows/vectors.h"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace spillway::sparse::SPILLWAY_SIMD {
namespace {

using namespace windows;

constexpr int bits_per_offset = offset_bits(lanes);
constexpr int idle = idle_offset(lanes);
constexpr size_t steps_per_word = 32 / bits_per_offset;
constexpr int first_way_field = segment::destination(0);
constexpr int segment_fields = segment::destination(lanes);
static_assert(segment::source(0) == first_way_field + 1 && segment_fields == first_way_field + 2 * lanes);

struct Arguments {
    const halide_buffer_t &segments, &columns, &values, &x, &bias;
    bool relu;
    int rows, band_height, bands_per_task, slab_columns;
    const halide_buffer_t &y;
};

/** A load from here has that step's offsets lowest in each word, which spares a shift. */
constexpr size_t offsets_byte(size_t step) {
    return step / steps_per_word * sizeof(Words) + step % steps_per_word * bits_per_offset / 8;
}

/** A sample's part of a slab, and of a band. The lengths keep samples off one another's cache sets. */
using SlabOfX = float[most_slab_columns + 4 * lanes];
using BandOfY = float[band_rows + lanes];

/** Sums one segment for `count` samples, in an order that does not depend on `count`. An idle way multiplies some input
 * by zero, so `is_careful` masks that input in case it is Inf or NaN. */
template<size_t count, bool is_careful>
void sum_segment(const Arguments &given, const int32_t *fields, const SlabOfX *x, BandOfY *y, int position) {
    const size_t first_step = static_cast<size_t>(fields[segment::first_step]) * unit_steps;
    const auto all_steps = static_cast<size_t>(given.values.dim[0].extent / lanes);
    const size_t all_offsets = (all_steps + steps_per_word - 1) / steps_per_word * sizeof(Words);
    const auto *starts = reinterpret_cast<const uint16_t *>(given.columns.host + all_offsets) + first_step;
    const uint8_t *offsets = given.columns.host + offsets_byte(first_step);
    size_t to_next_unit = offsets_byte(first_step + unit_steps) - offsets_byte(first_step);
    const float *weights = reinterpret_cast<const float *>(given.values.host) + first_step * lanes;
    Floats sums[count][2] = {};
    for (int unit = fields[segment::steps]; unit > 0; unit--) {
        const auto unit_offsets = load<Words>(offsets);
        offsets += to_next_unit;
        to_next_unit = offsets_byte(size_t{2} * unit_steps) - to_next_unit;
#pragma GCC unroll 4
        for (int step = 0; step < unit_steps; step++, weights += lanes, starts++) {
            const Words step_offsets = unit_offsets >> (bits_per_offset * step);
            const auto weight = load<Floats>(weights);
            const float *window = x[0] + *starts;
            asm("" : "+r"(window));  // or each load would have an index register, which Intel splits
#pragma GCC unroll 4
            for (size_t sample = 0; sample < count; sample++) {
                const Floats found = look_up(window + sample * sizeof(SlabOfX) / sizeof(float), step_offsets);
                const Floats input = is_careful ? ((step_offsets & idle) != 0 ? Floats{} : found) : found;
                sums[sample][step % 2] = multiply_add(weight, input, sums[sample][step % 2]);
            }
        }
    }
#pragma GCC unroll 4
    for (size_t sample = 0; sample < count; sample++) {
        *reinterpret_cast<Floats *>(y[sample] + position) = sums[sample][0] + sums[sample][1];
    }
}

/** Its sums are in the order of the segments. */
template<size_t count, bool is_careful>
void sum_slab(const Arguments &given, const int32_t *fields, int segments, const SlabOfX *x, BandOfY *y) {
    for (int index = 0; index < segments && fields[segment::steps] > 0; index++, fields += segment_fields) {
        sum_segment<count, is_careful>(given, fields, x, y, index * lanes);
    }
}

void add_slab(const Arguments &given, const int32_t *fields, int segments, int count, bool is_finite, bool is_first,
              const SlabOfX *x, BandOfY *y) {
    alignas(64) BandOfY sums[samples];
    constexpr decltype(&sum_slab<1, false>) of_count[] = {sum_slab<1, false>, sum_slab<2, false>, sum_slab<3, false>,
                                                          sum_slab<4, false>};
    for (int sample = 0; sample < count; sample += is_finite ? count : 1) {
        (is_finite ? of_count[count - 1] : sum_slab<1, true>)(given, fields, segments, x + sample, sums + sample);
    }
    for (int sample = 0; sample < count; sample++) {
        sums[sample][band_rows] = 0;
    }
    for (int row = 0; row < segments * lanes; row += lanes, fields += segment_fields) {
        const Ints sources = odd_lanes(fields + first_way_field);
        for (int sample = 0; sample < count; sample++) {
            Floats &total = *reinterpret_cast<Floats *>(y[sample] + row);
            total = (is_first ? Floats{} : total) + gather(sums[sample], sources);
        }
    }
}

/** Returns whether all are finite. */
template<typename Type>
bool copy_slab(const halide_buffer_t &x, int first_sample, int count, int first_column, int columns, SlabOfX *copy) {
    const int64_t stride = x.dim[1].stride;
    bool is_finite = true;
    for (int sample = 0; sample < count; sample++) {
        const auto *from = reinterpret_cast<const typename Type::Stored *>(x.host) +
                           int64_t{first_sample + sample} * x.dim[0].stride + first_column * stride;
        // A window can reach one vector past the slab.
        is_finite &= widen_sample<Type>(from, stride, columns, copy[sample], columns + lanes);
    }
    return is_finite;
}

template<typename Type>
void store_band(const Arguments &given, int sample, int first_row, int rows, const BandOfY &sums) {
    const int64_t stride = given.y.dim[1].stride;
    auto *to = reinterpret_cast<typename Type::Stored *>(given.y.host) + int64_t{sample} * given.y.dim[0].stride +
               first_row * stride;
    store_sums<Type>(sums, reinterpret_cast<const float *>(given.bias.host) + first_row, given.relu, rows, to, stride);
}

template<typename Type>
// NOLINTNEXTLINE(readability-non-const-parameter): it is a halide_task_t
int run_task(void * /*user_context*/, int task, uint8_t *closure) {
    const Arguments &given = *reinterpret_cast<const Arguments *>(closure);
    const int batch = given.x.dim[0].extent;
    const int columns = given.x.dim[1].extent;
    const int slabs = (columns - 1) / given.slab_columns + 1;
    const int per_slab = given.segments.dim[1].extent / slabs;
    const int first_band = task * given.bands_per_task;
    alignas(64) SlabOfX x[samples];
    alignas(64) BandOfY y[samples];
    bool is_finite = true;
    for (int band = first_band; band < least(first_band + given.bands_per_task, given.segments.dim[2].extent); band++) {
        const int rows = least(given.band_height, given.rows - band * given.band_height);
        for (int sample = 0; sample < batch; sample += samples) {
            const int count = least(samples, batch - sample);
            const auto *fields =
                reinterpret_cast<const int32_t *>(given.segments.host) + int64_t{band} * given.segments.dim[2].stride;
            for (int slab = 0; slab < slabs; slab++, fields += int64_t{per_slab} * segment_fields) {
                const int first = slab * given.slab_columns;
                if (slab > 0 && fields[segment::steps] == 0) {
                    continue;
                }
                if (slabs > 1 || band == first_band || batch > samples) {
                    is_finite =
                        copy_slab<Type>(given.x, sample, count, first, least(given.slab_columns, columns - first), x);
                }
                add_slab(given, fields, per_slab, count, is_finite, slab == 0, x, y);
            }
            for (int each = 0; each < count; each++) {
                store_band<Type>(given, sample + each, band * given.band_height, rows, y[each]);
            }
        }
    }
    return 0;
}

template<typename Type>
int run(void **arguments) {
    const auto buffer = [&](int index) -> auto & {
        return *static_cast<const halide_buffer_t *>(arguments[index]);
    };
    const auto number = [&](int index) { return *static_cast<const int *>(arguments[index]); };
    Arguments given{buffer(1), buffer(2), buffer(3), buffer(4),  buffer(5), *static_cast<const bool *>(arguments[6]),
                    number(7), number(8), number(9), number(10), buffer(11)};
    const int tasks = (given.segments.dim[2].extent - 1) / given.bands_per_task + 1;
    auto *closure = reinterpret_cast<uint8_t *>(&given);
    return tasks == 1 ? run_task<Type>(nullptr, 0, closure)
                      : halide_do_par_for(*static_cast<void **>(arguments[0]), run_task<Type>, 0, tasks, closure);
}

}  // namespace

#define SPILLWAY_JOIN(type, target) sparse_product_windows_##type##_1x1_##target##_argv
#define SPILLWAY_NAME(type, target) SPILLWAY_JOIN(type, target)

extern "C" int SPILLWAY_NAME(float32, SPILLWAY_SIMD)(void **arguments) {
    return run<Float32>(arguments);
}

extern "C" int SPILLWAY_NAME(float16, SPILLWAY_SIMD)(void **arguments) {
    return run<Float16>(arguments);
}

extern "C" int SPILLWAY_NAME(bfloat16, SPILLWAY_SIMD)(void **arguments) {
    return run<BFloat16>(arguments);
}

}  // namespace spillway::sparse::SPILLWAY_SIMD
// NOLINTEND(modernize-avoid-c-arrays)
