#ifndef SPILLWAY_SPARSE_RUN_LAYER_CONTENTS_H
#define SPILLWAY_SPARSE_RUN_LAYER_CONTENTS_H

#include "sparse/data/checks.h"
#include "sparse/run/passes.h"
#include "sparse/run/prebuilt.h"

namespace spillway::sparse {

struct Layer::Contents {
    Contents(Matrix matrix, const LayerOptions &chosen)
        : weights(std::move(matrix)), options(chosen), back_end(open_back_end(options.device)),
          pattern(weights.pattern()) {
        check_options(pattern, options);
        inputs = pattern.columns() * options.groups;
        outputs = pattern.rows();
        latest = std::make_shared<Passes>(pattern, options, back_end);
    }

    /** For the pattern that the weights have now. */
    std::shared_ptr<const Passes> passes() {
        const Pattern now = weights.pattern();
        const std::lock_guard lock(mutex);
        if (pattern != now) {
            check_same_shape(pattern, now);
            latest = std::make_shared<Passes>(now, options, back_end);
        }
        pattern = now;  // so that the next comparison is of pointers
        return latest;
    }

    Schedule &forced(Pass pass) {
        return forced_schedules.at(static_cast<size_t>(pass));
    }

    Matrix weights;
    LayerOptions options;
    BackEnd back_end;
    int inputs = 0;
    int outputs = 0;
    std::array<Schedule, 3> forced_schedules{};

private:
    ForkSafeMutex mutex;
    Pattern pattern;
    std::shared_ptr<const Passes> latest;
};

}  // namespace spillway::sparse

#endif
