#include "lowering/size/sizes.h"

#include <algorithm>

namespace spillway::lowering {
namespace {

struct Term {
    Expr value;
    int64_t coefficient;
};

void add_terms(const Expr &e, int64_t coefficient, std::vector<Term> &terms) {
    const Mul *product = e.as<Mul>();
    const int64_t factor = product != nullptr ? as_const_int(product->b).value_or(0) : 0;
    if (const Add *sum = e.as<Add>()) {
        add_terms(sum->a, coefficient, terms);
        add_terms(sum->b, coefficient, terms);
    } else if (const Sub *difference = e.as<Sub>()) {
        add_terms(difference->a, coefficient, terms);
        add_terms(difference->b, -coefficient, terms);
    } else if (factor != 0 && std::abs(factor) <= INT16_MAX / std::abs(coefficient)) {
        add_terms(product->a, coefficient * factor, terms);
    } else {
        terms.push_back({e, coefficient});
    }
}

class CancelThroughClamps : public IRMutator {
public:
    explicit CancelThroughClamps(const std::string &name) : variable(name) {}

private:
    using IRMutator::visit;

    Expr visit(const Add *op) override {
        return op->type == Int(32) ? distribute({}, op, 1) : IRMutator::visit(op);
    }

    Expr visit(const Sub *op) override {
        return op->type == Int(32) ? distribute({}, op, 1) : IRMutator::visit(op);
    }

    /** The sum of `terms` and `coefficient` times `extra`. */
    Expr distribute(std::vector<Term> terms, const Expr &extra, int64_t coefficient) {
        add_terms(extra, coefficient, terms);
        // Maxima go outermost: an upper bound loses nothing there.
        for (const bool maximum : {true, false}) {
            const auto splits = [&](const Term &term) {
                const bool is_max = term.value.as<Max>() != nullptr;
                return (is_max || term.value.as<Min>() != nullptr) && (is_max == (term.coefficient > 0)) == maximum &&
                       expr_uses_var(term.value, variable);
            };
            const auto found = std::find_if(terms.begin(), terms.end(), splits);
            if (found != terms.end() && splits_left-- > 0) {
                const Term term = *found;
                terms.erase(found);
                const Max *larger = term.value.as<Max>();
                const Min *smaller = term.value.as<Min>();
                const Expr a = distribute(terms, larger != nullptr ? larger->a : smaller->a, term.coefficient);
                const Expr b = distribute(terms, larger != nullptr ? larger->b : smaller->b, term.coefficient);
                return maximum ? Max::make(a, b) : Min::make(a, b);
            }
        }
        return sum_of(terms);
    }

    Expr sum_of(const std::vector<Term> &terms) {
        std::map<Expr, int64_t, IRDeepCompare> coefficients;
        for (const Term &term : terms) {
            coefficients[term.value] += term.coefficient;
        }
        Expr sum = 0;
        for (const auto &[value, coefficient] : coefficients) {
            sum = coefficient != 0 ? sum + mutate(value) * static_cast<int>(coefficient) : sum;
        }
        return sum;
    }

    const std::string &variable;
    int splits_left = 128;  // each doubles the expression
};

}  // namespace

Expr cancel_through_clamps(const Expr &e, const std::string &variable) {
    constexpr int most_lets = 4;  // writing each out can double the expression
    int lets = 0;
    for_each_node<Let>(e, [&](const Let *) { lets++; });
    return lets > most_lets ? e : CancelThroughClamps(variable).mutate(substitute_in_all_lets(e));
}

}  // namespace spillway::lowering
