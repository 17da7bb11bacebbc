#include "lowering/plan/accumulators.h"

#include <unordered_map>

#include "lowering/ir/analyses.h"
#include "runtime/abi.h"

namespace spillway::lowering {
namespace {

/** Beyond this many steps the Func is taken to be shared, which is always safe. */
constexpr int64_t most_tries = 1 << 21;

/** A thread's accumulators may take all of its registers if the schedule asks for that, and otherwise this many, or
 * half of its share of a block's. */
constexpr int64_t registers_of_a_thread = 256;
constexpr int64_t usual_registers = 64;
constexpr int64_t registers_of_a_block = 64 << 10;

/** Unrolling may add this much IR for each of those registers. The time to compile grows faster than the IR does. */
constexpr int64_t nodes_per_register = 128;
/** A copy for each pass is not searched again, as one for each turn of a loop is. */
constexpr int64_t passes_are_cheaper = 4;

Expr in_full(const Expr &e, const Context &context) {
    const Expr whole = substitute_in_all_lets(with_lets(e, context));
    return is_modest(whole) ? simplify(whole) : e;
}

/** The serial loops that the allocation's indices depend on, with the most turns of each. Empty unless all have a most,
 * and no access has over `room` copies once they are unrolled. */
std::optional<std::map<std::string, int>> loops_to_unroll(const Allocation &allocation, int64_t room) {
    std::map<std::string, int> loops;
    for (const Access &access : allocation.accesses) {
        const Expr index = in_full(access.index.value, access.index.context);
        int64_t copies = index.type().lanes();
        for (const Enclosure *at = access.index.context.get(); at != nullptr; at = at->outer.get()) {
            if (at->kind == Enclosure::Kind::Loop && !is_gpu(at->for_type) && expr_uses_var(index, at->name)) {
                const int64_t turns = most_of(with_lets(at->extent, at->outer), room + 1);
                loops[at->name] = std::max(loops[at->name], static_cast<int>(turns));
                copies = std::min(copies * turns, room + 1);
            }
        }
        if (copies > room) {
            return std::nullopt;
        }
    }
    return loops;
}

/** Rewrites one allocation's accesses to those of a thread's own array. */
class AssignRegisters : public ContextMutator {
public:
    AssignRegisters(const Kernel &whole, std::string allocation, std::map<std::string, int> to_unroll, int64_t most)
        : kernel(whole), name(std::move(allocation)), loops(std::move(to_unroll)), room(most) {}

    using ContextMutator::mutate;
    Stmt mutate(const Stmt &s) override {
        return has_failed ? s : ContextMutator::mutate(s);
    }

    bool has_failed = false;
    int registers = 0;

private:
    struct Home {
        int64_t thread;
        int reg;
    };

    using ContextMutator::visit;

    Stmt visit(const For *op) override {
        // The parts of a partitioned loop share its name, so this one may be longer than any that needs unrolling.
        const auto loop = loops.find(op->name);
        const auto turns =
            static_cast<int>(loop != loops.end() ? most_of(with_lets(op->extent, context), room + 1) : 0);
        if (loop == loops.end() || turns > loop->second) {
            return ContextMutator::visit(op);
        }
        growth += (turns - 1) * nodes_in(op->body);
        if (growth > room * nodes_per_register) {
            has_failed = true;
            return op;
        }
        return mutate(unrolled(turns, op->body, [&](int turn, const Stmt &copy) {
            const Stmt body = LetStmt::make(op->name, op->min + turn, copy);
            return can_prove(turn < op->extent) ? body : IfThenElse::make(turn < op->extent, body);
        }));
    }

    Expr visit(const Load *op) override {
        return op->name != name ? ContextMutator::visit(op)
                                : Load::make(op->type, name, registers_at(op->index), op->image, op->param,
                                             mutate(op->predicate), ModulusRemainder());
    }

    Stmt visit(const Store *op) override {
        return op->name != name ? ContextMutator::visit(op)
                                : Store::make(name, mutate(op->value), registers_at(op->index), op->param,
                                              mutate(op->predicate), ModulusRemainder());
    }

    Expr registers_at(const Expr &index) {
        if (has_failed) {
            return index;
        }
        const Expr whole = in_full(index, context);
        if (whole.type().is_scalar()) {
            return register_for(whole);
        }
        std::vector<Expr> lanes(static_cast<size_t>(whole.type().lanes()));
        std::generate(lanes.begin(), lanes.end(), [&, lane = 0]() mutable {
            return register_for(substitute_in_all_lets(extract_lane(whole, lane++)));
        });
        return simplify(Shuffle::make_concat(lanes));
    }

    /** The conditions on the threads that get here. Leaving one out only claims more elements. */
    std::vector<Expr> guards() const {
        std::vector<Expr> all;
        for (const Enclosure *at = context.get(); at != nullptr; at = at->outer.get()) {
            std::vector<Expr> terms;
            split_into_ands(at->kind == Enclosure::Kind::Guard ? in_full(at->value, at->outer) : const_true(), terms);
            all.insert(all.end(), terms.begin(), terms.end());
        }
        return all;
    }

    /** Each thread that gets here, and its element. */
    std::vector<std::pair<int64_t, int64_t>> elements_at(const Expr &index, const std::vector<Expr> &conditions) {
        const Shape shape = shape_at(kernel, context);
        const std::array<int64_t, 3> extents = {most_of(shape[0], most_tries), most_of(shape[1], most_tries),
                                                most_of(shape[2], most_tries)};
        const int64_t threads = std::min(extents[0] * extents[1], most_tries) * extents[2];
        tries += threads;
        has_failed = has_failed || tries >= most_tries;
        std::vector<std::pair<int64_t, int64_t>> elements;
        std::map<std::string, int64_t> point;
        for (int64_t flat = 0; flat < threads && !has_failed; flat++) {
            int64_t thread = 0;
            int64_t rest = flat;
            for (size_t d = 0; d < kernel.threads.size(); d++) {
                thread = thread * most_tries + rest % extents.at(d);
                point[kernel.threads[kernel.threads.size() - 1 - d].name] = rest % extents.at(d);
                rest /= extents.at(d);
            }
            const auto is_false = [&](const Expr &condition) { return evaluate_at(condition, point) == 0; };
            if (std::none_of(conditions.begin(), conditions.end(), is_false)) {
                const std::optional<int64_t> element = evaluate_at(index, point);
                const auto home = homes.find(element.value_or(0));
                has_failed = !element || (home != homes.end() && home->second.thread != thread);
                elements.emplace_back(thread, element.value_or(0));
            }
        }
        return elements;
    }

    int register_for(const Expr &index) {
        const std::vector<Expr> conditions = guards();
        std::vector<Expr> access = conditions;
        access.push_back(index);
        const auto [known, is_new] = by_access.try_emplace(Call::make(Int(32), "access", access, Call::PureExtern));
        if (!is_new) {
            return known->second;
        }
        const std::vector<std::pair<int64_t, int64_t>> elements = elements_at(index, conditions);
        const auto housed = std::find_if(elements.begin(), elements.end(),
                                         [&](const auto &each) { return homes.count(each.second) != 0; });
        const int reg = housed != elements.end() ? homes.at(housed->second).reg : elements.empty() ? 0 : registers++;
        for (const auto &[thread, element] : elements) {
            const auto [home, is_first] = homes.try_emplace(element, Home{thread, reg});
            const bool fits =
                is_first ? taken.emplace(thread, reg).second : home->second.thread == thread && home->second.reg == reg;
            has_failed = has_failed || !fits || registers > room;
        }
        return known->second = reg;
    }

    const Kernel &kernel;
    const std::string name;
    const std::map<std::string, int> loops;
    const int64_t room;
    int64_t tries = 0;
    int64_t growth = 0;
    std::unordered_map<int64_t, Home> homes;  // of each element
    std::set<std::pair<int64_t, int>> taken;  // by thread and register
    std::map<Expr, int, IRDeepCompare> by_access;
};

/** Whether a thread has room for all of the kernel's accumulators in every form that is compiled, and the code for the
 * latest one's passes is not too long. */
bool fit_in_registers(const Kernel &kernel, const ThreadPlan &plan, bool is_asked_for) {
    std::map<std::string, int64_t> points;  // that a block goes over where it touches each array
    int64_t most_points = 1;
    const std::vector<Stretch> stretches = plan.fit == Fit::Always ? std::vector<Stretch>() : stretches_of(kernel);
    for (const Stretch &stretch : stretches) {
        const int64_t count = as_const_int(points_in(stretch.shape)).value_or(INT32_MAX);
        most_points = std::max(most_points, count);
        for (const std::string &array : stretch.arrays) {
            points[array] = count;
        }
    }
    const int64_t striding = threads_beside_accumulators(kernel, plan, most_points);
    int64_t registers = 0;
    for (const Accumulator &each : kernel.accumulators) {
        const int64_t passes = std::max<int64_t>((points[each.name] + striding - 1) / striding, 1);
        registers += each.elements * passes * ((each.type.bytes() + 3) / 4);
    }
    const std::string &latest = kernel.accumulators.back().name;
    int64_t growth = 0;
    for (const Stretch &stretch : stretches) {
        growth += stretch.arrays.count(latest) != 0 ? (points[latest] - 1) / striding * stretch.nodes : 0;
    }
    if (growth > (is_asked_for ? registers_of_a_thread : usual_registers) * nodes_per_register * passes_are_cheaper) {
        return false;
    }
    const int64_t threads =
        plan.fit == Fit::Never ? striding : most_of(kernel.thread_count(), runtime::most_cuda_threads);
    return registers <=
           (is_asked_for ? registers_of_a_thread : std::min(usual_registers, registers_of_a_block / 2 / threads));
}

/** Changes nothing unless it returns true. */
bool try_as_accumulator(Kernel &kernel, const Allocation &allocation, const ThreadPlan &threads) {
    const bool is_asked_for = is_private(allocation.mark.requested);
    const int64_t room = is_asked_for ? registers_of_a_thread : usual_registers;
    // A block of one thread keeps all of it, as in stock Halide, whatever its indices are.
    if (const Expr &count = allocation.declared.value;
        is_const_one(kernel.thread_count()) && count.defined() && is_positive_const(count)) {
        const auto elements = static_cast<int>(*as_const_int(count)) + allocation.padding;
        kernel.accumulators.push_back({allocation.name, allocation.func, allocation.type, elements});
        return true;
    }
    const auto loops = loops_to_unroll(allocation, room);
    if (!loops) {
        return false;
    }
    AssignRegisters assignment(kernel, allocation.name, *loops, room);
    const Stmt body = assignment.mutate(kernel.body);
    if (assignment.has_failed) {
        return false;
    }
    Kernel changed = kernel;
    changed.body = body;
    changed.accumulators.push_back(
        {allocation.name, allocation.func, allocation.type, std::max(assignment.registers, 1)});
    if (!fit_in_registers(changed, threads, is_asked_for)) {
        return false;
    }
    kernel = changed;
    return true;
}

}  // namespace

void find_accumulators(Kernel &kernel, const ThreadPlan &threads, const Options &options) {
    const bool takes_unmarked =
        options.automatic_spill && has_driver(kernel.api) && !is_const_one(kernel.thread_count());
    // Those that the schedule asks for have the first claim.
    for (const bool is_asked_for : {true, false}) {
        std::vector<Allocation> placed;
        for (const Allocation &allocation : std::vector(kernel.allocations)) {
            const Halide::MemoryType requested = allocation.mark.requested;
            const bool is_candidate = is_asked_for ? is_private(requested)
                                                   : takes_unmarked && requested == Halide::MemoryType::Auto &&
                                                         allocation.level == Level::Block;
            if (!is_candidate || allocation.is_atomic || threads.has_lanes ||
                !try_as_accumulator(kernel, allocation, threads)) {
                placed.push_back(allocation);
            }
        }
        kernel.allocations = placed;
    }
}

}  // namespace spillway::lowering
