#include "workloads/passes.h"

namespace spillway::workloads {

using sparse::Pass;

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
