#include "lowering/emit/runtime_calls.h"

#include <sstream>

#include "runtime/abi.h"

namespace spillway::lowering {
namespace {

const char *const call_name = "spillway.call";
const char *const is_query_name = "spillway.is_query";

Expr pointer(const std::string &name) {
    return Variable::make(Handle(), name);
}

Expr user_context() {
    return Call::make(type_of<void *>(), Call::get_user_context, {}, Call::PureIntrinsic);
}

Expr opaque_storage() {
    return Call::make(Handle(), Call::alloca, {runtime::opaque_bytes}, Call::Intrinsic);
}

Expr make_array(const std::vector<Expr> &values) {
    return Call::make(Handle(), Call::make_struct, values, Call::Intrinsic);
}

Stmt run(const std::string &function, const std::vector<Expr> &args) {
    return Evaluate::make(call_extern(Int(32), function, args));
}

/** Also runs if the enclosing function or task returns early with an error. */
Stmt on_exit(const std::string &destructor, const Expr &object) {
    return Evaluate::make(Call::make(Handle(), Call::register_destructor, {destructor, object}, Call::Intrinsic));
}

/** Calls one of our functions that can fail. `cleanup` runs before the result is looked at. */
Stmt run_checked(const std::string &function, const std::vector<Expr> &args, const Stmt &cleanup = Stmt()) {
    const std::string name = fresh_name("result");
    const Expr result = Variable::make(Int(32), name);
    const Expr message = call_extern(type_of<const char *>(), "spillway_error_message", {});
    return LetStmt::make(name, call_extern(Int(32), function, args),
                         sequence({cleanup, fail_unless(result == 0, result, {message})}));
}

template<size_t N>
Expr driver_symbols(const std::string &lookup, const std::array<const char *, N> &names) {
    std::vector<Expr> symbols;
    symbols.reserve(N);
    for (const char *symbol : names) {
        symbols.push_back(call_extern(Handle(), lookup, {user_context(), std::string(symbol)}));
    }
    return make_array(symbols);
}

/** Asks Halide's runtime for its context and queue, which it writes to the two scalars. */
Stmt fetch_context(DeviceAPI api, const std::string &context, const std::string &queue) {
    if (api == DeviceAPI::OpenCL) {
        return Block::make(call_extern_and_assert("halide_acquire_cl_context",
                                                  {user_context(), pointer(context), pointer(queue), const_true()}),
                           call_extern_and_assert("halide_release_cl_context", {user_context()}));
    }
    const std::string name = fresh_name("result");
    const Expr result = Variable::make(Int(32), name);
    const Expr get_stream = call_extern(Int(32), "halide_cuda_get_stream",
                                        {user_context(), load_scalar(Handle(), context, 0), pointer(queue)});
    const Stmt release = call_extern_and_assert("halide_cuda_release_context", {user_context()});
    return Block::make(
        call_extern_and_assert("halide_cuda_acquire_context", {user_context(), pointer(context), const_true()}),
        LetStmt::make(name, get_stream, Block::make(release, AssertStmt::make(result == 0, result))));
}

int64_t identity_of(const Kernel &kernel, const ThreadPlan &plan) {
    std::ostringstream code;
    code << kernel.body << plan.used[0] << plan.used[1] << plan.used[2];
    return static_cast<int64_t>(std::hash<std::string>()(code.str()));
}

}  // namespace

Stmt fail_unless(const Expr &condition, const Expr &code, const std::vector<Expr> &message) {
    const Expr text = message.size() == 1
                          ? message.front()
                          : Call::make(type_of<const char *>(), Call::stringify, message, Call::PureIntrinsic);
    // The handler is called outside the assertion so that Target::NoAsserts can't silence it, and
    // not by halide_error, whose void result Halide's C back end can't take.
    return Block::make(
        IfThenElse::make(!condition, run("halide_error_requirement_failed", {std::string("Spillway"), text})),
        AssertStmt::make(condition, code));
}

Stmt within_call(const Stmt &pipeline) {
    const Expr call = pointer(call_name);
    const Expr querying = call_extern(Int(32), "spillway_call_is_query", {call}) != 0;
    return LetStmt::make(call_name, opaque_storage(),
                         Block::make({run("spillway_call_begin", {call}), on_exit("spillway_call_end", call),
                                      LetStmt::make(is_query_name, querying, pipeline)}));
}

Expr is_query() {
    return Variable::make(Bool(), is_query_name);
}

Lease::Lease(DeviceAPI device) : api(device), name(fresh_name("lease")) {}

Expr Lease::handle() const {
    return pointer(name);
}

Stmt Lease::open(const Stmt &body) const {
    const auto open_on = [&](runtime::Api which, const Expr &context, const Expr &queue, const Expr &symbols) {
        return run_checked("spillway_lease_open",
                           {handle(), pointer(call_name), static_cast<int>(which), context, queue, symbols},
                           on_exit("spillway_lease_close", handle()));
    };
    Stmt opening;
    if (api == DeviceAPI::Host) {
        opening = open_on(runtime::Api::Host, make_zero(Handle()), make_zero(Handle()), make_zero(Handle()));
    } else {
        const std::string context = fresh_name("context");
        const std::string queue = fresh_name("queue");
        const bool is_opencl = api == DeviceAPI::OpenCL;
        const Expr symbols = is_opencl ? driver_symbols("halide_opencl_get_symbol", runtime::opencl_symbols)
                                       : driver_symbols("halide_cuda_get_symbol", runtime::cuda_symbols);
        opening = Block::make(fetch_context(api, context, queue),
                              open_on(is_opencl ? runtime::Api::OpenCL : runtime::Api::CUDA,
                                      load_scalar(Handle(), context, 0), load_scalar(Handle(), queue, 0), symbols));
        for (const std::string &scalar : {context, queue}) {
            opening = Allocate::make(scalar, Handle(), Halide::MemoryType::Stack, {1}, const_true(), opening);
        }
    }
    return LetStmt::make(name, opaque_storage(), Block::make(opening, body));
}

Expr Lease::shared_limit() const {
    return call_extern(Int(64), "spillway_lease_shared_limit", {handle()});
}

Stmt Lease::fit_threads(const Kernel &kernel, const ThreadPlan &plan, int max_threads, Stmt body) const {
    for (size_t d = 0; d < plan.used.size(); d++) {
        if (plan.may_stride(d)) {
            body = LetStmt::make(plan.used.at(d).as<Variable>()->name,
                                 call_extern(Int(32), "spillway_lease_threads", {handle(), static_cast<int>(d)}), body);
        }
    }
    const bool is_opencl = api == DeviceAPI::OpenCL;
    const Expr fields =
        make_array({int64(plan.asked[0]), int64(plan.asked[1]), int64(plan.asked[2]), int64(max_threads),
                    int64(plan.has_lanes ? 1 : 0), int64(is_opencl ? identity_of(kernel, plan) : 0)});
    static_assert(sizeof(runtime::ThreadRequest) == 6 * sizeof(int64_t), "every field must be listed above");
    const std::string request = fresh_name("thread_request");
    const Expr must_ask = call_extern(Int(32), "spillway_lease_fit_threads", {handle(), pointer(request)});
    Stmt choose = Evaluate::make(must_ask);
    if (is_opencl) {
        // Halide embeds the program under this name, once our pass has run.
        const Expr source = Variable::make(type_of<halide_buffer_t *>(), "opencl_gpu_source_kernels.buffer");
        const Expr options = call_extern(type_of<const char *>(), "halide_opencl_get_build_options", {user_context()});
        choose = IfThenElse::make(must_ask != 0,
                                  run("spillway_lease_ask_kernels",
                                      {handle(), pointer(request), kernel.name, source, options,
                                       driver_symbols("halide_opencl_get_symbol", runtime::opencl_program_symbols)}));
    }
    return LetStmt::make(request, fields, Block::make(choose, body));
}

Stmt Lease::acquire(const LeaseRequest &request, const Stmt &body) const {
    const std::vector<Expr> fields = {int64(request.blocks),
                                      int64(request.threads),
                                      int64(request.shared_bytes),
                                      int64(request.slot_bytes),
                                      int64(request.index_limit),
                                      int64(request.max_slots),
                                      int64(request.budget),
                                      int64(request.share),
                                      int64(request.shares),
                                      int64(request.version),
                                      int64(request.runs_in_query ? 1 : 0)};
    static_assert(sizeof(runtime::Request) == 11 * sizeof(int64_t), "every field must be listed above");
    const Stmt launch = LetStmt::make(name + ".slots", call_extern(Int(32), "spillway_lease_slots", {handle()}),
                                      IfThenElse::make(slots() > 0, body));
    return Block::make(
        {run_checked("spillway_lease_acquire", {handle(), request.launch, request.funcs, make_array(fields)}), launch,
         run("spillway_lease_release", {handle()})});
}

Expr Lease::slots() const {
    return Variable::make(Int(32), name + ".slots");
}

Expr Lease::memory() const {
    return call_extern(UInt(64), "spillway_lease_memory", {handle()});
}

Stmt Lease::read_maxima(int count, const std::string &maxima) const {
    return run_checked("spillway_lease_read_maxima", {handle(), count, pointer(maxima)});
}

bool acquires_pool(const Stmt &statement) {
    return contains<Call>(statement, [](const Call *op) { return op->name == "spillway_lease_acquire"; });
}

Stmt with_device_memory(DeviceAPI api, const std::set<std::string> &buffers, const Expr &memory, const Stmt &body,
                        const Expr &needed) {
    const bool is_opencl = api == DeviceAPI::OpenCL;
    const std::string wrap = is_opencl ? "halide_opencl_wrap_cl_mem" : "halide_cuda_wrap_device_ptr";
    const std::string detach = is_opencl ? "halide_opencl_detach_cl_mem" : "halide_cuda_detach_device_ptr";
    const std::string name = fresh_name("wrapper");
    const Expr wrapper = Variable::make(type_of<halide_buffer_t *>(), name);
    Stmt inner = body;
    for (const std::string &buffer : buffers) {
        inner = LetStmt::make(buffer + ".buffer", wrapper, inner);
    }
    BufferBuilder empty;
    empty.type = UInt(8);
    return LetStmt::make(
        name, empty.build(),
        Block::make({on_exit("spillway_buffer_detach", wrapper),
                     IfThenElse::make(needed, call_extern_and_assert(wrap, {user_context(), wrapper, memory})), inner,
                     run(detach, {user_context(), wrapper})}));
}

}  // namespace spillway::lowering
