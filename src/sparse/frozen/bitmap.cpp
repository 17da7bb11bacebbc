#include "sparse/frozen/bitmap.h"

#include <cstring>

#include "sparse/data/contents.h"
#include "sparse/plan/costs.h"

namespace spillway::sparse {
namespace {

/** What a kernel hands back to spillway_unpack_slab. */
struct Unpacking {
    const frozen::Bitmap &w;
    const frozen::Routines &routines;
    int slab_columns;
    int ways;
    int first_row;
    int rows;
    /** For each row, under each task's samples. */
    int32_t *cursors;
};

}  // namespace

BitmapProduct::BitmapProduct(const Pattern &pattern, FrozenValues rounded, const LayerOptions &chosen, BackEnd back_end)
    : FrozenProduct(pattern.rows(), chosen, back_end,
                    [](const KernelRecord &kernel) { return kernel.kind == Kind::Bitmap; }),
      group_rows(pattern.rows() / chosen.groups), values(std::move(rounded)),
      offsets(pattern.offsets()), w{values.view(), pattern.columns(), offsets.data(), nullptr,
                                    divide_up(pattern.columns(), frozen::word_columns) * frozen::word_columns / 8} {
    bits.resize(static_cast<size_t>(pattern.rows() * w.row_bytes));
    w.bits = bits.data();
    const int32_t *columns = pattern.indices().data();
    for (int row = 0; row < pattern.rows(); row++) {
        uint8_t *of_row = bits.data() + row * w.row_bytes;
        // The word stays in a register, since reading it back after each store takes several times as long.
        uint32_t word = 0;
        int32_t previous = 0;
        std::for_each(columns + w.offsets[row], columns + w.offsets[row + 1], [&](int32_t column) {
            word = (word & -static_cast<uint32_t>((column ^ previous) < frozen::word_columns)) | 1U << (column & 31);
            std::memcpy(of_row + static_cast<size_t>(column >> 5) * sizeof(word), &word, sizeof(word));
            previous = column;
        });
        const int band_end = std::min(row + frozen::bitmap_band_rows, pattern.rows());
        most_band_entries = std::max(most_band_entries, w.offsets[band_end] - w.offsets[row]);
    }
}

int64_t BitmapProduct::bytes() const {
    return values.bytes() + static_cast<int64_t>(offsets.size() * sizeof(int32_t) + bits.size());
}

template<typename Visit>
void BitmapProduct::visit_row(int row, Visit visit) const {
    int entry = w.offsets[row];
    for (int byte = 0; byte < w.row_bytes; byte++) {
        for (unsigned left = w.bits[row * w.row_bytes + byte]; left != 0; left &= left - 1) {
            const int column = byte * 8 + __builtin_ctz(left);
            visit(column, values.at(entry++, row, column));
        }
    }
}

Matrix BitmapProduct::unpack() const {
    const int rows = group_rows * options.groups;
    std::vector<int32_t> columns;
    std::vector<float> found;
    columns.reserve(static_cast<size_t>(offsets.back()));
    found.reserve(columns.capacity());
    for (int row = 0; row < rows; row++) {
        visit_row(row, [&](int column, float value) {
            columns.push_back(column);
            found.push_back(value);
        });
    }
    return {Pattern(rows, w.columns, offsets, std::move(columns)), std::move(found)};
}

BitmapProduct::Operands BitmapProduct::of_group(Operands all, int group) const {
    all.x = all.x.cropped(1, int64_t{group} * w.columns, w.columns);
    all.bias = all.bias.cropped(0, int64_t{group} * group_rows, group_rows);
    all.y = all.y.cropped(1, int64_t{group} * group_rows, group_rows);
    return all;
}

void BitmapProduct::sum_samples(LayerCall &call, int threads, const Operands &operands, int first_row, int first_sample,
                                int samples, float *x) const {
    using frozen::task_rows;
    std::array<bool, frozen::task_samples> is_finite{};
    for (int sample = 0; sample < samples; sample++) {
        is_finite[static_cast<size_t>(sample)] =
            routines.widen(line_of(operands.x, operands.type, first_sample + sample), w.columns,
                           x + sample * sample_floats(), static_cast<int>(w.row_bytes * 8));
    }
    const auto sum_task = [&](int task) {
        const int row = task * task_rows;
        const int count = std::min(task_rows, group_rows - row);
        std::array<float, size_t{frozen::task_samples} * task_rows> sums;
        std::fill_n(sums.begin(), samples * task_rows, 0.0F);
        routines.sum_rows(w, first_row + row, count, x, sample_floats(), samples, sums.data());
        for (int64_t sample = 0; sample < samples; sample++) {
            float *its_sums = sums.data() + sample * task_rows;
            // An Inf or NaN has met zeros that W does not store, so that sample is done again on W's own entries.
            for (int each = 0; !is_finite[static_cast<size_t>(sample)] && each < count; each++) {
                its_sums[each] = 0;
                visit_row(first_row + row + each, [&](int column, float value) {
                    its_sums[each] += value * x[sample * sample_floats() + column];
                });
            }
            store(operands, its_sums, first_sample + sample, row, count);
        }
    };
    call.in_parallel(static_cast<int>(divide_up(group_rows, task_rows)), threads, std::cref(sum_task));
}

void BitmapProduct::run_in_place(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const {
    const Loan x(call, plan.scratch.other_bytes);
    const int batch = operands.x.dim[0].extent;
    for (int group = 0; group < options.groups; group++) {
        for (int first = 0, samples = 0; first < batch; first += samples) {
            samples = std::min(plan.task_samples, batch - first);
            sum_samples(call, threads_worth_using(plan.cost / options.groups * samples / batch, call.threads),
                        of_group(operands, group), group * group_rows, first, samples,
                        reinterpret_cast<float *>(x.memory.buffer.host));
        }
    }
}

void BitmapProduct::run_kernel(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const {
    const KernelShape shape = plan.build->kernel->shape(processor, {});
    const Loan cursors(call, plan.scratch.other_bytes);
    for (int group = 0; group < options.groups; group++) {
        const Operands part = of_group(operands, group);
        const Unpacking unpacking{w,
                                  routines,
                                  plan.slab_columns,
                                  shape.ways,
                                  group * group_rows,
                                  group_rows,
                                  reinterpret_cast<int32_t *>(cursors.memory.buffer.host)};
        call.run(*plan.build, static_cast<int>(plan.scratch.slots), &unpacking, part.x, part.bias, part.relu,
                 plan.slab_columns, plan.unpacked_size, plan.task_bands, plan.task_samples / shape.strip, part.y);
    }
}

void BitmapProduct::dense_rows(LayerCall &call, int first, Tensor &to) const {
    constexpr int rows_at_once = 8;
    const Argument array = storage_of(to).to_write({}, Write::Replace);
    const auto expand = [&](int task) {
        for (int row = task * rows_at_once; row < std::min((task + 1) * rows_at_once, to.batch()); row++) {
            routines.expand_row(w, first + row, line_of(array, to.type(), row));
        }
    };
    call.in_parallel(static_cast<int>(divide_up(to.batch(), rows_at_once)),
                     threads_worth_using(to.batch() * (w.columns / 4.0), call.threads), std::cref(expand));
    storage_of(to).written({});
}

/** The extern stage of the generator sparse_bitmap. Both buffers are (position, slab, band, samples of a task). A task
 * visits its slabs in order. */
extern "C" int spillway_unpack_slab(const void *context, halide_buffer_t *values, halide_buffer_t *columns) {
    if (values->is_bounds_query()) {
        return 0;
    }
    const auto &[w, routines, slab_columns, ways, first_row, rows, cursors] = *static_cast<const Unpacking *>(context);
    const int column = values->dim[1].min * slab_columns;
    const int row = values->dim[2].min * frozen::bitmap_band_rows;
    routines.unpack_slab(w,
                         {column, std::min(slab_columns, w.columns - column), ways, first_row + row,
                          std::min(frozen::bitmap_band_rows, rows - row),
                          cursors + int64_t{values->dim[3].min} * rows + row},
                         reinterpret_cast<float *>(values->host), reinterpret_cast<uint16_t *>(columns->host));
    return 0;
}

}  // namespace spillway::sparse
