#ifndef SPILLWAY_LOWERING_SIZE_ESTIMATES_H
#define SPILLWAY_LOWERING_SIZE_ESTIMATES_H

#include <optional>

#include "lowering/capture/allocation.h"

namespace spillway::lowering {

/** Puts numbers on expressions at compile time, from the estimates on the pipeline's parameters.
 * Without an estimate it guesses, so its results may steer a choice but never size anything. */
class Estimator {
public:
    /** What stands in for a missing estimate, before a guess does. A compile must not depend on the
     * values that parameters happen to have. */
    enum class Fallback { None, CurrentValues };

    explicit Estimator(const Context &host, Fallback without_estimate = Fallback::None);

    void define(const std::string &name, const Expr &value);

    /** A loop's variable is taken at its first value. Empty if the value depends on data. */
    std::optional<int64_t> evaluate(const Expr &e);

    /** At least 1. */
    int64_t elements(const Size &size);

    /** The parameters that evaluate has had to guess at. */
    const std::set<std::string> &guesses() const {
        return guessed;
    }

private:
    class Substitution;

    Expr fold(const Expr &e);

    Fallback fallback;
    std::map<std::string, Expr> definitions;
    std::map<std::string, Expr> folded;
    std::set<std::string> guessed;
};

}  // namespace spillway::lowering

#endif
