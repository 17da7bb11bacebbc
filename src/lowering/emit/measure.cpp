#include "lowering/emit/measure.h"

#include <algorithm>

#include "lowering/emit/grid.h"
#include "lowering/emit/workarounds.h"
#include "lowering/size/sizes.h"

namespace spillway::lowering {
namespace {

constexpr int sizing_threads = 32;
constexpr int most_sizing_blocks = 256;

/** Sizes, each with its Func. */
using Wanted = std::vector<std::pair<std::string, const Size *>>;

template<typename Sized>
Wanted wanted_by(const std::vector<Sized> &all) {
    Wanted wanted;
    for (const Sized &each : all) {
        if (!each.size.probes.empty()) {
            wanted.emplace_back(each.func, &each.size);
        }
    }
    return wanted;
}

/** The sizes to measure. Those whose probes are the same share a column of the results. */
struct Columns {
    std::vector<Stmt> slices;  // each raises one element of `running`
    std::vector<std::pair<const Size *, int>> sizes;
    std::string running = fresh_name("running");

    int count() const {
        return static_cast<int>(slices.size());
    }
};

/** `statement` in as much of `context` as it needs, with or without the loops over blocks. */
Stmt slice(Stmt statement, const Context &context, bool over_blocks) {
    for (const Enclosure *at = context.get(); at != nullptr; at = at->outer.get()) {
        if (at->kind == Enclosure::Kind::Guard) {
            statement = IfThenElse::make(at->value, statement);
        } else if (at->kind == Enclosure::Kind::Effect) {
            statement = Block::make(at->effect, statement);
        } else if (at->kind == Enclosure::Kind::Let && stmt_uses_var(statement, at->name)) {
            statement = LetStmt::make(at->name, at->value, statement);
        } else if (at->kind == Enclosure::Kind::Loop && (over_blocks || at->for_type != ForType::GPUBlock) &&
                   stmt_uses_var(statement, at->name)) {
            // Halide would take a loop that kept a thread's name for a loop over threads.
            const std::string step = fresh_name("step");
            statement = LetStmt::make(at->name, at->value + Variable::make(Int(32), step), statement);
            statement = make_serial_loop(step, at->extent, statement);
        }
    }
    return statement;
}

bool same_probes(const Size &a, const Size &b) {
    return std::equal(a.probes.begin(), a.probes.end(), b.probes.begin(), b.probes.end(),
                      [](const Probe &p, const Probe &q) { return p.context == q.context && equal(p.value, q.value); });
}

Columns columns_of(const Wanted &wanted, bool over_blocks) {
    Columns columns;
    for (const auto &entry : wanted) {
        const Size &size = *entry.second;
        const auto twin = std::find_if(columns.sizes.begin(), columns.sizes.end(),
                                       [&](const auto &other) { return same_probes(*other.first, size); });
        const int column = twin != columns.sizes.end() ? twin->second : columns.count();
        columns.sizes.emplace_back(&size, column);
        if (column == columns.count()) {
            std::vector<Stmt> slices;
            for (const Probe &probe : size.probes) {
                const Expr raised = max(load_scalar(Int(64), columns.running, column), probe.value);
                slices.push_back(slice(store_scalar(columns.running, raised, column), probe.context, over_blocks));
            }
            columns.slices.push_back(Block::make(slices));
        }
    }
    return columns;
}

Stmt with_zeroed(const std::string &array, int count, const Stmt &body) {
    std::vector<Stmt> statements;
    statements.reserve(static_cast<size_t>(count) + 2);
    for (int i = 0; i < count; i++) {
        statements.push_back(store_scalar(array, int64(0), i));
    }
    statements.push_back(body);
    statements.push_back(Free::make(array));
    return Allocate::make(array, Int(64), Halide::MemoryType::Stack, {count}, const_true(), Block::make(statements));
}

/** `measurement` fills `maxima`. Unless it `is_allowed`, each count is its bound. */
Stmt define_counts(const Columns &columns, const std::string &maxima, const Stmt &measurement, const Expr &is_allowed,
                   Stmt body) {
    const std::string name = fresh_name("must_measure");
    const Expr must_measure = Variable::make(Bool(), name);
    Expr any_loose = const_false();
    for (const auto &[size, column] : columns.sizes) {
        Expr count = max(load_scalar(Int(64), maxima, column), size->at_least);
        if (size->bound.defined()) {
            count = select(must_measure, min(count, size->bound), size->bound);
        }
        any_loose = any_loose || (size->bound.defined() ? !is_close(size->bound, size->at_least) : const_true());
        body = LetStmt::make(size->count.as<Variable>()->name, count, body);
    }
    body = LetStmt::make(name, any_loose && is_allowed, Block::make(IfThenElse::make(must_measure, measurement), body));
    return with_zeroed(maxima, columns.count(), body);
}

Stmt by_kernel(const Wanted &wanted, const Expr &is_allowed, const Kernel &kernel, const LeaseHandle &lease,
               const Options &options, const Stmt &body) {
    const Columns columns = columns_of(wanted, false);
    if (columns.count() == 0) {
        return body;
    }
    // Each thread writes its own maxima and the host finishes: OpenCL's atomic max is a racy loop.
    const std::string block = block_loop_name(kernel.name + ".sizing");
    const std::string thread = gpu_thread_name(0);
    const std::string partials = fresh_name("partials");
    const Expr worker = Variable::make(Int(32), block) * sizing_threads + Variable::make(Int(32), thread);
    const Stmt slices = Block::make(columns.slices);
    const bool varies_by_block = std::any_of(kernel.blocks.begin(), kernel.blocks.end(),
                                             [&](const GridLoop &loop) { return stmt_uses_var(slices, loop.name); });
    std::vector<Stmt> work = {
        varies_by_block ? stride_over_blocks(kernel, worker, lease.slots() * sizing_threads, slices) : slices};
    for (int column = 0; column < columns.count(); column++) {
        work.push_back(
            store_scalar(partials, load_scalar(Int(64), columns.running, column), worker * columns.count() + column));
    }
    Stmt launch = with_zeroed(columns.running, columns.count(), Block::make(work));
    launch = make_loop(thread, sizing_threads, ForType::GPUThread, kernel.api, launch);
    launch = avoid_ptx_faults(make_loop(block, lease.slots(), ForType::GPUBlock, kernel.api, launch), kernel.api);

    std::set<std::string> funcs;
    for (const auto &[func, size] : wanted) {
        funcs.insert(func);
    }
    LeaseRequest request;
    request.launch = kernel.name + ".sizing";
    request.funcs = "the sizes of " + list_names(funcs);
    request.blocks = varies_by_block ? (kernel.block_count() + sizing_threads - 1) / sizing_threads : 1;
    request.threads = sizing_threads;
    request.slot_bytes = sizing_threads * columns.count() * Int(64).bytes();
    request.max_slots = most_sizing_blocks;
    request.budget = options.max_pool_bytes;
    request.runs_in_query = true;

    const std::string maxima = fresh_name("maxima");
    launch =
        Block::make(with_device_memory(kernel.api, pool_wrapper(), lease.memory(), with_pool_as({partials}, launch)),
                    lease.read_maxima(columns.count(), maxima));
    return define_counts(columns, maxima, lease.acquire(request, launch), is_allowed, body);
}

Stmt by_loops(const Wanted &wanted, const Expr &is_allowed, const Stmt &body) {
    const Columns columns = columns_of(wanted, true);
    return columns.count() == 0
               ? body
               : define_counts(columns, columns.running, Block::make(columns.slices), is_allowed, body);
}

}  // namespace

// A workspace has to serve any lengths, and so does a graph, which could not wait for them either.

Stmt measure_on_device(const Kernel &kernel, const Lengths &lengths, const LeaseHandle &lease, const Options &options,
                       const Stmt &body) {
    const Stmt sized = by_kernel(wanted_by(kernel.allocations), const_true(), kernel, lease, options, body);
    return by_kernel(wanted_by(lengths.to_measure), lengths.are_wanted && !is_query() && !lease.is_capturing(), kernel,
                     lease, options, lengths.lets.wrap(sized));
}

Stmt measure_on_host(const std::vector<Allocation> &allocations, const Lengths &lengths, const Stmt &body) {
    const Stmt sized = by_loops(wanted_by(allocations), const_true(), body);
    return by_loops(wanted_by(lengths.to_measure), lengths.are_wanted && !is_query(), lengths.lets.wrap(sized));
}

}  // namespace spillway::lowering
