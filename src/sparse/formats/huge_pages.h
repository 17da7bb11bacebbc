#ifndef SPILLWAY_SPARSE_FORMATS_HUGE_PAGES_H
#define SPILLWAY_SPARSE_FORMATS_HUGE_PAGES_H

#include <memory>
#include <vector>

#include <sys/mman.h>

namespace spillway::sparse::formats {

/** For an array that is about to be filled, where faults on small pages would take longer than the filling. */
template<typename Value>
void reserve_huge_pages(std::vector<Value> &values, size_t count) {
    values.reserve(count);
#ifdef MADV_HUGEPAGE
    constexpr size_t huge_page = size_t{2} << 20U;
    void *start = values.data();
    size_t bytes = count * sizeof(Value);
    if (std::align(huge_page, huge_page, start, bytes) != nullptr) {
        madvise(start, bytes - bytes % huge_page, MADV_HUGEPAGE);
    }
#endif
}

template<typename Value>
std::vector<Value> zeros_on_huge_pages(size_t count) {
    std::vector<Value> values;
    reserve_huge_pages(values, count);
    values.resize(count);
    return values;
}

}  // namespace spillway::sparse::formats

#endif
