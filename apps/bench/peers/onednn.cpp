#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>

#include "bench/peers/peer.h"

namespace spillway::bench {
namespace {

using dnnl::memory;

const dnnl::engine &cpu() {
    static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    return engine;
}

bool has_bfloat16() {
    const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

/** As samples by features, or the reverse. */
memory view_of(const Array &array, bool is_transposed) {
    memory::dims sizes = {array.batch, array.features};
    memory::dims strides = array.is_feature_major() ? memory::dims{1, array.batch} : memory::dims{array.features, 1};
    if (is_transposed) {
        std::swap(sizes[0], sizes[1]);
        std::swap(strides[0], strides[1]);
    }
    return {{sizes, memory::data_type::f32, strides}, cpu(), array.data()};
}

void copy(memory from, memory to) {
    dnnl::stream stream(cpu());
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
}

memory converted(const memory &from, const memory::desc &form) {
    if (from.get_desc() == form) {
        return from;
    }
    memory to(form, cpu());
    copy(from, to);
    return to;
}

/** c = a b. Converting is not timed, as in a model of that type. `may_pack` lets b take any order.
 * `read_c` keeps the arrays alive. */
Contender enter_product(const memory &a, const memory &b, const memory &c, bool may_pack, memory::data_type type,
                        const std::function<std::vector<float>()> &read_c) {
    const auto typed = [type](const memory &array) {
        return memory::desc(array.get_desc().get_dims(), type, array.get_desc().get_strides());
    };
    const memory::desc of_b =
        may_pack ? memory::desc(b.get_desc().get_dims(), type, memory::format_tag::any) : typed(b);
    const dnnl::matmul::primitive_desc chosen(cpu(), typed(a), of_b, typed(c));
    std::unordered_map<int, memory> operands = {{DNNL_ARG_SRC, converted(a, chosen.src_desc())},
                                                {DNNL_ARG_DST, converted(c, chosen.dst_desc())}};
    const double packing = seconds_of([&] { operands[DNNL_ARG_WEIGHTS] = converted(b, chosen.weights_desc()); });
    const auto run = [product = dnnl::matmul(chosen), stream = dnnl::stream(cpu()), operands, read_c]() mutable {
        product.execute(stream, operands);
        stream.wait();
    };
    const bool is_float32 = type == memory::data_type::f32;
    const auto result = [=, made = operands[DNNL_ARG_DST]] {
        if (!is_float32) {
            copy(made, c);
        }
        return read_c();
    };
    Contender contender{is_float32 ? "oneDNN dense" : "oneDNN bfloat16", chosen.impl_info_str(), run, result, packing};
    contender.role = is_float32 ? Role::Dense : Role::DenseBFloat16;
    return contender;
}

Contender enter_type(const Problem &problem, Pass pass, Layout layout, memory::data_type type) {
    if (pass == Pass::GradW) {
        const Array dw(problem.dy(layout).features, problem.x(layout).features, Layout::BatchMajor);
        return enter_product(view_of(problem.dy(layout), true), view_of(problem.x(layout), false), view_of(dw, false),
                             false, type, [&problem, dw] { return problem.entries_of(dw.data()); });
    }
    const Array &x = problem.operand(pass, layout);
    const Array w = dense_weights(problem, pass);
    const Array y = problem.new_result(pass, layout);
    const auto read_y = [w, y] { return y.view().values(); };
    return x.is_feature_major()
               ? enter_product(view_of(w, false), view_of(x, true), view_of(y, true), false, type, read_y)
               : enter_product(view_of(x, false), view_of(w, true), view_of(y, false), true, type, read_y);
}

std::vector<Contender> enter(const Problem &problem, Pass pass, Layout layout) {
    std::vector<Contender> ways = {enter_type(problem, pass, layout, memory::data_type::f32)};
    if (has_bfloat16()) {
        ways.push_back(enter_type(problem, pass, layout, memory::data_type::bf16));
    }
    return ways;
}

std::string describe() {
    const dnnl::version_t &version = *dnnl::version();
    const Problem problem({"", sparse::from_dense({256, 256, std::vector<float>(size_t{256} * 256, 1)}).pattern()},
                          256);
    std::string text = "oneDNN " + std::to_string(version.major) + "." + std::to_string(version.minor) + ", with";
    for (const Contender &way : enter(problem, Pass::Forward, Layout::BatchMajor)) {
        text += " " + way.way;
    }
    return text;
}

}  // namespace
}  // namespace spillway::bench

SPILLWAY_PEER(describe, omp_set_num_threads, enter)
