#ifndef SPILLWAY_LOWERING_PREPARE_SERIALIZABLE_H
#define SPILLWAY_LOWERING_PREPARE_SERIALIZABLE_H

/** \file
 * Halide's serializer refuses a MemoryType that it doesn't know, but keeps trace tags. So Global
 * travels as a tag, beside a stock type that a kernel refuses too, should nobody enable the pipeline.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Each does nothing to other Funcs. */
// @{
void hide_global(Function &func);
void restore_global(Function &func);
// @}

}  // namespace spillway::lowering

#endif
