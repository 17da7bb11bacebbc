#ifndef SPILLWAY_LOWERING_EMIT_QUERY_H
#define SPILLWAY_LOWERING_EMIT_QUERY_H

#include "lowering/prepare/carrier.h"

namespace spillway::lowering {

/** Makes the host's work conditional, so that query_workspace does none of it. Kernels and pooled
 * loops are left alone: they skip themselves, once they have sized their pools. */
Stmt skip_work_in_queries(const Stmt &pipeline, const Marks &marks);

}  // namespace spillway::lowering

#endif
