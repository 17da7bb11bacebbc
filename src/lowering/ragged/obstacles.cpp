#include "lowering/ragged/ragged.h"

namespace spillway::lowering {
namespace {

/** Whether a condition compares a variable of the index with something that is loaded once for a row. */
bool tests_index_against_a_load(const Expr &condition, const std::set<std::string> &swept) {
    const auto is_length = [](const Call *op) { return is_load(op) && !contains<Variable>(Expr(op), is_swept); };
    const std::set<std::string> tested = coordinates_outside_loads(condition);
    return contains<Call>(condition, is_length) &&
           std::any_of(swept.begin(), swept.end(), [&](const std::string &var) { return tested.count(var) != 0; });
}

/** Of those that give or pick a row's load. Empty if there is none. */
std::string first_unrepeatable_call(const Expr &condition) {
    std::string name;
    for_each_node<Call>(condition, [&](const Call *op) {
        if (name.empty() && !is_load(op) && !is_repeatable(op) && !contains<Variable>(Expr(op), is_swept)) {
            name = op->name;
        }
    });
    return name;
}

/** Takes every load that does not follow the index for a length, and says why that is not so. */
std::string obstacle_to(const Reach &reach, Symbols &symbols) {
    const std::string &reader = reach.reader->func.name();
    if (is_ragged(facts_at(reach, symbols, true).span_of(reach.index), symbols)) {
        return reader + " passes it to a promise, a require or an extern call even where a select drops it";
    }
    const std::set<std::string> swept = coordinates_outside_loads(reach.index);
    const auto may_hold_still = [&](const Variable *op) { return !is_swept(op) || swept.count(op->name) == 0; };
    Symbols hoped([](const Call *) { return true; }, may_hold_still);
    const Span span = facts_at(reach, hoped, true).span_of(reach.index);
    for (const Expr &load : is_ragged(span, hoped) ? hoped.loads_behind(span.end) : ExprSet()) {
        const std::string &name = load.as<Call>()->name;
        if (const Call *call = load.as<Call>(); !symbols.is_steady(call)) {
            return call->func.defined() && !has_storage(Function(call->func))
                       ? "its length is behind too many inlined Funcs, or too large a one"
                       : "its length comes from " + name + ", which is computed in the same launch";
        }
        if (!symbols.holds_still(load)) {
            return "its length, from " + name + ", changes within one of its rows";
        }
    }
    for (const std::vector<Expr> &conditions : {reach.guards, reach.choices}) {
        for (const Expr &condition : conditions) {
            if (tests_index_against_a_load(condition, swept)) {
                const std::string call = first_unrepeatable_call(condition);
                return !call.empty() ? "its length goes through " + call
                                     : reader + " reads it under a condition that is not known to limit the index";
            }
        }
    }
    return "";
}

}  // namespace

std::string find_obstacle(const std::vector<Reach> &reaches, Symbols &symbols) {
    bool is_any_ragged = false;
    const Reach *first_unlimited = nullptr;
    for (const Reach &reach : reaches) {
        if (reach.is_own) {
            continue;
        }
        if (is_ragged(reach.span, symbols)) {
            is_any_ragged = true;
        } else if (std::string obstacle = obstacle_to(reach, symbols); !obstacle.empty()) {
            return obstacle;
        } else if (first_unlimited == nullptr) {
            first_unlimited = &reach;
        }
    }
    if (!is_any_ragged) {
        return "";
    }
    return first_unlimited != nullptr ? first_unlimited->reader->func.name() + " reads it past the length"
                                      : "its reads together reach both ends";
}

}  // namespace spillway::lowering
