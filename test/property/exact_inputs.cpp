#include "property/exact_inputs.h"

#include "lowering/prepare/loop_nest.h"
#include "lowering/prepare/prepare.h"

namespace spillway::test {
namespace {

/** Makes every call a bounds query, even one with inputs, which the bounds may depend on. It needs none of the work,
 * which is most of the time to compile. */
class OnlyQuery : public Internal::IRMutator {
    using IRMutator::visit;

    Expr visit(const Internal::Call *op) override {
        return op->name == Internal::Call::buffer_is_bounds_query ? Internal::const_true() : IRMutator::visit(op);
    }

    Internal::Stmt visit(const Internal::ProducerConsumer * /*op*/) override {
        return Internal::Evaluate::make(0);
    }
};

Buffer<int> filled(const Input &input, const std::vector<int> &mins, const std::vector<int> &extents) {
    Buffer<int> values(extents);
    values.set_min(mins);
    values.for_each_element([&](const int *at) { values(at) = input.value_at(at[0], mins.size() > 1 ? at[1] : 0); });
    values.set_host_dirty();
    return values;
}

}  // namespace

void set_exact_inputs(const Func &output, const std::vector<int> &sizes, const std::vector<Input> &inputs,
                      const Target &host) {
    // Regions follow from the splits and the compute levels, whatever runs the loops.
    const std::vector<Internal::Function> copies = lowering::copy_funcs({output});
    for (auto &[name, func] : Internal::build_environment(copies)) {
        func.schedule().memory_type() = Halide::MemoryType::Auto;
        for (lowering::StageDefinition &stage : lowering::definitions_of(func)) {
            for (Internal::Dim &dim : stage.definition.schedule().dims()) {
                dim.for_type = dim.is_parallel() ? Internal::ForType::Parallel : Internal::ForType::Serial;
                dim.device_api = DeviceAPI::None;
            }
        }
    }
    for (Input input : inputs) {
        const auto dimensions = static_cast<size_t>(input.param.dimensions());
        input.param.set(filled(input, std::vector(dimensions, -16), std::vector(dimensions, 48)));
    }
    Func stock(copies.front());
    stock.add_custom_lowering_pass(new OnlyQuery);
    Buffer<> unused = make_buffer(output.type(), sizes);
    stock.realize(unused, host.with_feature(Target::NoAsserts));
    for (Input input : inputs) {
        const Buffer<> asked = input.param.get();
        std::vector<int> mins;
        mins.reserve(static_cast<size_t>(asked.dimensions()));
        for (int d = 0; d < asked.dimensions(); d++) {
            mins.push_back(asked.dim(d).min());
        }
        // Where a `where` leaves nothing to read, Halide asks for a negative extent, which it would then refuse.
        std::vector<int> extents = sizes_of(asked);
        std::replace_if(
            extents.begin(), extents.end(), [](int extent) { return extent < 0; }, 1);
        input.param.set(filled(input, mins, extents));
    }
}

}  // namespace spillway::test
