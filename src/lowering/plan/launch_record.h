#ifndef SPILLWAY_LOWERING_PLAN_LAUNCH_RECORD_H
#define SPILLWAY_LOWERING_PLAN_LAUNCH_RECORD_H

/** \file
 * The result of planning one launch. Sizes are often known only at run time, so the record holds expressions and not
 * numbers.
 */

#include "lowering/plan/layout.h"
#include "lowering/plan/threads.h"
#include "lowering/ragged/lengths.h"

namespace spillway::lowering {

/** The fields of a runtime::PoolRequest, as expressions for the host, and the names for its error messages. */
struct LeaseRequest {
    std::string launch;
    Expr funcs;  // a string
    Expr blocks;
    Expr threads;
    Expr shared_bytes = 0;
    Expr slot_bytes = 0;
    Expr index_limit = int64(INT64_MAX);
    int max_slots = 0;
    int64_t budget = 0;
    int share = 0;
    Expr shares = 1;
    Expr version = 0;
    bool runs_in_query = false;
};

/** One compiled form of a launch: a Version, with its threads either as scheduled or striding. */
struct Variant {
    size_t version = 0;
    SliceLayout layout;
    LeaseRequest request;
    bool strides = false;
};

/** Everything that the pass decided about one kernel or outermost parallel loop. The generated code
 * evaluates these expressions at run time, and `explain` evaluates the same ones with estimates. */
struct LaunchRecord {
    DeviceAPI api = DeviceAPI::Host;
    LaunchOptions options;
    Context host;
    Lengths lengths;
    std::vector<Allocation> allocations;
    std::vector<Accumulator> accumulators;  // for one point
    std::set<std::string> computed;
    std::map<std::string, int64_t> registers;
    std::map<std::string, std::string> left_to_halide;
    /** What Halide placed can't move, so Options::shared_limit does not cut into it. */
    Expr stock_shared_bytes = int64(0);
    ThreadPlan threads;
    VersionPlan plan;
    Bindings bindings;
    /** The host launches the first whose shared memory fits, and whose threads fit or stride. */
    std::vector<Variant> variants;
    uint64_t fingerprint = 0;

    /** The bytes of all its Funcs for one block or task, wherever they are placed. 64-bit. */
    Expr block_bytes() const {
        Expr bytes = int64(0);
        for (const Allocation &each : allocations) {
            bytes += each.func.empty() ? 0 : clamp(each.size.count, 0, INT32_MAX) * each.type.bytes();
        }
        return simplify(bytes);
    }

    bool has_choices() const {
        return variants.size() > 1 || !is_const_zero(variants.front().request.slot_bytes) ||
               (variants.front().strides && !is_const(threads.striding));
    }
};

/** Where the pass appends its records for `explain`. Null in an ordinary compile. */
using LaunchRecords = std::vector<LaunchRecord> *;

}  // namespace spillway::lowering

#endif
