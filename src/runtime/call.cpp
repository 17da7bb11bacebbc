#include "runtime/call.h"

#include <new>
#include <utility>

#include "runtime/lease.h"

namespace spillway::runtime {
namespace {

static_assert(sizeof(PipelineCall) <= opaque_bytes);

/** A call takes this for as long as it runs, so that a pipeline called from one of its extern
 * stages does not get the same workspace. */
thread_local WorkspaceScope *unclaimed_scope = nullptr;

int run_in_scope(WorkspaceScope &scope, const std::function<int()> &call) {
    struct Restore {
        WorkspaceScope *outer;
        ~Restore() {
            unclaimed_scope = outer;
        }
    } const restore{std::exchange(unclaimed_scope, &scope)};
    return call();
}

}  // namespace
}  // namespace spillway::runtime

int spillway::query_workspace(Workspace &workspace, const std::function<int()> &call) {
    runtime::WorkspaceScope scope;
    scope.is_query = true;
    const int result = runtime::run_in_scope(scope, call);
    if (result == 0) {
        workspace.host_bytes = scope.workspace.host_bytes;
        workspace.device_bytes = scope.workspace.device_bytes;
    }
    return result;
}

int spillway::with_workspace(const Workspace &workspace, const std::function<int()> &call) {
    runtime::WorkspaceScope scope;
    scope.workspace = workspace;
    return runtime::run_in_scope(scope, call);
}

using spillway::runtime::PipelineCall;

int spillway_call_begin_at(void *call, int32_t version) {
    using namespace spillway::runtime;
    (new (call) PipelineCall)->scope = std::exchange(unclaimed_scope, nullptr);
    return version == abi_version
               ? 0
               : fail(halide_error_code_generic_error,
                      "this pipeline was compiled for version " + std::to_string(version) +
                          " of Spillway's runtime, but is linked to version " + std::to_string(abi_version) +
                          ". Compile it again with the release that it is linked to.");
}

void spillway_call_end(void * /*user_context*/, void *call) {
    spillway::runtime::unclaimed_scope = static_cast<PipelineCall *>(call)->scope;
    static_cast<PipelineCall *>(call)->workspace_use.discard();
    static_cast<PipelineCall *>(call)->~PipelineCall();
}

int spillway_call_is_query(const void *call) {
    return static_cast<const PipelineCall *>(call)->is_query() ? 1 : 0;
}
