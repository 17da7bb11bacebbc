#ifndef SPILLWAY_SPARSE_RUN_PASSES_H
#define SPILLWAY_SPARSE_RUN_PASSES_H

#include "sparse/run/dots.h"
#include "sparse/run/product.h"
#include "sparse/run/shelf.h"

namespace spillway::sparse {

/** The three passes on one pattern: their plans, and the packed copies of those that have run. The operands have
 * been checked. Any number of threads may use it, and no kernel runs under its lock, since a caller's parallel_for
 * may start another pass while it waits. */
class Passes {
public:
    Passes(const Pattern &weights, const LayerOptions &options, BackEnd back_end);

    /** Packs the weights for a large batch, and from then on runs only `forward`, with no weights. */
    Passes(const Matrix &frozen, const LayerOptions &options, BackEnd back_end);

    /** Forward or gradA. With `all_or_nothing`, it can't fail on a CPU once it has begun to write. */
    void multiply(LayerCall &call, Pass pass, Schedule forced, const Matrix *weights, const Tensor &x,
                  const Epilogue &epilogue, Tensor &y, bool all_or_nothing = false) const;

    /** `before_writing` is as PackedDots::run's. */
    void grad_w(
        LayerCall &call, Schedule forced, const Tensor &x, const Tensor &dy, Origin origin, Matrix &dw, Write write,
        const std::function<void()> &before_writing = [] {}) const;

    /** If it throws, it has written nothing. */
    void backward(LayerCall &call, Schedule forced_a, Schedule forced_w, const Matrix &weights, const Tensor &x,
                  const Tensor &dy, Tensor &dx, Matrix &dw, Write write) const;

    Plan plan(Pass pass, Schedule forced, Type type, int batch, Layout layout) const;
    bool dense_is_faster(Pass pass, Type type, int batch, Layout layout) const;
    std::vector<Schedule> schedules(Pass pass, Type type) const;
    int64_t packed_bytes() const;
    void drop_copies(Pass pass) const;

    /** These two are only for frozen passes. */
    // @{
    Matrix unpack() const;
    void upload(const LayerCall &call) const;
    // @}

private:
    /** A pattern, and the latest values to be packed for it. */
    struct Product {
        PackedProduct packed;
        std::shared_ptr<Storage> values = nullptr;
        uint64_t version = 0;

        Product(const Matrix &weights, const Format &format) : packed(weights, format) {}
        int64_t bytes() const {
            return packed.bytes() - (values || packed.frozen_values ? 0 : packed.value_bytes());
        }
    };

    /** As it was last shared among threads. */
    struct Dots {
        std::shared_ptr<const PackedDots> packed;

        int64_t bytes() const {
            return packed->bytes();
        }
    };

    int64_t pool_budget(const LayerCall &call, const Choice &choice, int batch) const;
    template<typename Copy>
    void keep(Shelf<Copy> &shelf, const Format &format, const std::shared_ptr<Copy> &copy) const;
    std::shared_ptr<const Storage> packed_values(LayerCall &call, std::unique_lock<ForkSafeMutex> &lock,
                                                 const Choice &choice, Product &copy, const Matrix &weights) const;

    int rows, columns;
    bool has_budget;
    std::shared_ptr<void> scratch_keeper = keep_scratch();
    std::shared_ptr<const Product> first_frozen;
    mutable ForkSafeMutex mutex;
    mutable Planner planner;
    mutable Shelf<Product> products;
    mutable Shelf<Dots> dots;
};

}  // namespace spillway::sparse

#endif
