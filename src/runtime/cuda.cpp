#include "runtime/cuda.h"

#include <atomic>

#include <dlfcn.h>

namespace spillway::runtime {
namespace {

constexpr int cu_stream_capture_mode_relaxed = 2;

/** A process has one driver, however many copies of Halide's runtime call it. */
std::array<std::atomic<void *>, cuda_symbols.size()> cuda_functions;
std::atomic<bool> knows_cuda_functions;

/** Halide looks in the process, and then only for libcuda.so, which comes with the toolkit. It does so
 * before any of our code in a pipeline runs. Loading the driver does not start it. */
__attribute__((constructor)) void load_cuda_driver() {
    dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL);
}

}  // namespace

void *cuda_function(Cu function) {
    return cuda_functions.at(static_cast<size_t>(function));
}

CudaScope::CudaScope(void *context)
    : is_pushed(call_cuda(Cu::CtxPushCurrent, context) == 0), capture_mode(cu_stream_capture_mode_relaxed) {
    call_cuda(Cu::ThreadExchangeStreamCaptureMode, &capture_mode);
}

CudaScope::~CudaScope() {
    call_cuda(Cu::ThreadExchangeStreamCaptureMode, &capture_mode);
    if (void *popped = nullptr; is_pushed) {
        call_cuda(Cu::CtxPopCurrent, &popped);
    }
}

}  // namespace spillway::runtime

using namespace spillway::runtime;

int spillway_cuda_symbols_wanted() {
    return knows_cuda_functions ? 0 : int{cuda_symbols.size()};
}

int spillway_cuda_set_symbol(int32_t index, void *address) {
    cuda_functions.at(static_cast<size_t>(index)) = address;
    if (index + 1 == int{cuda_symbols.size()}) {
        knows_cuda_functions = true;
    }
    return 0;
}
