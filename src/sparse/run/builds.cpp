#include "sparse/run/prebuilt.h"

// generators/compile_kernels.cpp writes the list.
#define SPILLWAY_KERNEL(function, ...) extern "C" int function(void **);
#include "kernel_table.inc"
#undef SPILLWAY_KERNEL

namespace spillway::sparse {

std::vector<Build> list_builds() {
#define SPILLWAY_KERNEL(function, name, back_end, type, rows, columns)                                                 \
    {&kernel_named(name), Type::type, {rows, columns}, BackEnd::back_end, function},
    return {
#include "kernel_table.inc"
    };
#undef SPILLWAY_KERNEL
}

}  // namespace spillway::sparse
