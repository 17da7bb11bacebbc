// Which packed copies of W a layer keeps, and when their values are packed again.

#include "sparse/plan/costs.h"
#include "sparse/run/passes.h"

namespace spillway::sparse {

Passes::Passes(const Matrix &frozen, const LayerOptions &options, BackEnd back_end)
    : Passes(frozen.pattern(), options, back_end) {
    planner.freeze();
    const Format format =
        planner.choose(planner.request_for(Pass::Forward, options.type, Planner::large_batch, Layout::BatchMajor))
            ->format;
    const auto product = std::make_shared<Product>(frozen, format);
    products.keep(format, product);
    first_frozen = product;
    planner.drop_pattern([this] { return unpack().pattern(); });
}

Matrix Passes::unpack() const {
    return first_frozen->packed.unpack(rows, columns);
}

void Passes::upload(const LayerCall &call) const {
    first_frozen->packed.upload(call);
}

/** A budget has room for one copy of each pass. A frozen layer has one format of each type there. */
template<typename Copy>
void Passes::keep(Shelf<Copy> &shelf, const Format &format, const std::shared_ptr<Copy> &copy) const {
    const std::lock_guard lock(mutex);
    if (has_budget && !first_frozen) {
        products.drop(format.pass);
        dots.drop(format.pass);
    }
    // A frozen layer's first copy is its only W, and unpacking that for another is slow.
    if (!first_frozen) {
        shelf.count_run(format.pass);
    }
    shelf.keep(format, copy);
}

template void Passes::keep(Shelf<Product> &, const Format &, const std::shared_ptr<Product> &) const;
template void Passes::keep(Shelf<Dots> &, const Format &, const std::shared_ptr<Dots> &) const;

/** Releases the lock. Values that a call can see are never written: stale ones are taken away first. */
std::shared_ptr<const Storage> Passes::packed_values(LayerCall &call, std::unique_lock<ForkSafeMutex> &lock,
                                                     const Choice &choice, Product &copy, const Matrix &weights) const {
    const uint64_t version = Internals::of(weights).version;
    if (copy.values && (copy.version == version || call.is_query)) {
        std::shared_ptr<const Storage> current = copy.values;
        lock.unlock();
        return current;
    }
    std::shared_ptr<Storage> values = std::move(copy.values);
    lock.unlock();
    if (values.use_count() != 1) {
        values = copy.packed.new_values();
    }
    if (!call.is_query) {
        if (weights.pattern().nonzeros() > 0) {
            copy.packed.pack_values(call, threads_worth_using(choice.cost, call.threads), weights,
                                    values->to_write(call.queue, Write::Replace));
            call.wrote(*values);
        }
        const std::lock_guard publishing(mutex);
        copy.values = values;
        copy.version = version;
    }
    return values;
}

int64_t Passes::packed_bytes() const {
    const std::lock_guard lock(mutex);
    return products.bytes() + dots.bytes();
}

void Passes::drop_copies(Pass pass) const {
    const std::lock_guard lock(mutex);
    products.drop(pass);
    dots.drop(pass);
}

}  // namespace spillway::sparse
