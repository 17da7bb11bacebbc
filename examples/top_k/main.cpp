#include <cstdio>

#include <HalideBuffer.h>
#include <spillway/runtime.h>

#include "top_k.h"

int main() {
    using Halide::Runtime::Buffer;
    // Item i scores i for every query. The three lists have 1000 candidates, none, and 2.
    Buffer<float> queries(16, 3);
    Buffer<float> items(16, 1002);
    Buffer<int> offsets(4);
    Buffer<int> candidates(1002);
    queries.fill(1.0F / 16);
    items.fill([](int /*feature*/, int item) { return static_cast<float>(item); });
    offsets.fill([](int query) { return query == 0 ? 0 : query < 3 ? 1000 : 1002; });
    candidates.fill([](int entry) { return entry; });

    Buffer<float> top(4, 3);
    if (top_k(queries, items, offsets, candidates, top) != 0 || top.copy_to_host() != 0) {
        return 1;
    }
    for (int query = 0; query < top.height(); query++) {
        std::printf("%g %g %g %g\n", top(0, query), top(1, query), top(2, query), top(3, query));
    }
    // At its bound, one row of scores would take 4 MB.
    std::printf("The pool took %lld bytes.\n", static_cast<long long>(spillway::release_pools()));
    return 0;
}
