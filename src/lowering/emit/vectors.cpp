#include "lowering/emit/workarounds.h"

namespace spillway::lowering {
namespace {

/** Halide asks so whether all of a vector's lanes are on, and its OpenCL back end then takes the answer for a mask. */
bool reduces_mask(const VectorReduce *op) {
    return op->type.is_bool() && op->type.is_scalar();
}

bool has_predicates(const Stmt &s) {
    const auto is_predicated = [](const auto *access) { return !is_const_one(access->predicate); };
    return contains<VectorReduce>(s, reduces_mask) || contains<Load>(s, is_predicated) ||
           contains<Store>(s, is_predicated) || contains<Call>(s, [](const Call *op) {
               return op->is_intrinsic(Call::if_then_else) && op->args[0].type().is_vector();
           });
}

/** A lane can be taken from a comparison, but not from a name for one. */
class InlineMasks : public IRMutator {
    using IRMutator::visit;

    template<typename LetNode>
    auto visit_let(const LetNode *op) -> decltype(op->body) {
        const bool is_mask = op->value.type().is_bool() && op->value.type().is_vector();
        return is_mask ? mutate(substitute(op->name, op->value, op->body)) : IRMutator::visit(op);
    }

    Expr visit(const Let *op) override {
        return visit_let(op);
    }

    Stmt visit(const LetStmt *op) override {
        return visit_let(op);
    }
};

class ScalarizePredicates : public IRMutator {
    using IRMutator::visit;

    Expr lane_of(const Expr &e, int lane) {
        return mutate(e.type().is_vector() ? extract_lane(e, lane) : e);
    }

    template<typename MakeLane>
    static Expr from_lanes(Type type, MakeLane make_lane) {
        std::vector<Expr> lanes;
        lanes.reserve(static_cast<size_t>(type.lanes()));
        for (int lane = 0; lane < type.lanes(); lane++) {
            lanes.push_back(make_lane(lane));
        }
        return type.is_vector() ? Shuffle::make_concat(lanes) : lanes.front();
    }

    static Expr only_if(const Expr &condition, const Expr &value, const Expr &otherwise) {
        return Call::make(value.type(), Call::if_then_else, {condition, value, otherwise}, Call::PureIntrinsic);
    }

    Expr visit(const Load *op) override {
        if (is_const_one(op->predicate)) {
            return IRMutator::visit(op);
        }
        const Type type = op->type.element_of();
        return from_lanes(op->type, [&](int lane) {
            const Expr load = Load::make(type, op->name, lane_of(op->index, lane), op->image, op->param, const_true(),
                                         ModulusRemainder());
            return only_if(lane_of(op->predicate, lane), load, make_zero(type));
        });
    }

    Expr visit(const Call *op) override {
        if (!op->is_intrinsic(Call::if_then_else) || op->args[0].type().is_scalar()) {
            return IRMutator::visit(op);
        }
        return from_lanes(op->type, [&](int lane) {
            return only_if(lane_of(op->args[0], lane), lane_of(op->args[1], lane),
                           op->args.size() > 2 ? lane_of(op->args[2], lane) : make_zero(op->type.element_of()));
        });
    }

    Expr visit(const VectorReduce *op) override {
        if (!reduces_mask(op)) {
            return IRMutator::visit(op);
        }
        Expr result = lane_of(op->value, 0);
        for (int lane = 1; lane < op->value.type().lanes(); lane++) {
            result =
                op->op == VectorReduce::And ? result && lane_of(op->value, lane) : result || lane_of(op->value, lane);
        }
        return result;
    }

    Stmt visit(const Store *op) override {
        if (is_const_one(op->predicate)) {
            return IRMutator::visit(op);
        }
        std::vector<Stmt> lanes;
        for (int lane = 0; lane < op->value.type().lanes(); lane++) {
            const Stmt store = Store::make(op->name, lane_of(op->value, lane), lane_of(op->index, lane), op->param,
                                           const_true(), ModulusRemainder());
            lanes.push_back(IfThenElse::make(lane_of(op->predicate, lane), store));
        }
        return Block::make(lanes);
    }
};

/** Halide numbers an OpenCL vector's lanes in decimal, so that it writes lane 10 as lanes 1 and 0. */
class AvoidHighLanes : public IRMutator {
    using IRMutator::visit;

    static constexpr int first_high_lane = 10;
    static constexpr int half = 8;

    Expr visit(const Shuffle *op) override {
        Expr mutated = IRMutator::visit(op);
        op = mutated.as<Shuffle>();
        const std::vector<std::pair<int, int>> sources = op->vector_and_lane_indices();
        if (op->is_interleave() || std::all_of(sources.begin(), sources.end(),
                                               [](const auto &source) { return source.second < first_high_lane; })) {
            return mutated;
        }
        std::vector<Expr> lanes;
        for (const auto &[which, lane] : sources) {
            const Expr &vector = op->vectors[static_cast<size_t>(which)];
            const Type index = UInt(vector.type().bits());
            const Expr upper =
                Call::make(vector.type().with_lanes(half), "shuffle",
                           {vector, Ramp::make(make_const(index, half), make_one(index), half)}, Call::PureExtern);
            lanes.push_back(vector.type().is_scalar() ? vector
                            : lane < half             ? Shuffle::make_extract_element(vector, lane)
                                                      : Shuffle::make_extract_element(upper, lane - half));
        }
        return Shuffle::make_concat(lanes);
    }
};

/** Halide's OpenCL back end reuses the broadcast of a value for that value at any other width. It goes
 * by the text, so a comment tells the widths apart. */
class SeparateBroadcasts : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Broadcast *op) override {
        if (op->type.is_bool() || op->type.is_handle() || op->value.type().is_vector()) {
            return IRMutator::visit(op);
        }
        const std::string comment = "/* for " + std::to_string(op->lanes) + " lanes */";
        return Broadcast::make(Call::make(op->value.type(), comment, {mutate(op->value)}, Call::PureExtern), op->lanes);
    }

    /** Halide writes better code for a divisor or a shift that it can see is constant, which one width can be. */
    Expr mutate_operand(const Expr &e) {
        const Broadcast *op = e.as<Broadcast>();
        const bool stays =
            op != nullptr && is_const(e) && widths.try_emplace(op->value, op->lanes).first->second == op->lanes;
        return stays ? e : mutate(e);
    }

    Expr visit(const Div *op) override {
        return Div::make(mutate(op->a), mutate_operand(op->b));
    }

    Expr visit(const Mod *op) override {
        return Mod::make(mutate(op->a), mutate_operand(op->b));
    }

    Expr visit(const Call *op) override {
        if (!op->is_intrinsic() || op->args.size() < 2 || op->type.is_scalar()) {
            return IRMutator::visit(op);
        }
        std::vector<Expr> args;
        args.reserve(op->args.size());
        for (const Expr &arg : op->args) {
            args.push_back(&arg == &op->args.back() ? mutate_operand(arg) : mutate(arg));
        }
        return Call::make(op->type, op->name, args, op->call_type, op->func, op->value_index, op->image, op->param);
    }

    std::map<Expr, int, IRDeepCompare> widths;
};

}  // namespace

Stmt mend_vectors(const Stmt &body, DeviceAPI api) {
    const Stmt plain = has_predicates(body) ? ScalarizePredicates().mutate(InlineMasks().mutate(body)) : body;
    return api == DeviceAPI::OpenCL ? SeparateBroadcasts().mutate(AvoidHighLanes().mutate(plain)) : plain;
}

}  // namespace spillway::lowering
