#ifndef SPILLWAY_LOWERING_SIZE_ESTIMATES_H
#define SPILLWAY_LOWERING_SIZE_ESTIMATES_H

/** \file
 * Turns symbolic sizes into numbers at compile time. The planner needs numbers to rank and pack allocations, and
 * `explain` needs them to print. They may be wrong for a given call, so they can steer a choice but must never size any
 * memory.
 */

#include <optional>

#include "lowering/capture/allocation.h"

namespace spillway::lowering {

/** Evaluates expressions from the estimates on the pipeline's parameters. */
class Estimator {
public:
    /** What stands in for a missing estimate. A compile guesses, since it must not depend on the values that
     * parameters happen to have. */
    enum class Fallback { Guess, CurrentValues };

    explicit Estimator(const Context &host, Fallback without_estimate = Fallback::Guess);

    void define(const std::string &name, const Expr &value);
    /** Replaces a definition. Call it before anything that depends on that name has been evaluated. */
    void redefine(const std::string &name, const Expr &value);

    /** A loop's variable is taken at its first value. Empty if the value depends on data. */
    std::optional<int64_t> evaluate(const Expr &e);

    /** The estimated number of elements, which is at least 1. */
    int64_t elements(const Size &size);

    /** False if the estimates fail one of the context's guards. */
    bool may_reach(const Context &context);

    /** The largest value of the probes, found by running their loops on the buffers that are set. Empty unless those
     * buffers are on the host, and the loops are short. */
    std::optional<int64_t> largest(const std::vector<Probe> &probes);

    /** The parameters that it has met which have neither an estimate nor a value. */
    const std::set<std::string> &missing() const {
        return unset;
    }

private:
    class Substitution;

    Expr fold(const Expr &e);
    bool sweep(const std::vector<Enclosure> &nest, size_t depth, const Expr &value, std::map<std::string, Expr> &known,
               int64_t &most);

    Fallback fallback;
    std::map<std::string, Expr> definitions;
    std::map<std::string, Expr> folded;
    std::set<std::string> unset;
    int64_t steps_left = 0;
};

}  // namespace spillway::lowering

#endif
