#include "lowering/ir/ir.h"

#include <sstream>

namespace spillway::lowering {

void refuse(const std::string &message) {
    throw_error(CompileError("Error: Spillway: " + message + "\n"));
}

std::string api_name(DeviceAPI api) {
    std::ostringstream printed;
    printed << api;
    const std::string name = printed.str();
    return starts_with(name, "<") ? name.substr(1, name.size() - 2) : name;
}

std::string list_names(const std::set<std::string> &names) {
    std::string text;
    size_t left = names.size();
    for (const std::string &name : names) {
        left--;
        text += name + (left > 1 ? ", " : left == 1 ? " and " : "");
    }
    return text;
}

std::string fresh_name(const std::string &hint) {
    return "spillway." + hint + "." + unique_name('n');
}

std::string stage_of(const std::string &loop) {
    return loop.substr(0, loop.find('.', loop.find('.') + 1));
}

Stmt make_loop(const std::string &name, const Expr &extent, ForType type, DeviceAPI api, const Stmt &body) {
    return For::make(name, 0, extent, type, Partition::Never, api, body);
}

Stmt make_serial_loop(const std::string &name, const Expr &extent, const Stmt &body) {
    return make_loop(name, extent, ForType::Serial, DeviceAPI::None, body);
}

Stmt with_body(const For *loop, const Stmt &body) {
    return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy, loop->device_api,
                     body);
}

Stmt sequence(const std::vector<Stmt> &statements) {
    std::vector<Stmt> kept;
    std::copy_if(statements.begin(), statements.end(), std::back_inserter(kept),
                 [](const Stmt &statement) { return !is_no_op(statement); });
    return kept.empty() ? Evaluate::make(0) : Block::make(kept);
}

Stmt unrolled(int turns, const Stmt &body, const std::function<Stmt(int, const Stmt &)> &copy) {
    class TakeFrees : public IRMutator {
    public:
        std::vector<Stmt> frees;

    private:
        using IRMutator::visit;

        Stmt visit(const Allocate *op) override {
            const ScopedBinding<> binding(own, op->name);
            return IRMutator::visit(op);
        }

        Stmt visit(const Free *op) override {
            if (own.contains(op->name)) {
                return op;
            }
            frees.emplace_back(op);
            return Evaluate::make(0);
        }

        Scope<> own;
    } taken;
    const Stmt repeatable = taken.mutate(body);
    std::vector<Stmt> statements(static_cast<size_t>(turns));
    std::generate(statements.begin(), statements.end(), [&, turn = 0]() mutable { return copy(turn++, repeatable); });
    statements.insert(statements.end(), taken.frees.begin(), taken.frees.end());
    return sequence(statements);
}

Expr call_extern(Type type, const std::string &name, const std::vector<Expr> &args) {
    return Call::make(type, name, args, Call::Extern);
}

bool is_barrier(const Stmt &s) {
    const Evaluate *evaluate = s.as<Evaluate>();
    return evaluate != nullptr && Call::as_intrinsic(evaluate->value, {Call::gpu_thread_barrier}) != nullptr;
}

Expr load_scalar(Type type, const std::string &buffer, const Expr &index) {
    return Load::make(type, buffer, index, Buffer<>(), Parameter(), const_true(), ModulusRemainder());
}

Stmt store_scalar(const std::string &buffer, const Expr &value, const Expr &index) {
    return Store::make(buffer, value, index, Parameter(), const_true(), ModulusRemainder());
}

bool is_modest(const Expr &e) {
    constexpr int most_nodes = 500;
    class Counter : public IRMutator {
    public:
        using IRMutator::mutate;
        Expr mutate(const Expr &node) override {
            return ++nodes > most_nodes ? node : IRMutator::mutate(node);
        }

        int nodes = 0;
    } counter;
    counter.mutate(e);
    return counter.nodes <= most_nodes;
}

int64_t nodes_in(const Stmt &s) {
    class Counter : public IRMutator {
    public:
        using IRMutator::mutate;
        Expr mutate(const Expr &node) override {
            nodes++;
            return IRMutator::mutate(node);
        }

        int64_t nodes = 0;
    } counter;
    counter.mutate(s);
    return counter.nodes;
}

int64_t most_of(const Expr &extent, int64_t limit) {
    const Expr bound = find_constant_bound(extent, Direction::Upper);
    return std::clamp<int64_t>(bound.defined() ? as_const_int(bound).value_or(limit) : limit, 1, limit);
}

bool has_floats(const Expr &e) {
    const auto is_float = [](const auto *op) { return op->type.is_float(); };
    return contains<FloatImm>(e) || contains<Variable>(e, is_float) || contains<Cast>(e, is_float) ||
           contains<Reinterpret>(e, is_float) || contains<Call>(e, is_float) || contains<Load>(e, is_float);
}

bool has_magnitude_below(const Expr &e, int64_t limit) {
    const ConstantInterval values = constant_integer_bounds(e);
    return values.is_bounded() && -limit < values.min && values.max < limit;
}

Expr Bindings::bind(const std::string &hint, const Expr &value) {
    Expr simplified = simplify(value);
    if (is_const(simplified) || simplified.as<Variable>() != nullptr) {
        return simplified;
    }
    Expr &variable = variables[simplified];
    if (!variable.defined()) {
        define(fresh_name(hint), simplified);
        variable = Variable::make(simplified.type(), ordered.back().first);
    }
    return variable;
}

void Bindings::define(const std::string &name, const Expr &value) {
    ordered.emplace_back(name, value);
}

Stmt Bindings::wrap(Stmt body) const {
    for (const auto &[name, value] : reverse_view(ordered)) {
        body = LetStmt::make(name, value, body);
    }
    return body;
}

}  // namespace spillway::lowering
