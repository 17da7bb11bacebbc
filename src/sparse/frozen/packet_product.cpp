#include "sparse/frozen/packet_product.h"

#include "sparse/data/contents.h"
#include "sparse/frozen/packet_layout.h"
#include "sparse/plan/gpu_costs.h"
#include "sparse/plan/scratch.h"
#include "sparse/run/non_finite.h"
#include "sparse/run/operands.h"
#include "sparse/run/prebuilt.h"
#include "sparse/run/slices.h"

namespace spillway::sparse {
namespace {

constexpr int64_t packet_word_bytes = sizeof(uint32_t);

/** Up to here, looking up each entry's inputs is taken to be quicker than rebuilding tiles. */
constexpr int most_samples_by_rows = 4;

bool is_in_aligned_vectors(const Storage &x) {
    const auto &[samples, features, unused] = x.shape().dim;
    return features.stride == 1 && features.extent % packet::feature_step == 0 && starts_a_vector(x) &&
           (samples.extent == 1 || samples.stride % packet::feature_step == 0);
}

}  // namespace

std::unique_ptr<PacketProduct> PacketProduct::make(const Pattern &pattern, const FrozenValues &values,
                                                   const LayerOptions &options, BackEnd back_end) {
    if (back_end != BackEnd::Cuda80 || options.groups > 1 || pattern.nonzeros() == 0 ||
        pattern.columns() > 1 << packet::column_bits) {
        return nullptr;
    }
    const PacketParts parts(pattern, values.view());
    // Training's packing takes about this much, and the last term keeps a tiny layer from counting as wasteful.
    const int64_t most_bytes = int64_t{12} * pattern.nonzeros() + parts.scales.words * packet_word_bytes + (1 << 16);
    // A budget must also have room for one sample's copy and panel.
    const int64_t least_scratch = packet_word_bytes * 2 * (pattern.columns() + packet::feature_step) + slot_slack;
    const int64_t bytes = parts.words() * packet_word_bytes;
    if (bytes > std::min<int64_t>(most_bytes, INT32_MAX) ||
        (options.memory_budget > 0 && bytes + least_scratch > options.memory_budget)) {
        return nullptr;
    }
    return std::make_unique<PacketProduct>(pattern, values, parts, options.memory_budget);
}

PacketProduct::PacketProduct(const Pattern &pattern, const FrozenValues &values, const PacketParts &its_parts,
                             int64_t budget)
    : parts(its_parts), density(pattern.nonzeros() / (static_cast<double>(parts.rows) * parts.row_length)),
      room(budget > 0 ? budget - parts.words() * packet_word_bytes : INT64_MAX),
      processor(processor_here(BackEnd::Cuda80)),
      host_copy(std::make_shared<std::vector<uint32_t>>(pack_packets(pattern, values.view(), parts))) {
    for (const Build &build : builds_for(BackEnd::Cuda80)) {
        const Kind kind = build.kernel->kind;
        if (kind >= Kind::PacketRows && kind <= Kind::PacketMend && build.kernel->weights == parts.type) {
            builds.push_back(build);
        }
    }
}

int64_t PacketProduct::bytes() const {
    return parts.words() * packet_word_bytes;
}

int PacketProduct::padded_features() const {
    return static_cast<int>(divide_up(parts.row_length, packet::feature_step) * packet::feature_step);
}

/** A row has as many threads as leaves each about three packets or more. */
int PacketProduct::sharer_bits() const {
    const int64_t packets = parts.columns.words / 2 / parts.rows;
    return packets >= 96 ? 5 : packets >= 48 ? 4 : packet::least_sharer_bits;
}

KernelShape PacketProduct::shape_of(const Build &build) const {
    return build.kernel->shape(processor, {});
}

/** Of X in shared memory, where the kernel keeps it there. */
int64_t PacketProduct::panel_bytes(const Build &build) const {
    const int samples = shape_of(build).strip;
    return build.kernel->kind != Kind::PacketRows
               ? 0
               : padded_features() * (samples == 1 ? packet_word_bytes : samples * bytes_of(build.type));
}

std::vector<Schedule> PacketProduct::schedules(Type type) const {
    const bool has_tiles = type != Type::Float32 && static_cast<WeightType>(type) == parts.type;
    return has_tiles ? std::vector{Schedule::Rows, Schedule::Tiles} : std::vector{Schedule::Rows};
}

/** Of the schedule's kernels that fit, the narrowest that takes the whole batch at once, or else the widest. */
const Build &PacketProduct::choose(Schedule forced, int batch, Type type) const {
    const std::vector<Schedule> available = schedules(type);
    if (forced != Schedule::Automatic && std::count(available.begin(), available.end(), forced) == 0) {
        throw Error(std::string("forward, forced to ") + name_of(forced) + ", has no such schedule for these operands");
    }
    const Schedule usual = batch <= most_samples_by_rows ? available.front() : available.back();
    const Build *chosen = nullptr;
    for (const Build &build : builds) {
        if (build.type == type && build.kernel->schedule == (forced != Schedule::Automatic ? forced : usual) &&
            (chosen == nullptr ||
             (shape_of(*chosen).strip < batch && panel_bytes(build) <= int64_t{2} * processor.shared_bytes))) {
            chosen = &build;
        }
    }
    return chosen != nullptr ? *chosen : throw Error("this build lacks a kernel");
}

const Build &PacketProduct::only(Kind kind, Type type) const {
    return *std::find_if(builds.begin(), builds.end(),
                         [&](const Build &build) { return build.kernel->kind == kind && build.type == type; });
}

PacketProduct::Needs PacketProduct::needs_of(const Build &build, int batch, bool is_aligned) const {
    const int64_t sample_bytes = padded_features() * bytes_of(build.type);
    const int64_t slot_bytes =
        panel_bytes(build) > int64_t{2} * processor.shared_bytes ? panel_bytes(build) + slot_slack : 0;
    const int64_t fitting = std::min(slice_bytes, room - slot_bytes) / sample_bytes;
    const int samples =
        static_cast<int>(std::min<int64_t>({batch, packet::most_samples, is_aligned ? batch : fitting}));
    const int64_t copy_bytes = is_aligned ? 0 : samples * sample_bytes;
    const int64_t slots = slot_bytes > 0 ? std::min<int64_t>(processor.units, (room - copy_bytes) / slot_bytes) : 0;
    return {samples, copy_bytes, slots * slot_bytes};
}

Plan PacketProduct::plan(Schedule forced, int batch, Type type, Layout layout) const {
    if (batch < 0) {
        throw Error("the batch can't be " + std::to_string(batch));
    }
    const Build &build = choose(forced, batch, type);
    const bool is_aligned = (layout == Layout::BatchMajor || batch == 1) && parts.row_length == padded_features();
    const Needs needs = needs_of(build, batch, is_aligned);
    return {Pass::Forward, build.kernel->schedule, bytes(), needs.copy_bytes + needs.pool_bytes};
}

bool PacketProduct::dense_is_faster(int batch, Type type) const {
    // In cycles of a multiprocessor for each element of W. Shared memory is the limit of both kernels.
    const Build &build = choose(Schedule::Automatic, batch, type);
    const double each_strip = build.kernel->kind == Kind::PacketTiles ? 0.09 + 0.15 * density : 0.3 * density;
    return gpu_dense_is_faster(static_cast<double>(divide_up(batch, shape_of(build).strip)) * each_strip, density,
                               batch, type);
}

std::shared_ptr<const std::vector<uint32_t>> PacketProduct::on_host() const {
    std::unique_lock lock(mutex);
    if (host_copy) {
        return host_copy;
    }
    DeviceArray &first = *copies.front();
    lock.unlock();
    const auto words = std::make_shared<std::vector<uint32_t>>(static_cast<size_t>(parts.words()));
    first.download(words->data(), first.gpu.own_queue());
    return words;
}

Matrix PacketProduct::unpack() const {
    return unpack_packets(*on_host(), parts);
}

Argument PacketProduct::on_device(const LayerCall &call) const {
    const auto find = [&] {
        return std::find_if(copies.begin(), copies.end(),
                            [&](const auto &copy) { return &copy->gpu == call.queue.gpu; });
    };
    std::unique_lock lock(mutex);
    if (find() == copies.end()) {
        // The caller's allocator may wait for anything, such as Python's lock.
        lock.unlock();
        const auto copy = std::make_shared<DeviceArray>(
            dense(halide_type_of<uint32_t>(), {static_cast<int>(parts.words())}), call.queue);
        copy->upload(on_host()->data(), call.queue);
        lock.lock();
        if (find() == copies.end()) {
            copies.push_back(copy);
        }
        host_copy.reset();
    }
    return (*find())->use(call.queue, false);
}

void PacketProduct::upload(LayerCall &call) const {
    on_device(call);
}

Argument PacketProduct::bias_for(const LayerCall &call, const Argument &w, const Epilogue &epilogue) const {
    const Argument bias =
        epilogue.bias ? storage_of(*epilogue.bias).to_read(call.queue) : w.cropped(0, parts.zeros.first, parts.rows);
    return bias.as(halide_type_of<float>(), {parts.rows});
}

template<typename... Arguments>
void PacketProduct::run(LayerCall &call, const Build &build, const Argument &w, int first_row, int rows,
                        Arguments... arguments) const {
    const auto part = [&](const PacketParts::Part &which, halide_type_t type, int64_t skipped = 0) {
        const auto count = static_cast<int>(which.words - skipped);
        return w.cropped(0, which.first + skipped, count).as(type, {count});
    };
    const Argument columns = part(parts.columns, w.buffer.type);
    const Argument values = part(parts.values, w.buffer.type);
    call.run(build, 1, part(parts.starts, halide_type_of<int32_t>(), int64_t{first_row} * parts.slabs), columns, values,
             part(parts.scales, halide_type_of<float>(), first_row * parts.scales_per_row), columns.buffer.device,
             values.buffer.device, rows, parts.slabs, parts.scale_shift, static_cast<int>(parts.scales_per_row),
             arguments...);
}

void PacketProduct::forward(LayerCall &call, Schedule forced, const Tensor &x, const Epilogue &epilogue,
                            Tensor &y) const {
    if (needs_slices(call, {&x, &y})) {
        in_slices(call, {{x}, {y, Sliced::Use::Write}}, [&](std::vector<Tensor> &slices, bool /*is_first*/) {
            forward(call, forced, slices[0], epilogue, slices[1]);
        });
        return;
    }
    const Build &build = choose(forced, x.batch(), x.type());
    if (x.batch() == 0) {
        return;
    }
    const Needs needs = needs_of(build, x.batch(), is_in_aligned_vectors(storage_of(x)));
    const Argument w = on_device(call);
    const Argument input = storage_of(x).to_read(call.queue);
    const Argument bias = bias_for(call, w, epilogue);
    const Argument output = storage_of(y).to_write(call.queue, Write::Replace);
    std::optional<Loan> copy;
    if (needs.copy_bytes > 0) {
        copy.emplace(call, needs.copy_bytes);
    }
    const auto run_all = [&] {
        for (int first = 0; first < x.batch(); first += needs.samples) {
            const int count = std::min(needs.samples, x.batch() - first);
            Argument aligned = input.cropped(0, first, count);
            if (copy) {
                aligned = copy->memory.as(input.buffer.type, {padded_features(), count});
                std::swap(aligned.dim[0], aligned.dim[1]);
                copy_on_cuda(call, input.cropped(0, first, count), aligned);
            }
            // The stride of one sample is never used, but must still be aligned.
            aligned.dim[0].stride = count > 1 ? aligned.dim[0].stride : 0;
            const Argument result = output.cropped(0, first, count);
            if (build.kernel->kind == Kind::PacketRows) {
                run(call, build, w, 0, parts.rows, sharer_bits(), aligned, bias, epilogue.relu, result);
            } else {
                run(call, build, w, 0, parts.rows, aligned, bias, epilogue.relu, result);
            }
        }
    };
    with_pool(call, needs.pool_bytes, std::cref(run_all));
    call.wrote(storage_of(y));
}

void PacketProduct::dense_rows(LayerCall &call, int first, Tensor &rows) const {
    if (needs_slices(call, {&rows})) {
        in_slices(call, {{rows, Sliced::Use::Write}}, [&](std::vector<Tensor> &slices, bool /*is_first*/) {
            dense_rows(call, first, slices[0]);
            first += slices[0].batch();
        });
    } else if (rows.batch() > 0) {
        run(call, only(Kind::PacketUnpack, rows.type()), on_device(call), first, rows.batch(),
            storage_of(rows).to_write(call.queue, Write::Replace));
        call.wrote(storage_of(rows));
    }
}

void PacketProduct::mend(LayerCall &call, const Tensor &x, const Epilogue &epilogue, Tensor &y) const {
    if (x.batch() > 0) {
        const NonFiniteSamples chosen(call, x);
        const Argument w = on_device(call);
        run(call, only(Kind::PacketMend, x.type()), w, 0, parts.rows, chosen.flags, chosen.input,
            bias_for(call, w, epilogue), epilogue.relu, storage_of(y).to_write(call.queue, Write::Add));
        call.wrote(storage_of(y));
    }
}

}  // namespace spillway::sparse
