#ifndef SPILLWAY_GENERATORS_CPU_ADDRESSES_H
#define SPILLWAY_GENERATORS_CPU_ADDRESSES_H

#include "operand.h"

namespace spillway::sparse::stages {

/** Has the vectors that lie a constant apart share one address, so that a loop's addresses fit the registers. With
 * `pins`, one that depends on data is a single register too, since Intel splits an FMA in two if its address has an
 * index register. */
Halide::Internal::Stmt share_addresses(const Halide::Internal::Stmt &lowered, bool pins);

}  // namespace spillway::sparse::stages

#endif
