#ifndef SPILLWAY_LOWERING_RAGGED_REWRITE_H
#define SPILLWAY_LOWERING_RAGGED_REWRITE_H

/** \file
 * Makes a Func compute each row only over its span, and store it from its start. Values and coordinates stay as they
 * were written. All that is added is a predicate, an offset in storage, and for a segment, a coordinate for its row:
 *
 *     f(x) = g(x)                             f(x - p(y), y) = g(x), where p(y) <= x < q(y)
 *     s(y) += f(r), where p(y) <= r < q(y)    s(y) += f(r - p(y), y), where p(y) <= r < q(y)
 *
 * Spans are cut to what Halide allocates, in 64 bits. So whatever is loaded, a row is no longer than that.
 */

#include "lowering/prepare/carrier.h"
#include "lowering/ragged/rows.h"

namespace spillway::lowering {

/** What the rewrite needs of the whole pipeline. */
struct RewriteContext {
    /** The buffer of any output. */
    Parameter output;
    /** Halide's bounds on a Func's values, at a call. */
    std::function<Interval(const Call *)> values_of;
};

/** Notes the change in `result`. If the Func `is_sized`, its storage along the dimension is left for the pass to
 * choose. */
void rewrite_as_rows(Function &func, size_t dimension, const Rows &rows, bool is_sized,
                     const std::vector<Reader> &readers, const RewriteContext &context, Raggedness &result);

}  // namespace spillway::lowering

#endif
