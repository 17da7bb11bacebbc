#include "workloads/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace spillway::workloads {
namespace {

using sparse::Pass;

struct Sides {
    size_t inputs;
    size_t outputs;
};

Sides sides_of(const sparse::Pattern &w, int groups) {
    return {static_cast<size_t>(w.columns()) * static_cast<size_t>(groups), static_cast<size_t>(w.rows())};
}

/** Calls `visit` with the positions of an entry, and of the elements of X and Y that it joins. */
template<typename Visit>
void for_each_term(const sparse::Pattern &w, int batch, int groups, Visit visit) {
    const Sides sides = sides_of(w, groups);
    const std::vector<int32_t> &offsets = w.offsets();
    const std::vector<int32_t> &indices = w.indices();
    for (size_t sample = 0; sample < static_cast<size_t>(batch); sample++) {
        for (size_t row = 0; row < sides.outputs; row++) {
            const size_t group = row / (sides.outputs / static_cast<size_t>(groups));
            const size_t first_input = sample * sides.inputs + group * static_cast<size_t>(w.columns());
            for (auto entry = static_cast<size_t>(offsets[row]); entry < static_cast<size_t>(offsets[row + 1]);
                 entry++) {
                visit(entry, first_input + static_cast<size_t>(indices[entry]), sample * sides.outputs + row);
            }
        }
    }
}

}  // namespace

void Sum::add(double term) {
    value += term;
    magnitude += std::abs(term);
}

Sums reference_forward(const sparse::Matrix &w, const std::vector<float> &x, int batch, int groups) {
    Sums y(sides_of(w.pattern(), groups).outputs * static_cast<size_t>(batch));
    const std::vector<float> &values = w.values();
    for_each_term(w.pattern(), batch, groups,
                  [&](size_t entry, size_t input, size_t output) { y[output].add(double{values[entry]} * x[input]); });
    return y;
}

Sums reference_grad_a(const sparse::Matrix &w, const std::vector<float> &dy, int batch, int groups) {
    Sums dx(sides_of(w.pattern(), groups).inputs * static_cast<size_t>(batch));
    const std::vector<float> &values = w.values();
    for_each_term(w.pattern(), batch, groups, [&](size_t entry, size_t input, size_t output) {
        dx[input].add(double{values[entry]} * dy[output]);
    });
    return dx;
}

Sums reference_grad_w(const sparse::Pattern &w, const std::vector<float> &x, const std::vector<float> &dy, int batch,
                      int groups) {
    Sums dw(w.indices().size());
    for_each_term(w, batch, groups,
                  [&](size_t entry, size_t input, size_t output) { dw[entry].add(double{x[input]} * dy[output]); });
    return dw;
}

double worst_error(const Sums &expected, const std::vector<float> &found, sparse::Type type, double of_terms) {
    constexpr double wrong = std::numeric_limits<double>::infinity();
    if (found.size() != expected.size()) {
        return wrong;
    }
    const double of_sums = 4e-6 + of_terms;
    const double of_rounding = type == sparse::Type::Float32 ? 0 : type == sparse::Type::Float16 ? 0x1p-11 : 0x1p-8;
    const double of_underflow = type == sparse::Type::Float16 ? 0x1p-24 : 0x1p-126;
    double worst = 0;
    for (size_t i = 0; i < found.size(); i++) {
        const Sum &sum = expected[i];
        if (std::isfinite(sum.value) && std::isfinite(found[i])) {
            const double allowed = of_sums * sum.magnitude + of_rounding * std::abs(sum.value) + of_underflow;
            worst = std::max(worst, std::abs(found[i] - sum.value) / allowed);
        } else if (found[i] != sum.value && !(std::isnan(found[i]) && std::isnan(sum.value))) {
            return wrong;
        }
    }
    return worst;
}

void Operands::run(const sparse::Layer &layer, Pass pass, const sparse::Context &context) {
    if (pass == Pass::Forward) {
        layer.forward(x, y, {}, context);
    } else if (pass == Pass::GradA) {
        layer.grad_a(dy, dx, context);
    } else {
        layer.grad_w(x, dy, dw, sparse::Write::Replace, context);
    }
}

std::vector<float> Operands::result(Pass pass) const {
    return pass == Pass::GradW ? dw.values() : (pass == Pass::Forward ? y : dx).values();
}

double Operands::error(Pass pass, const sparse::Matrix &w, int groups) const {
    return worst_error(reference_of(pass, w, x, dy, groups), result(pass),
                       pass == Pass::GradW ? sparse::Type::Float32 : x.type());
}

Operands operands_for(const sparse::Layer &layer, const sparse::Tensor &x, const sparse::Tensor &dy,
                      sparse::Layout layout) {
    return {x, dy, sparse::Tensor(x.batch(), layer.outputs(), x.type(), layout),
            sparse::Tensor(x.batch(), layer.inputs(), x.type(), layout), sparse::Matrix(layer.weights().pattern())};
}

Sums reference_of(Pass pass, const sparse::Matrix &w, const sparse::Tensor &x, const sparse::Tensor &dy, int groups) {
    return pass == Pass::Forward ? reference_forward(w, x.values(), x.batch(), groups)
           : pass == Pass::GradA ? reference_grad_a(w, dy.values(), dy.batch(), groups)
                                 : reference_grad_w(w.pattern(), x.values(), dy.values(), x.batch(), groups);
}

}  // namespace spillway::workloads
