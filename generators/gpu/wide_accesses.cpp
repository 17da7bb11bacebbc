#include "gpu/wide_accesses.h"

namespace spillway::sparse::stages {
namespace {

namespace ir = Halide::Internal;
using Halide::Expr;
using ir::Shuffle;
using ir::Stmt;

/** In the order that they must be bound. */
using Lets = std::vector<std::pair<std::string, Expr>>;

Expr named(Lets &lets, const Expr &value) {
    lets.emplace_back(ir::unique_name('t'), value);
    return ir::Variable::make(value.type(), lets.back().first);
}

Stmt inside(const Lets &lets, Stmt body) {
    for (const auto &[name, value] : ir::reverse_view(lets)) {
        body = ir::LetStmt::make(name, value, body);
    }
    return body;
}

/** Whether a Load or a Store is of aligned runs of so many bytes. */
template<typename Access>
bool is_in_runs(const Access *op, Halide::Type type, int bytes = 16) {
    const auto *ramp = op->index.template as<ir::Ramp>();
    const int per_access = bytes / type.bytes();
    return (type.bits() == 16 || type.bits() == 32) && type.lanes() % per_access == 0 && ramp != nullptr &&
           ir::is_const_one(ramp->stride) && op->alignment.modulus % per_access == 0 &&
           op->alignment.remainder % per_access == 0;
}

/** Of an access's four words from `first`. */
Expr index_of_words(const Expr &index, Halide::Type type, int first) {
    return ir::Ramp::make(ir::simplify(index.as<ir::Ramp>()->base / (32 / type.bits()) + first), 1, 4);
}

Halide::Type word_type(Halide::Type type) {
    return type.bits() == 32 ? type.element_of() : Halide::UInt(32);
}

/** Turns a vector into its lanes, and binds the wide loads that they come from. */
class Lanes : public ir::IRMutator {
public:
    Lanes(const ir::Scope<> &own, Lets &bound) : registers(own), lets(bound) {}

    std::vector<Expr> of(const Expr &vector) {
        const Expr loaded = mutate(ir::substitute_in_all_lets(ir::lower_intrinsics(vector)));
        std::vector<Expr> lanes(static_cast<size_t>(vector.type().lanes()));
        std::generate(lanes.begin(), lanes.end(), [&, lane = 0]() mutable {
            return named(lets, ir::common_subexpression_elimination(ir::extract_lane(loaded, lane++)));
        });
        return lanes;
    }

private:
    using IRMutator::visit;

    /** The words that each access of it can take: four, two, or none. */
    int words_at_once(const ir::Load *op) const {
        const bool is_plain = op != nullptr && !registers.contains(op->name) && ir::is_const_one(op->predicate);
        return !is_plain ? 0 : is_in_runs(op, op->type) ? 4 : is_in_runs(op, op->type, 8) ? 2 : 0;
    }

    Expr load_words(const ir::Load *op, int first, int count) const {
        const Halide::Type words = word_type(op->type).with_lanes(count);
        if (count == 4) {
            return ir::Load::make(words, op->name, index_of_words(op->index, op->type, first), op->image, op->param,
                                  ir::const_true(4), {4, 0});
        }
        const Expr index = ir::simplify(op->index.as<ir::Ramp>()->base / (64 / op->type.bits()) + first / 2);
        return ir::Reinterpret::make(
            words, ir::Load::make(Halide::UInt(64), op->name, index, op->image, op->param, ir::const_true(), {}));
    }

    /** `half_of` takes one half of a word, if the load's lanes are halves. */
    Expr from_words(const ir::Load *op, const std::function<Expr(const Expr &, int)> &half_of) {
        const int per_word = 32 / op->type.bits();
        const int count = words_at_once(op);
        std::vector<Expr> lanes;
        Expr words;
        for (int lane = 0; lane < op->type.lanes(); lane++) {
            if (lane % (count * per_word) == 0) {
                words = named(lets, load_words(op, lane / per_word, count));
            }
            const Expr word = Shuffle::make_extract_element(words, lane / per_word % count);
            lanes.push_back(named(lets, per_word == 1 ? word : half_of(word, lane % 2)));
        }
        return Shuffle::make_concat(lanes);
    }

    Expr visit(const ir::Load *op) override {
        const auto half_of = [op](const Expr &word, int half) {
            return Shuffle::make_extract_element(ir::Reinterpret::make(op->type.with_lanes(2), word), half);
        };
        return words_at_once(op) > 0 ? from_words(op, half_of) : IRMutator::visit(op);
    }

    /** This is how a bfloat16 is widened, which then takes one instruction. */
    Expr visit(const ir::Cast *op) override {
        const auto *load = op->value.as<ir::Load>();
        if (words_at_once(load) == 0 || op->type.element_of() != Halide::UInt(32) ||
            load->type.element_of() != Halide::UInt(16)) {
            return IRMutator::visit(op);
        }
        return from_words(load, [](const Expr &word, int half) { return half == 0 ? word & 0xFFFF : word >> 16; });
    }

    Expr visit(const ir::Call *op) override {
        return op->is_intrinsic(ir::Call::if_then_else) ? op : IRMutator::visit(op);
    }

    const ir::Scope<> &registers;
    Lets &lets;
};

class WidenAccesses : public ir::IRMutator {
    using IRMutator::visit;

    Stmt visit(const ir::Allocate *op) override {
        const ir::ScopedBinding<> own(op->memory_type == Halide::MemoryType::Register, registers, op->name);
        return IRMutator::visit(op);
    }

    Stmt visit(const ir::LetStmt *op) override {
        if (op->value.type().is_scalar()) {
            return IRMutator::visit(op);
        }
        Lets lets;
        const Expr lanes = Shuffle::make_concat(Lanes(registers, lets).of(op->value));
        return inside(lets, mutate(ir::substitute(op->name, lanes, op->body)));
    }

    Stmt visit(const ir::Store *op) override {
        const Halide::Type type = op->value.type();
        if (type.is_scalar() || !ir::is_const_one(op->predicate)) {
            return op;
        }
        Lets lets;
        const std::vector<Expr> lanes = Lanes(registers, lets).of(op->value);
        const bool is_wide = !registers.contains(op->name) && is_in_runs(op, type);
        const int per_word = 32 / type.bits();
        std::vector<Stmt> stores;
        for (auto next = lanes.begin(); next != lanes.end();) {
            const auto lane = static_cast<int>(next - lanes.begin());
            if (!is_wide) {
                stores.push_back(ir::Store::make(op->name, *next++, ir::extract_lane(op->index, lane), op->param,
                                                 ir::const_true(), {}));
                continue;
            }
            std::vector<Expr> words;
            for (; words.size() < 4; next += per_word) {
                // As floats, LLVM would first pack them in pairs.
                const Expr lanes_of_word = per_word == 1 ? *next : Shuffle::make_concat({next[0], next[1]});
                words.push_back(Halide::reinterpret(Halide::UInt(32), lanes_of_word));
            }
            stores.push_back(ir::Store::make(op->name, Shuffle::make_concat(words),
                                             index_of_words(op->index, type, lane / per_word), op->param,
                                             ir::const_true(4), {4, 0}));
        }
        return inside(lets, ir::Block::make(stores));
    }

    ir::Scope<> registers;
};

}  // namespace

void widen_accesses(Halide::Pipeline &pipeline) {
    pipeline.add_custom_lowering_pass(new WidenAccesses);
}

}  // namespace spillway::sparse::stages
