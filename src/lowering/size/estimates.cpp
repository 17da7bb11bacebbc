#include "lowering/size/estimates.h"

#include <cstring>

namespace spillway::lowering {
namespace {

constexpr int guessed_scalar = 8;
constexpr int guessed_extent = 1024;
constexpr int guessed_elements = 1024;
constexpr int64_t most_swept = 1 << 18;

bool is_dense_on_host(const Buffer<> &buffer) {
    bool is_dense = buffer.defined() && buffer.data() != nullptr && !buffer.device_dirty();
    int64_t stride = 1;
    for (int d = 0; is_dense && d < buffer.dimensions(); d++) {
        is_dense = buffer.dim(d).stride() == stride;
        stride *= buffer.dim(d).extent();
    }
    return is_dense;
}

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

    Expr visit(const Load *op) override {
        const Expr index = simplify(mutate(op->index));
        const Buffer<> buffer = op->image.defined() || !op->param.defined() ? op->image : op->param.buffer();
        const std::optional<int64_t> at = as_const_int(index);
        const auto bytes = static_cast<size_t>(op->type.bytes());
        if (!uses_current_values() || !at || !op->type.is_int_or_uint() || op->type.is_bool() ||
            !is_dense_on_host(buffer) || static_cast<size_t>(*at) >= buffer.number_of_elements()) {
            return op;
        }
        uint64_t bits = 0;
        std::memcpy(&bits, static_cast<const char *>(buffer.data()) + static_cast<size_t>(*at) * bytes, bytes);
        return cast(op->type, make_const(UInt(op->type.bits()), bits));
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
        estimator.unset.insert(parameter.name());
        return uses_current_values() ? Variable::make(Int(32), fresh_name("unset")) : Expr(guess);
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

void Estimator::redefine(const std::string &name, const Expr &value) {
    definitions[name] = value;
}

bool Estimator::may_reach(const Context &context) {
    for (const Enclosure *at = context.get(); at != nullptr; at = at->outer.get()) {
        if (at->kind == Enclosure::Kind::Guard && evaluate(at->value) == 0) {
            return false;
        }
    }
    return true;
}

std::optional<int64_t> Estimator::largest(const std::vector<Probe> &probes) {
    int64_t most = 0;
    steps_left = most_swept;
    for (const Probe &probe : probes) {
        std::vector<Enclosure> nest;  // innermost first, and only what the value needs
        Expr needed = probe.value;
        for (const Enclosure *at = probe.context.get(); at != nullptr; at = at->outer.get()) {
            const bool defines = at->kind == Enclosure::Kind::Let || at->kind == Enclosure::Kind::Loop;
            if (at->kind == Enclosure::Kind::Guard || (defines && expr_uses_var(needed, at->name))) {
                nest.push_back(*at);
                const Expr extent = at->extent.defined() ? at->extent : 0;
                needed = Call::make(Int(32), Call::bundle, {needed, at->value, extent}, Call::PureIntrinsic);
            }
        }
        std::map<std::string, Expr> known;
        if (!sweep(nest, nest.size(), probe.value, known, most)) {
            return std::nullopt;
        }
    }
    return most;
}

bool Estimator::sweep(const std::vector<Enclosure> &nest, size_t depth, const Expr &value,
                      std::map<std::string, Expr> &known, int64_t &most) {
    const Expr here = fold(substitute(known, depth == 0 ? value : nest[depth - 1].value));
    if (!is_const(here) || steps_left-- == 0) {
        return false;
    }
    if (depth == 0) {
        most = std::max(most, as_const_int(here).value_or(0));
        return true;
    }
    const Enclosure &at = nest[depth - 1];
    if (at.kind == Enclosure::Kind::Guard) {
        return is_const_zero(here) || sweep(nest, depth - 1, value, known, most);
    }
    const std::optional<int64_t> count = at.kind == Enclosure::Kind::Loop ? evaluate(substitute(known, at.extent)) : 1;
    for (int step = 0; count && step < *count; step++) {
        known[at.name] = step == 0 ? here : simplify(here + step);
        if (!sweep(nest, depth - 1, value, known, most)) {
            return false;
        }
    }
    return count.has_value();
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
