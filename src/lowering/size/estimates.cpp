#include "lowering/size/estimates.h"

namespace spillway::lowering {
namespace {

constexpr int guessed_scalar = 8;
constexpr int guessed_extent = 1024;
constexpr int guessed_elements = 1024;

}  // namespace

class Estimator::Substitution : public IRMutator {
public:
    explicit Substitution(Estimator &owner) : estimator(owner) {}

private:
    using IRMutator::visit;

    Expr visit(const Variable *op) override {
        if (const auto definition = estimator.definitions.find(op->name); definition != estimator.definitions.end()) {
            const auto [known, is_new] = estimator.folded.try_emplace(op->name, op);
            if (is_new && op->type.is_scalar() && !op->type.is_handle()) {
                const Expr value = estimator.fold(definition->second);
                known->second = is_const(value) ? value : op;
            }
            return known->second;
        }
        if (op->param.defined() && !op->param.is_buffer() && !op->type.is_handle()) {
            const bool is_current =
                uses_current_values() && !op->param.estimate().defined() && op->param.has_scalar_value();
            return is_current ? op->param.scalar_expr()
                              : cast(op->type, estimate_or(op->param.estimate(), guessed_scalar, op->param));
        }
        return op;
    }

    Expr visit(const Call *op) override {
        if (op->name == Call::buffer_is_bounds_query) {
            return const_false();
        }
        const Variable *buffer = op->args.size() == 2 ? op->args[0].as<Variable>() : nullptr;
        const auto dim = buffer != nullptr ? as_const_int(op->args[1]) : std::nullopt;
        if (!dim || (!buffer->param.defined() && !buffer->image.defined())) {
            return IRMutator::visit(op);
        }
        const int d = static_cast<int>(*dim);
        if (op->name == Call::buffer_get_min) {
            return min_of(*buffer, d);
        }
        if (op->name == Call::buffer_get_extent) {
            return extent_of(*buffer, d);
        }
        if (op->name == Call::buffer_get_max) {
            return min_of(*buffer, d) + extent_of(*buffer, d) - 1;
        }
        if (op->name == Call::buffer_get_stride) {
            return d == 0 ? Expr(1)
                          : mutate(Call::make(op->type, op->name, {buffer, d - 1}, op->call_type)) *
                                extent_of(*buffer, d - 1);
        }
        return op;
    }

    bool uses_current_values() const {
        return estimator.fallback == Fallback::CurrentValues;
    }

    Buffer<> known_image(const Variable &buffer, int dim) const {
        const bool is_current =
            !buffer.image.defined() && uses_current_values() && !buffer.param.extent_constraint_estimate(dim).defined();
        return is_current ? buffer.param.buffer() : buffer.image;
    }

    Expr min_of(const Variable &buffer, int dim) {
        if (const Buffer<> image = known_image(buffer, dim); image.defined()) {
            return image.dim(dim).min();
        }
        const Expr estimate = buffer.param.min_constraint_estimate(dim);
        return estimate.defined() ? mutate(estimate) : 0;
    }

    Expr extent_of(const Variable &buffer, int dim) {
        if (const Buffer<> image = known_image(buffer, dim); image.defined()) {
            return image.dim(dim).extent();
        }
        return estimate_or(buffer.param.extent_constraint_estimate(dim), guessed_extent, buffer.param);
    }

    Expr estimate_or(const Expr &estimate, int guess, const Parameter &parameter) {
        if (estimate.defined()) {
            return mutate(estimate);
        }
        estimator.guessed.insert(parameter.name());
        return guess;
    }

    Estimator &estimator;
};

Estimator::Estimator(const Context &host, Fallback without_estimate) : fallback(without_estimate) {
    for (const Enclosure *at = host.get(); at != nullptr; at = at->outer.get()) {
        if (at->kind == Enclosure::Kind::Let || at->kind == Enclosure::Kind::Loop) {
            define(at->name, at->value);
        }
    }
}

void Estimator::define(const std::string &name, const Expr &value) {
    definitions.emplace(name, value);
}

Expr Estimator::fold(const Expr &e) {
    return simplify(Substitution(*this).mutate(e));
}

std::optional<int64_t> Estimator::evaluate(const Expr &e) {
    return e.defined() ? as_const_int(fold(int64(e))) : std::nullopt;
}

int64_t Estimator::elements(const Size &size) {
    return std::clamp<int64_t>(evaluate(size.bound).value_or(guessed_elements), 1, INT32_MAX);
}

}  // namespace spillway::lowering
