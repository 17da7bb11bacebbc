#ifndef SPILLWAY_SPARSE_FROZEN_PACKETS_H
#define SPILLWAY_SPARSE_FROZEN_PACKETS_H

/** \file
 * Packs W as packet_layout.h describes, and unpacks it again. All of its parts go in one array of 32-bit words, so that
 * a layer needs only one allocation and one upload on each device.
 */

#include "sparse/frozen/values.h"

namespace spillway::sparse {

/** Where each part lies in the array. Each starts on a cache line, and has at least one word. */
struct PacketParts {
    /** Counts the packets, which takes a pass over the pattern. */
    PacketParts(const Pattern &pattern, const frozen::Values &given);

    struct Part {
        int64_t first;
        int64_t words;
    };

    int64_t words() const {
        return values.first + values.words;
    }

    int rows, row_length, slabs;
    WeightType type;
    int scale_shift;
    int64_t scales_per_row;
    /** `zeros` stands in for a bias. */
    Part starts{}, scales{}, zeros{}, columns{}, values{};
};

std::vector<uint32_t> pack_packets(const Pattern &pattern, const frozen::Values &given, const PacketParts &parts);

Matrix unpack_packets(const std::vector<uint32_t> &words, const PacketParts &parts);

}  // namespace spillway::sparse

#endif
