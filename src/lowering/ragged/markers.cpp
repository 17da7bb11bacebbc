#include "lowering/ragged/markers.h"

#include "lowering/ir/changed_lets.h"
#include "lowering/ragged/reads.h"

namespace spillway::lowering {
namespace {

const std::string limit_prefix = "spillway.limit.";
const std::string unknown_prefix = "spillway.unknown.";
const std::string offset_name = "spillway.offset";
const std::string test_name = "spillway.is_within";

Expr unknown(const std::string &variable) {
    return Call::make(Int(32), variable, {}, Call::PureExtern);
}

/** One that Halide will define as it lowers. It would take the name for one of a definition's own Vars unless it
 * belonged to a parameter, and an output's is the one parameter that does not become an argument. */
Expr halides_variable(const std::string &name, const Parameter &output) {
    return Variable::make(Int(32), name, output);
}

/** It is pure, since Halide does not vectorize an impure call under a condition. But Halide would put a call whose
 * arguments it knows into its bounds, or make them conditional on a pure one. So the last argument is reinterpreted
 * bits, which it has no bounds for, in a promise, which is impure until bounds inference is over. */
Expr opaque_call(Type type, const std::string &name, std::vector<Expr> args) {
    const Expr bits = reinterpret<int>(Call::make(Float(32), unknown_prefix + "bits", {}, Call::PureExtern));
    args.push_back(promise_clamped(bits, 0, 1));
    return Call::make(type, name, args, Call::PureExtern);
}

bool is_tested_vector_load(const Call *if_then_else) {
    const Call *test = if_then_else->args[0].as<Call>();
    return test != nullptr && test->name == test_name && test->type.is_vector() &&
           if_then_else->args[1].as<Load>() != nullptr;
}

class NameUnknowns : public InlineChangedLets {
    using InlineChangedLets::visit;

    Expr visit(const Call *op) override {
        if (op->name == offset_name) {
            return mutate(op->args[0]);
        }
        if (op->name == test_name) {
            const Expr index = mutate(op->args[0]);
            return mutate(op->args[1]) <= index && index < mutate(op->args[2]);
        }
        if (op->is_intrinsic(Call::if_then_else) && op->args.size() == 3 && is_tested_vector_load(op)) {
            // Halide would take the lanes one at a time.
            const Load *load = op->args[1].as<Load>();
            const Expr is_there = mutate(op->args[0]);
            return select(is_there,
                          Load::make(load->type, load->name, mutate(load->index), load->image, load->param,
                                     mutate(load->predicate) && is_there, load->alignment),
                          mutate(op->args[2]));
        }
        return starts_with(op->name, unknown_prefix) ? Variable::make(op->type, op->name) : IRMutator::visit(op);
    }

    Stmt visit(const AssertStmt *op) override {
        const auto is_of_storage = [](const Call *call) {
            return call->name == "halide_error_storage_bound_too_small";
        };
        const bool is_ours = contains<Call>(op->message, is_of_storage) && !mutate(op->message).same_as(op->message);
        return is_ours ? Evaluate::make(0) : IRMutator::visit(op);
    }
};

class DropLimitMarkers : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Call *op) override {
        return is_limit_marker(op) ? clamp_limit(mutate(op->args[0]), mutate(op->args[1]), mutate(op->args[2]))
                                   : IRMutator::visit(op);
    }
};

}  // namespace

Realized::Realized(const RaggedAxis &axis, const Parameter &output) {
    const Expr extent = halides_variable(axis.name() + ".extent_realized", output);
    min = halides_variable(axis.name() + ".min_realized", output);
    end = min + extent;
    stored_extent = unknown(longest_variable(axis)) + unknown(inferred_variable(axis)) * extent;
}

Expr clamp_limit(const Expr &limit, const Expr &low, const Expr &high) {
    return cast(low.type(), max(min(limit, cast(limit.type(), high)), cast(limit.type(), low)));
}

Expr mark_limit(const Expr &limit, const Expr &low, const Expr &high) {
    // Impure, so that no bound or size that Halide infers comes to depend on it.
    return call_extern(Int(32), limit_prefix, {limit, low, high});
}

Expr mark_row_end(const RaggedAxis &axis, const Expr &limit, const Expr &low, const Expr &high) {
    return call_extern(Int(32), limit_prefix + axis.name(), {limit, low, high});
}

Expr mark_offset(const Expr &offset, int id) {
    return promise_clamped(opaque_call(Int(32), offset_name, {offset, id}), 0, 0);
}

Expr load_if_within(const Expr &load, const Expr &index, const Expr &start, const Expr &end, const Expr &otherwise,
                    int id) {
    return Call::make(load.type(), Call::if_then_else,
                      {opaque_call(Bool(), test_name, {index, start, end, id}), load, otherwise}, Call::PureIntrinsic);
}

Expr is_computed_at(const Expr &coordinate, const RaggedAxis &axis, const Parameter &output) {
    const std::string name = axis.func + ".s0." + axis.var;
    return halides_variable(name + ".min", output) <= coordinate &&
           coordinate <= halides_variable(name + ".max", output);
}

Expr within_region(const Expr &e, const std::string &stage, const Parameter &output) {
    std::map<std::string, Expr> promises;
    for_each_node<Variable>(e, [&](const Variable *op) {
        if (is_coordinate(op)) {
            const std::string name = stage + "." + op->name;
            promises[op->name] =
                promise_clamped(op, halides_variable(name + ".min", output), halides_variable(name + ".max", output));
        }
    });
    return substitute(promises, e);
}

bool is_region_promise(const Call *call) {
    const Variable *min = call->is_intrinsic(Call::promise_clamped) ? call->args[1].as<Variable>() : nullptr;
    return min != nullptr && ends_with(min->name, ".min");
}

bool is_limit_marker(const Call *call) {
    return starts_with(call->name, limit_prefix);
}

std::string marked_axis(const Call *limit_marker) {
    return limit_marker->name.substr(limit_prefix.size());
}

std::string longest_variable(const RaggedAxis &axis) {
    return unknown_prefix + axis.name() + ".longest";
}

std::string inferred_variable(const RaggedAxis &axis) {
    return unknown_prefix + axis.name() + ".inferred";
}

Stmt name_unknowns(const Stmt &pipeline) {
    return NameUnknowns().mutate(pipeline);
}

Expr without_limit_markers(const Expr &e) {
    return DropLimitMarkers().mutate(e);
}

Stmt without_limit_markers(const Stmt &s) {
    return DropLimitMarkers().mutate(s);
}

}  // namespace spillway::lowering
