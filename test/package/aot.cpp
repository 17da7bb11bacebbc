#include <HalideBuffer.h>

#include "check.h"
#include "differences.h"

int main() {
    Halide::Runtime::Buffer<int> result(1000);
    return differences(result) == 0 && is_right_and_pooled(result) ? 0 : 1;
}
