#ifndef SPILLWAY_LOWERING_IR_IR_H
#define SPILLWAY_LOWERING_IR_IR_H

/** \file
 * Small helpers over Halide's IR, which every step of the lowering uses.
 */

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <spillway/spillway.h>

namespace spillway::lowering {

// The lowering is written as Halide's own passes are, in Halide's vocabulary.
using namespace Halide;
using namespace Halide::Internal;

/** Reports a user's mistake, or a known limit, as Halide reports its own. */
[[noreturn]] void refuse(const std::string &message);

/** Whether our runtime has a driver for this GPU API. */
inline bool has_driver(DeviceAPI api) {
    return api == DeviceAPI::OpenCL || api == DeviceAPI::CUDA;
}

std::string api_name(DeviceAPI api);

/** "f", "f and g", or "f, g and h". */
std::string list_names(const std::set<std::string> &names);

/** A name that can't collide with a user's, since those of Funcs and Params have no dot. */
std::string fresh_name(const std::string &hint);

/** The stage that a loop belongs to, such as "blur.s0". */
std::string stage_of(const std::string &loop);

/** A loop over [0, extent). */
Stmt make_loop(const std::string &name, const Expr &extent, ForType type, DeviceAPI api, const Stmt &body);
Stmt make_serial_loop(const std::string &name, const Expr &extent, const Stmt &body);
Stmt with_body(const For *loop, const Stmt &body);

/** A Block of those statements that are defined and do something. */
Stmt sequence(const std::vector<Stmt> &statements);

/** One statement for each turn, which `copy` makes from the turn and the body. Halide wants an allocation freed once,
 * so if the body frees any that it does not make, that follows the last turn. */
Stmt unrolled(int turns, const Stmt &body, const std::function<Stmt(int, const Stmt &)> &copy);

bool is_barrier(const Stmt &s);

Expr call_extern(Type type, const std::string &name, const std::vector<Expr> &args);
Expr load_scalar(Type type, const std::string &buffer, const Expr &index);
Stmt store_scalar(const std::string &buffer, const Expr &value, const Expr &index);

inline Expr int64(int64_t value) {
    return make_const(Int(64), value);
}

inline Expr int64(const Expr &value) {
    return cast(Int(64), value);
}

inline Expr int32(const Expr &value) {
    return cast(Int(32), value);
}

inline Expr round_up(const Expr &value, int multiple) {
    return (value + (multiple - 1)) / multiple * multiple;
}

inline bool is_power_of_two(int value) {
    return value > 0 && (value & (value - 1)) == 0;
}

inline bool is_aligned(const ModulusRemainder &alignment, int multiple) {
    return alignment.modulus % multiple == 0 && alignment.remainder % multiple == 0;
}

/** Calls `action` on each node of type Node within `root`. */
template<typename Node, typename Root, typename Action>
void for_each_node(const Root &root, Action action) {
    class Visitor : public IRGraphVisitor {
    public:
        explicit Visitor(Action &to_call) : call(to_call) {}

    private:
        using IRGraphVisitor::visit;
        void visit(const Node *op) override {
            call(op);
            IRGraphVisitor::visit(op);
        }
        Action &call;
    } visitor(action);
    root.accept(&visitor);
}

/** Whether some node of type Node within `root` satisfies `predicate`. */
template<typename Node, typename Root, typename Predicate>
bool contains(const Root &root, Predicate predicate) {
    bool found = false;
    for_each_node<Node>(root, [&](const Node *op) { found = found || predicate(op); });
    return found;
}

template<typename Node, typename Root>
bool contains(const Root &root) {
    return contains<Node>(root, [](const Node *) { return true; });
}

/** Whether the simplifier has found a signed overflow in the expression, and left its marker there. */
inline bool has_overflow(const Expr &e) {
    return contains<Call>(e, [](const Call *op) { return op->is_intrinsic(Call::signed_integer_overflow); });
}

/** Whether an expression is small enough to analyse, with a shared node counted once for each use. */
bool is_modest(const Expr &e);

/** Counts the expression nodes in a statement, with a shared node counted once for each use. */
int64_t nodes_in(const Stmt &s);

/** A constant upper bound, from 1 to `limit`. */
int64_t most_of(const Expr &extent, int64_t limit);

bool has_floats(const Expr &e);

/** Whether the constants and types in `e` alone prove that its magnitude is below `limit`. */
bool has_magnitude_below(const Expr &e, int64_t limit);

/** An ordered list of lets, which names each distinct value once. */
class Bindings {
public:
    /** A constant or a variable that stands for `value`. */
    Expr bind(const std::string &hint, const Expr &value);
    void define(const std::string &name, const Expr &value);
    Stmt wrap(Stmt body) const;

    const std::vector<std::pair<std::string, Expr>> &lets() const {
        return ordered;
    }

private:
    std::vector<std::pair<std::string, Expr>> ordered;
    std::map<Expr, Expr, IRDeepCompare> variables;
};

}  // namespace spillway::lowering

#endif
