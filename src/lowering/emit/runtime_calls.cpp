#include "lowering/emit/runtime_calls.h"

#include <sstream>

#include "runtime/abi.h"

namespace spillway::lowering {
namespace {

/** Tells a kernel's code from any other's in the process. */
int64_t identity_of(const Kernel &kernel, const ThreadPlan &plan) {
    std::ostringstream text;
    text << kernel.body << plan.chosen;
    return static_cast<int64_t>(std::hash<std::string>()(text.str()));
}

}  // namespace

LeaseHandle::LeaseHandle(DeviceAPI device) : api(device), name(fresh_name("lease")) {}

Expr LeaseHandle::handle() const {
    return lease_on(api);
}

Stmt LeaseHandle::choose(const LaunchRecord &record, const Stmt &body) const {
    const LeaseRequest &request = record.variants.back().request;
    const Expr site = make_array({int64(static_cast<int64_t>(record.fingerprint)), int64(request.blocks),
                                  record.block_bytes(), int64(static_cast<int64_t>(record.plan.versions.size())),
                                  int64(record.variants.back().strides ? record.threads.most : 0),
                                  int64(api == DeviceAPI::Host ? request.threads : 0)});
    static_assert(sizeof(runtime::Site) == 6 * sizeof(int64_t), "every field must be listed above");
    const auto choose_for = [&](const Expr &attempt) {
        return call_extern(Int(32), "spillway_lease_choose", {handle(), request.launch, site, attempt});
    };
    // A parallel loop has only its slots to choose, and any number of those can run.
    if (api == DeviceAPI::Host) {
        return Block::make(Evaluate::make(choose_for(0)), body);
    }
    const std::string attempt = fresh_name("attempt");
    return make_serial_loop(attempt, 2, IfThenElse::make(choose_for(Variable::make(Int(32), attempt)) != 0, body));
}

Expr LeaseHandle::gives_up_choice() const {
    return call_extern(Int(32), "spillway_lease_give_up_choice", {handle()}) != 0;
}

Expr LeaseHandle::shared_limit(const LeaseRequest &last, int wanted) const {
    return call_extern(Int(64), "spillway_lease_shared_limit",
                       {handle(), int64(last.blocks), int64(last.threads), int64(last.shared_bytes), int64(wanted)});
}

Stmt LeaseHandle::fit_threads(const Kernel &kernel, const ThreadPlan &plan, const Stmt &body) const {
    const bool is_opencl = api == DeviceAPI::OpenCL;
    const Expr fields =
        make_array({int64(plan.asked[0]), int64(plan.asked[1]), int64(plan.asked[2]), int64(plan.max_threads),
                    int64(plan.has_lanes ? 1 : 0), int64(plan.fit == Fit::Never ? 1 : 0), plan.points,
                    int64(plan.preferred), int64(plan.most), int64(is_opencl ? identity_of(kernel, plan) : 0)});
    static_assert(sizeof(runtime::ThreadRequest) == 10 * sizeof(int64_t), "every field must be listed above");
    const Expr program = is_opencl ? opencl_program() : make_zero(Handle());
    const Expr chosen =
        call_extern(Int(32), "spillway_lease_striding_threads", {handle(), fields, kernel.name, program});
    // A point's number must fit an int, even in a last pass that is not full.
    const Expr can_run = simplify(Variable::make(Int(32), plan.chosen) == 0 || plan.points <= INT32_MAX - plan.most);
    const std::string problem = "a block of " + kernel.name + " has about 2^31 points or more. Use smaller tiles.";
    return LetStmt::make(plan.chosen, chosen,
                         is_const_one(can_run)
                             ? body
                             : Block::make(fail_unless(can_run, halide_error_code_buffer_extents_too_large, {problem}),
                                           IfThenElse::make(can_run, body)));
}

Stmt LeaseHandle::acquire(const LeaseRequest &request, const Stmt &body, const Expr &cuda_kernel) const {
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
    static_assert(sizeof(runtime::PoolRequest) == 11 * sizeof(int64_t), "every field must be listed above");
    const Stmt launch = LetStmt::make(name + ".slots", call_extern(Int(32), "spillway_lease_slots", {handle()}),
                                      IfThenElse::make(slots() > 0, body));
    const std::vector<Expr> args = {handle(), request.launch, request.funcs, make_array(fields),
                                    cuda_kernel.defined() ? cuda_kernel : make_zero(Handle())};
    // Without a pool it can't fail.
    const Stmt taking = is_const_zero(request.slot_bytes) ? run("spillway_lease_acquire", args)
                                                          : run_checked("spillway_lease_acquire", args);
    return Block::make({taking, launch, run("spillway_lease_release", {handle()})});
}

Expr LeaseHandle::is_capturing() const {
    return api == DeviceAPI::CUDA ? call_extern(Int(32), "spillway_lease_is_capturing", {handle()}) != 0
                                  : const_false();
}

Expr LeaseHandle::slots() const {
    return Variable::make(Int(32), name + ".slots");
}

Expr LeaseHandle::memory() const {
    return call_extern(UInt(64), "spillway_lease_memory", {handle()});
}

Stmt LeaseHandle::with_counter(const LeaseRequest &request, const Stmt &body) const {
    return LetStmt::make(
        name + ".counter",
        call_extern(UInt(64), "spillway_lease_counter", {handle(), int64(request.blocks), int64(request.budget)}),
        body);
}

Expr LeaseHandle::counter() const {
    return Variable::make(UInt(64), name + ".counter");
}

Stmt LeaseHandle::read_maxima(int count, const std::string &maxima) const {
    return run_checked("spillway_lease_read_maxima", {handle(), count, pointer(maxima)});
}

Expr cuda_kernel_of(const std::string &loop) {
    return call_extern(Handle(), "spillway_cuda_kernel_of", {loop});
}

std::string loop_of_cuda_kernel(const Call *call) {
    return call->name == "spillway_cuda_kernel_of" ? call->args[0].as<StringImm>()->value : "";
}

bool acquires_pool(const Stmt &statement) {
    return contains<Call>(statement, [](const Call *op) { return op->name == "spillway_lease_acquire"; });
}

Stmt with_device_memory(DeviceAPI api, const Expr &wrapper, const Expr &memory, const Stmt &body, const Expr &needed) {
    const bool is_opencl = api == DeviceAPI::OpenCL;
    const std::string wrap = is_opencl ? "halide_opencl_wrap_cl_mem" : "halide_cuda_wrap_device_ptr";
    const std::string detach = is_opencl ? "halide_opencl_detach_cl_mem" : "halide_cuda_detach_device_ptr";
    return Block::make({IfThenElse::make(needed, call_extern_and_assert(wrap, {user_context(), wrapper, memory})), body,
                        IfThenElse::make(needed, run(detach, {user_context(), wrapper}))});
}

Stmt with_pool_as(const std::set<std::string> &buffers, Stmt body) {
    for (const std::string &buffer : buffers) {
        body = LetStmt::make(buffer + ".buffer", pool_wrapper(), body);
    }
    return body;
}

}  // namespace spillway::lowering
