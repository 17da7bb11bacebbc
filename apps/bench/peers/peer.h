#ifndef SPILLWAY_APPS_BENCH_PEER_H
#define SPILLWAY_APPS_BENCH_PEER_H

/** \file
 * Each peer is a module of its own, since PyTorch has a copy of MKL inside it.
 */

#include "bench/race.h"
#include "support/timing.h"

extern "C" const spillway::bench::Peer *spillway_peer();

/** Each module ends with this, which takes the fields of its Peer. */
#define SPILLWAY_PEER(...)                                                                                             \
    const spillway::bench::Peer *spillway_peer() {                                                                     \
        using namespace spillway::bench;                                                                               \
        static const Peer peer{__VA_ARGS__};                                                                           \
        return &peer;                                                                                                  \
    }

namespace spillway::bench {

inline Contender as_dense(Contender contender) {
    contender.role = Role::Dense;
    return contender;
}

/** Of a product, with a sample for each row. */
inline Array dense_weights(const Problem &problem, Pass pass, Layout layout = Layout::BatchMajor) {
    const sparse::Dense w = to_dense(from_csr(problem.csr(pass)));
    Array array(w.rows, w.columns, layout);
    array.view().assign(w.values);
    return array;
}

inline std::function<std::vector<float>()> values_of(const Array &array) {
    return [array] { return array.view().values(); };
}

}  // namespace spillway::bench

#endif
