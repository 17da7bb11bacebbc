#include "sparse/run/slices.h"

#include "sparse/data/contents.h"
#include "sparse/run/loan.h"

namespace spillway::sparse {
namespace {

/** With its samples one after another. */
Argument like(const Argument &array, const Argument &memory) {
    Argument compact = memory.as(array.buffer.type, {array.dim[1].extent, array.dim[0].extent});
    std::swap(compact.dim[0], compact.dim[1]);
    return compact;
}

Tensor tensor_over(const LayerCall &call, const Argument &array, Type type) {
    const auto &[samples, features, unused] = array.dim;
    return Internals::make_tensor(type,
                                  checked_shape(type, samples.extent, features.extent, samples.stride, features.stride),
                                  *call.queue.gpu, array.buffer.device);
}

}  // namespace

bool needs_slices(const LayerCall &call, std::initializer_list<const Tensor *> operands) {
    return is_cuda(call.back_end) && std::any_of(operands.begin(), operands.end(), [](const Tensor *each) {
               return storage_of(*each).span_bytes > INT32_MAX;
           });
}

void in_slices(LayerCall &call, const std::vector<Sliced> &operands, const SlicePass &pass) {
    std::vector<Argument> wholes;
    int64_t sample_bytes = 1;
    for (const auto &[tensor, use] : operands) {
        Storage &array = storage_of(tensor);
        wholes.push_back(use == Sliced::Use::Read
                             ? array.to_read(call.queue)
                             : array.to_write(call.queue, use == Sliced::Use::Both ? Write::Add : Write::Replace));
        sample_bytes = std::max(sample_bytes, tensor.features() * bytes_of(tensor.type()));
    }
    // A power of two is a whole number of any kernel's strips.
    const int step =
        1 << (63 - __builtin_clzll(static_cast<uint64_t>(std::max<int64_t>(slice_bytes / sample_bytes, 1))));
    const int batch = operands.front().tensor.batch();
    for (int first = 0; first < batch; first += step) {
        std::list<Loan> loans;
        std::vector<Tensor> slices;
        std::vector<std::pair<Argument, Argument>> results;
        for (size_t index = 0; index < operands.size(); index++) {
            const auto &[tensor, use] = operands[index];
            const Argument part = wholes[index].cropped(0, first, std::min(step, batch - first));
            Argument seen = part;
            if (part.span_bytes() > INT32_MAX) {
                const int64_t bytes = like(part, part).span_bytes();
                seen = like(part, loans.emplace_back(call, bytes).memory);
                if (use != Sliced::Use::Write) {
                    copy_on_cuda(call, part, seen);
                }
                if (use != Sliced::Use::Read) {
                    results.emplace_back(seen, part);
                }
            }
            slices.push_back(tensor_over(call, seen, tensor.type()));
        }
        pass(slices, first == 0);
        for (const auto &[from, to] : results) {
            copy_on_cuda(call, from, to);
        }
    }
    for (const auto &[tensor, use] : operands) {
        if (use != Sliced::Use::Read) {
            call.wrote(storage_of(tensor));
        }
    }
}

void copy_on_cuda(LayerCall &call, const Argument &from, const Argument &to) {
    call.run(call.only(Kind::Copy, from.buffer.type.bits == 32 ? Type::Float32 : Type::Float16), 1, from, to);
}

}  // namespace spillway::sparse
