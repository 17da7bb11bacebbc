#include "lowering/ragged/markers.h"

#include "lowering/ir/changed_lets.h"

namespace spillway::lowering {
namespace {

const std::string length_prefix = "spillway.length.";
const std::string unknown_prefix = "spillway.unknown.";

Expr unknown(const std::string &variable) {
    return Call::make(Int(32), variable, {}, Call::PureExtern);
}

class NameUnknowns : public InlineChangedLets {
    using InlineChangedLets::visit;

    Expr visit(const Call *op) override {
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

class DropLengthMarkers : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Call *op) override {
        return is_length_marker(op) ? mutate(op->args[0]) : IRMutator::visit(op);
    }
};

}  // namespace

Expr mark_length(const Axis &axis, const Expr &length) {
    // Impure, so that no bound or size that Halide infers comes to depend on it.
    return Call::make(Int(32), length_prefix + axis.name(), {length}, Call::Extern);
}

Expr mark_limit(const Expr &limit) {
    return Call::make(Int(32), length_prefix, {limit}, Call::Extern);
}

Expr marked_extent(const Axis &axis) {
    // Halide defines these around the allocation. Indices count from the minimum, which is nearly always 0.
    const Expr inferred_min = Variable::make(Int(32), axis.name() + ".min_realized");
    const Expr inferred_extent = Variable::make(Int(32), axis.name() + ".extent_realized");
    return unknown(longest_variable(axis)) + unknown(inferred_variable(axis)) * inferred_extent + max(-inferred_min, 0);
}

bool is_length_marker(const Call *call) {
    return starts_with(call->name, length_prefix);
}

std::string marked_axis(const Call *length_marker) {
    return length_marker->name.substr(length_prefix.size());
}

std::string longest_variable(const Axis &axis) {
    return unknown_prefix + axis.name() + ".longest";
}

std::string inferred_variable(const Axis &axis) {
    return unknown_prefix + axis.name() + ".inferred";
}

Stmt name_unknowns(const Stmt &pipeline) {
    return NameUnknowns().mutate(pipeline);
}

Expr without_length_markers(const Expr &e) {
    return DropLengthMarkers().mutate(e);
}

Stmt without_length_markers(const Stmt &s) {
    return DropLengthMarkers().mutate(s);
}

}  // namespace spillway::lowering
