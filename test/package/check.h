#ifndef CONSUMER_CHECK_H
#define CONSUMER_CHECK_H

#include <spillway/runtime.h>

/** Whether the result is what the CPU gives, and came through a pool. */
template<typename Buffer>
bool is_right_and_pooled(Buffer &result) {
    bool right = result.copy_to_host() == 0;
    for (int x = 0; x < result.width(); x++) {
        right = right && result(x) == (x + 1) * (x + 1) - x * x;
    }
    return right && spillway::release_pools() > 0;
}

#endif
