#ifndef SPILLWAY_SPARSE_FROZEN_PACKET_PRODUCT_H
#define SPILLWAY_SPARSE_FROZEN_PACKET_PRODUCT_H

/** \file
 * The form of a frozen layer on CUDA. It holds W as packets (packet_layout.h) in one allocation, and chooses between
 * the kernels of generators/packets: one that streams rows, for a few samples, and one that rebuilds dense tiles for
 * the tensor cores. Both read the same packets, so one copy of W serves every batch.
 */

#include "sparse/frozen/form.h"
#include "sparse/frozen/packets.h"

namespace spillway::sparse {

class PacketProduct : public FrozenForm {
public:
    /** Null where packets can't hold W, or would be mostly padding. */
    static std::unique_ptr<PacketProduct> make(const Pattern &pattern, const FrozenValues &values,
                                               const LayerOptions &options, BackEnd back_end);

    PacketProduct(const Pattern &pattern, const FrozenValues &values, const PacketParts &its_parts, int64_t budget);

    void forward(LayerCall &call, Schedule forced, const Tensor &x, const Epilogue &epilogue, Tensor &y) const override;
    Plan plan(Schedule forced, int batch, Type type, Layout layout) const override;
    int64_t bytes() const override;
    Matrix unpack() const override;
    void upload(LayerCall &call) const override;
    std::vector<Schedule> schedules(Type type) const override;
    bool dense_is_faster(int batch, Type type) const override;
    void dense_rows(LayerCall &call, int first, Tensor &rows) const override;
    void mend(LayerCall &call, const Tensor &x, const Epilogue &epilogue, Tensor &y) const override;

private:
    /** What a pass holds beside W. */
    struct Needs {
        /** The samples in each launch. They are first copied to scratch if X's features are not in aligned vectors. */
        int samples;
        int64_t copy_bytes;
        int64_t pool_bytes;
    };

    const Build &choose(Schedule forced, int batch, Type type) const;
    const Build &only(Kind kind, Type type) const;
    KernelShape shape_of(const Build &build) const;
    int64_t panel_bytes(const Build &build) const;
    Needs needs_of(const Build &build, int batch, bool is_aligned) const;
    int padded_features() const;
    int sharer_bits() const;

    std::shared_ptr<const std::vector<uint32_t>> on_host() const;
    Argument on_device(const LayerCall &call) const;
    Argument bias_for(const LayerCall &call, const Argument &w, const Epilogue &epilogue) const;
    /** Gives a kernel these rows of W, and then the other arguments. */
    template<typename... Arguments>
    void run(LayerCall &call, const Build &build, const Argument &w, int first_row, int rows,
             Arguments... arguments) const;

    const PacketParts parts;
    const double density;
    /** The bytes that the memory budget leaves beside W. */
    const int64_t room;
    const Processor processor;
    std::vector<Build> builds;

    /** The host's copy goes once a device has one. */
    mutable ForkSafeMutex mutex;
    mutable std::shared_ptr<const std::vector<uint32_t>> host_copy;
    mutable std::vector<std::shared_ptr<DeviceArray>> copies;
};

}  // namespace spillway::sparse

#endif
