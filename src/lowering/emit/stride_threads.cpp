#include "lowering/emit/stride_threads.h"

namespace spillway::lowering {
namespace {

/** Points the accumulators at one pass's registers. */
class ForPass : public IRMutator {
public:
    ForPass(const std::vector<Accumulator> &accumulators, int pass) {
        for (const Accumulator &each : accumulators) {
            offsets[each.name] = pass * each.elements;
        }
    }

private:
    using IRMutator::visit;

    Expr moved(const std::string &buffer, const Expr &index) const {
        return offsets.count(buffer) != 0 ? simplify(index + offsets.at(buffer)) : index;
    }

    Expr visit(const Load *op) override {
        return Load::make(op->type, op->name, moved(op->name, mutate(op->index)), op->image, op->param,
                          mutate(op->predicate), op->alignment);
    }

    Stmt visit(const Store *op) override {
        return Store::make(op->name, mutate(op->value), moved(op->name, mutate(op->index)), op->param,
                           mutate(op->predicate), op->alignment);
    }

    std::map<std::string, int> offsets;
};

/** Takes out the conditions that all of a stretch's points meet, such as those that gave it its shape. */
class DropGuards : public ContextMutator {
public:
    Scope<Interval> threads;

private:
    using ContextMutator::visit;

    bool always_holds(const Expr &term) const {
        const Expr whole = substitute_in_all_lets(with_lets(term, context));
        if (!is_modest(whole) || !expr_uses_vars(whole, threads) || contains<Load>(whole) || has_floats(whole)) {
            return false;
        }
        const Interval truth = bounds_of_expr_in_scope(whole, threads);
        return truth.has_lower_bound() && can_prove(truth.min);
    }

    Stmt visit(const IfThenElse *op) override {
        std::vector<Expr> terms;
        split_into_ands(op->condition, terms);
        Expr rest;
        for (const Expr &term : terms) {
            rest = always_holds(term) ? rest : rest.defined() ? rest && term : term;
        }
        return rest.defined() ? IfThenElse::make(rest, mutate(op->then_case), mutate(op->else_case))
                              : mutate(op->then_case);
    }
};

/** Of a point's number, which is under `points`. A small one needs only a narrow product and a shift, where LLVM, which
 * can't know that it is small, takes a wide one. */
Expr divided(const Expr &number, const Expr &extent, const Expr &points) {
    const int64_t most = as_const_int(points).value_or(INT32_MAX);
    const int64_t divisor = as_const_int(extent).value_or(0);
    for (int shift = 0; divisor > 0 && shift < 31; shift++) {
        const int64_t scale = int64_t{1} << shift;
        const int64_t factor = (scale + divisor - 1) / divisor;
        if (most * factor <= INT32_MAX && (factor * divisor - scale) * most < scale) {
            return int32(cast(UInt(32), number) * static_cast<int>(factor) >> shift);
        }
    }
    return int32(div_round_to_zero(cast(UInt(32), number), cast(UInt(32), extent)));
}

class StrideThreads {
public:
    StrideThreads(const Kernel &scheduled, const ThreadPlan &planned, Bindings &bindings)
        : kernel(scheduled), plan(planned), host(bindings), first(plan.has_lanes ? 1 : 0),
          thread(fresh_name("thread") + gpu_thread_name(static_cast<int>(first))) {}

    Kernel stride() {
        Kernel result = kernel;
        auto next = plan.stretches.begin();
        result.body = rewrite_stretches(kernel, [&](const Stmt &body) { return over_points(*next++, body); });
        // The bound is for the launch bound to be found from.
        result.threads = {{thread, simplify(min(plan.striding, plan.most)), ForType::GPUThread}};
        if (plan.has_lanes) {
            result.threads.push_back(kernel.threads.back());
        }
        for (Accumulator &accumulator : result.accumulators) {
            accumulator.elements *= passes_over(accumulator, plan);
        }
        result.strides = true;
        return result;
    }

private:
    /** The loop of the threads that were scheduled along a dimension. */
    const GridLoop &scheduled(size_t dimension) const {
        return kernel.threads[kernel.threads.size() - 1 - dimension];
    }

    Stmt for_one_point(const Shape &shape, const Stmt &body) const {
        DropGuards simplified;
        Stmt guarded = body;
        for (size_t d = first; d < kernel.threads.size(); d++) {
            simplified.threads.push(scheduled(d).name, Interval(0, shape.at(d) - 1));
            // A shape is a bound, which at run time may be over what the schedule asks for.
            if (!can_prove(shape.at(d) <= max(scheduled(d).extent, 1))) {
                guarded = IfThenElse::make(Variable::make(Int(32), scheduled(d).name) < scheduled(d).extent, guarded);
            }
        }
        return simplified.mutate(guarded);
    }

    Stmt over_points(const Stretch &stretch, const Stmt &body) {
        Shape shape = stretch.shape;
        for (size_t d = 0; d < shape.size(); d++) {
            shape.at(d) = d < first ? 1 : host.bind("extent", shape.at(d));
        }
        const Expr points = host.bind("points", int32(points_in(shape)));
        const Expr own = Variable::make(Int(32), thread);
        const Stmt work = for_one_point(stretch.shape, body);
        for (const Accumulator &accumulator : kernel.accumulators) {
            if (stretch.arrays.count(accumulator.name) != 0) {
                return unrolled(passes_over(accumulator, plan), work, [&](int pass, const Stmt &copy) {
                    const Expr point = own + pass * plan.most;
                    const Stmt placed = at_point(point, shape, ForPass(kernel.accumulators, pass).mutate(copy));
                    return can_prove((pass + 1) * plan.most <= points) ? placed
                                                                       : IfThenElse::make(point < points, placed);
                });
            }
        }
        const Expr full_passes = host.bind("passes", points / max(plan.striding, 1));
        const Expr left_over = host.bind("left_over", points - full_passes * plan.striding);
        const std::string pass = fresh_name("pass");
        return make_serial_loop(pass, full_passes + int32(own < left_over),
                                at_point(own + Variable::make(Int(32), pass) * plan.striding, shape, work));
    }

    /** Defines the threads that were scheduled. */
    Stmt at_point(const Expr &point, const Shape &shape, const Stmt &body) const {
        Bindings coordinates;
        const std::string number = fresh_name("point");
        coordinates.define(number, point);
        Expr rest = Variable::make(Int(32), number);
        for (size_t d = first; d < kernel.threads.size(); d++) {
            const std::string &name = scheduled(d).name;
            const auto is_one = [](const Expr &extent) { return is_const_one(extent); };
            if (std::all_of(shape.begin() + static_cast<std::ptrdiff_t>(d) + 1, shape.end(), is_one)) {
                coordinates.define(name, std::exchange(rest, 0));
                continue;
            }
            const std::string quotient = fresh_name("quotient");
            coordinates.define(quotient, divided(rest, shape.at(d), points_in(shape)));
            coordinates.define(name, rest - Variable::make(Int(32), quotient) * shape.at(d));
            rest = Variable::make(Int(32), quotient);
        }
        return coordinates.wrap(body);
    }

    const Kernel &kernel;
    const ThreadPlan &plan;
    Bindings &host;
    const size_t first;  // dimension that strides
    const std::string thread;
};

}  // namespace

Kernel stride_threads(const Kernel &kernel, const ThreadPlan &plan, Bindings &host) {
    return StrideThreads(kernel, plan, host).stride();
}

}  // namespace spillway::lowering
