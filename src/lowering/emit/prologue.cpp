#include "lowering/emit/prologue.h"

#include "lowering/emit/host_calls.h"
#include "runtime/abi.h"

namespace spillway::lowering {
namespace {

const char *const call_name = "spillway.call";

Expr stack_storage(size_t bytes = runtime::opaque_bytes) {
    return Call::make(Handle(), Call::alloca, {static_cast<int>(bytes)}, Call::Intrinsic);
}

/** Also runs if the enclosing function or task returns early with an error. */
Stmt on_exit(const std::string &destructor, const Expr &object) {
    return Evaluate::make(Call::make(Handle(), Call::register_destructor, {destructor, object}, Call::Intrinsic));
}

Expr opencl_symbols() {
    return pointer("spillway.opencl_symbols");
}

constexpr size_t opencl_symbol_count = runtime::opencl_symbols.size() + runtime::opencl_program_symbols.size();

runtime::Api runtime_api(DeviceAPI api) {
    return api == DeviceAPI::Host     ? runtime::Api::Host
           : api == DeviceAPI::OpenCL ? runtime::Api::OpenCL
                                      : runtime::Api::CUDA;
}

/** Hands `keep` each index, and the driver's function that Halide's runtime finds for it. */
template<typename Keep>
Stmt look_up_symbols(DeviceAPI api, const Expr &count, Keep keep) {
    const std::string name = fresh_name("symbol");
    const Expr index = Variable::make(Int(32), name);
    const Expr text =
        call_extern(type_of<const char *>(), "spillway_symbol_name", {static_cast<int>(runtime_api(api)), index});
    const Expr symbol =
        call_extern(Handle(), api == DeviceAPI::OpenCL ? "halide_opencl_get_symbol" : "halide_cuda_get_symbol",
                    {user_context(), text});
    return make_serial_loop(name, count, keep(index, symbol));
}

Stmt look_up_opencl_symbols(const Expr &symbols) {
    return look_up_symbols(DeviceAPI::OpenCL, int{opencl_symbol_count}, [&](const Expr &index, const Expr &symbol) {
        return store_scalar(symbols.as<Variable>()->name, symbol, index);
    });
}

Stmt look_up_cuda_symbols() {
    const std::string count = fresh_name("wanted");
    const auto keep = [](const Expr &index, const Expr &symbol) {
        return run("spillway_cuda_set_symbol", {index, symbol});
    };
    return LetStmt::make(count, call_extern(Int(32), "spillway_cuda_symbols_wanted", {}),
                         look_up_symbols(DeviceAPI::CUDA, Variable::make(Int(32), count), keep));
}

/** Asks Halide's runtime for its context and queue, which it writes to the two scalars. */
Stmt fetch_context(DeviceAPI api, const std::string &context, const std::string &queue) {
    if (api == DeviceAPI::OpenCL) {
        return Block::make(call_extern_and_assert("halide_acquire_cl_context",
                                                  {user_context(), pointer(context), pointer(queue), const_true()}),
                           run("halide_release_cl_context", {user_context()}));
    }
    const std::string name = fresh_name("result");
    const Expr result = Variable::make(Int(32), name);
    const Expr get_stream = call_extern(Int(32), "halide_cuda_get_stream",
                                        {user_context(), load_scalar(Handle(), context, 0), pointer(queue)});
    const Stmt release = run("halide_cuda_release_context", {user_context()});
    return Block::make(
        call_extern_and_assert("halide_cuda_acquire_context", {user_context(), pointer(context), const_true()}),
        LetStmt::make(name, get_stream, Block::make(release, AssertStmt::make(result == 0, result))));
}

Stmt open_lease(DeviceAPI api, const Expr &lease) {
    const auto open_on = [&](const Expr &context, const Expr &queue, const Expr &symbols) {
        return run_checked("spillway_lease_open",
                           {lease, pointer(call_name), static_cast<int>(runtime_api(api)), context, queue, symbols},
                           on_exit("spillway_lease_close", lease));
    };
    if (api == DeviceAPI::Host) {
        return open_on(make_zero(Handle()), make_zero(Handle()), make_zero(Handle()));
    }
    const std::string context = fresh_name("context");
    const std::string queue = fresh_name("queue");
    const bool is_cuda = api == DeviceAPI::CUDA;
    Stmt opening = sequence({fetch_context(api, context, queue), is_cuda ? look_up_cuda_symbols() : Stmt(),
                             open_on(load_scalar(Handle(), context, 0), load_scalar(Handle(), queue, 0),
                                     is_cuda ? make_zero(Handle()) : opencl_symbols())});
    for (const std::string &scalar : {context, queue}) {
        opening = Allocate::make(scalar, Handle(), Halide::MemoryType::Stack, {1}, const_true(), opening);
    }
    return opening;
}

Expr describe_opencl_program() {
    // Halide embeds the source under this name, once our pass has run.
    return make_array({Variable::make(type_of<halide_buffer_t *>(), "opencl_gpu_source_kernels.buffer"),
                       call_extern(type_of<const char *>(), "halide_opencl_get_build_options", {user_context()}),
                       opencl_symbols()});
}

/** If `body` uses the variable, gives it a name of its own, this value, and the set-up for it. */
template<typename SetUp>
Stmt define_if_used(const Expr &variable, const Expr &value, SetUp set_up, const Stmt &body) {
    const std::string &shared_name = variable.as<Variable>()->name;
    const std::string name = shared_name + "." + unique_name('n');
    const Expr own = Variable::make(variable.type(), name);
    const Stmt renamed = substitute(shared_name, own, body);
    return renamed.same_as(body) ? body : LetStmt::make(name, value, sequence({set_up(own), renamed}));
}

class AddPrologues : public IRMutator {
public:
    Stmt as_function(const Stmt &body) {
        Stmt s = mutate(body);
        s = define_if_used(
            opencl_program(), describe_opencl_program(), [](const Expr &) { return Stmt(); }, s);
        BufferBuilder empty;
        empty.type = UInt(8);
        for (const Expr &wrapper : {pool_wrapper(), counter_wrapper()}) {
            s = define_if_used(
                wrapper, empty.build(), [](const Expr &own) { return on_exit("spillway_buffer_detach", own); }, s);
        }
        for (const DeviceAPI api : {DeviceAPI::Host, DeviceAPI::OpenCL, DeviceAPI::CUDA}) {
            s = define_if_used(
                lease_on(api), stack_storage(), [&](const Expr &lease) { return open_lease(api, lease); }, s);
        }
        return define_if_used(opencl_symbols(), stack_storage(opencl_symbol_count * sizeof(uint64_t)),
                              look_up_opencl_symbols, s);
    }

private:
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        if (is_gpu(op->for_type)) {
            return op;
        }
        return op->for_type == ForType::Parallel ? with_body(op, as_function(op->body)) : IRMutator::visit(op);
    }

    Stmt visit(const Fork *op) override {
        const Stmt first = as_function(op->first);
        return Fork::make(first, as_function(op->rest));
    }

    Stmt visit(const Acquire *op) override {
        return Acquire::make(op->semaphore, op->count, as_function(op->body));
    }
};

}  // namespace

Expr is_query() {
    return Variable::make(Bool(), "spillway.is_query");
}

Expr lease_on(DeviceAPI api) {
    return pointer("spillway.lease_on_" + api_name(api));
}

Expr pool_wrapper() {
    return Variable::make(type_of<halide_buffer_t *>(), "spillway.pool_wrapper");
}

Expr counter_wrapper() {
    return Variable::make(type_of<halide_buffer_t *>(), "spillway.counter_wrapper");
}

Expr opencl_program() {
    return pointer("spillway.opencl_program");
}

Stmt add_prologues(const Stmt &pipeline) {
    const Expr call = pointer(call_name);
    const std::string query_name = is_query().as<Variable>()->name;
    Stmt body = AddPrologues().as_function(pipeline);
    // A pipeline whose kernels are all for other APIs may be for a platform that has no runtime of ours.
    if (!stmt_uses_var(body, query_name) && !stmt_uses_var(body, call_name)) {
        return pipeline;
    }
    body = LetStmt::make(query_name, call_extern(Int(32), "spillway_call_is_query", {call}) != 0, body);
    const Stmt begin =
        run_checked("spillway_call_begin_at", {call, runtime::abi_version}, on_exit("spillway_call_end", call));
    return LetStmt::make(call_name, stack_storage(), Block::make(begin, body));
}

}  // namespace spillway::lowering
